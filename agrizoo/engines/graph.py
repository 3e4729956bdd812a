"""The whole step from pixel values to a result, as one module."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from agrizoo.models.base import Network
from agrizoo.spec import ModelSpec

MAX_COMPARED = 16
"""Up to this many classes, a chain of comparisons is quicker than argmax."""


class Normalise(nn.Module):
    """From N x C x H x W values in 0 to 1 to what the network takes."""

    neutral: Tensor
    gain: Tensor

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.register_buffer("neutral", torch.tensor(spec.neutral).view(1, -1, 1, 1))
        self.register_buffer("gain", torch.tensor(spec.gain).view(1, -1, 1, 1))

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.neutral) * self.gain

    def undo(self, image: Tensor) -> Tensor:
        return image / self.gain + self.neutral


class PixelsToResult(nn.Module):
    """From what an `Engine` takes to what it returns."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.normalise = Normalise(network.spec)
        self.network = network

    def forward(self, batch: Tensor) -> Tensor:
        values = batch / 255 if batch.dtype == torch.uint8 else batch
        return self.result(self.network(self.normalise(values.permute(0, 3, 1, 2))))

    def result(self, output: Tensor) -> Tensor:
        match self.network.spec.task:
            case "superres":
                return self.normalise.undo(output.float()).permute(0, 2, 3, 1)
            case "classification":
                return output.float()
        if self.network.spec.num_classes > MAX_COMPARED:
            return output.argmax(1).to(torch.uint8)
        return argmax_by_comparison(margins(output.unbind(1)))


def margins(by_class: Sequence[Tensor]) -> list[Tensor]:
    """How far each class but the first is ahead of the first. A single logit is that already."""
    first, *others = by_class
    return [other - first for other in others] or [first]


def argmax_by_comparison(leads: Sequence[Tensor]) -> Tensor:
    """What argmax gives, from the classes' `margins`."""
    classes, best = (leads[0] > 0).float(), leads[0].relu()
    for index, lead in enumerate(leads[1:], 2):
        classes, best = torch.maximum(classes, index * (lead > best).float()), torch.maximum(best, lead)
    return classes.to(torch.uint8)
