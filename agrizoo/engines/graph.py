"""The steps around a network, in torch: normalising its input, and turning its output into a result."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from agrizoo.models.base import Network
from agrizoo.spec import NODATA, ModelSpec

MAX_COMPARED = 16
"""Up to this number of classes, a chain of comparisons is faster than argmax."""


class Normalise(nn.Module):
    """Maps N x C x H x W values from 0 to 1 to the network's input."""

    neutral: Tensor
    gain: Tensor

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.register_buffer("neutral", torch.tensor(spec.neutral).view(1, -1, 1, 1))
        self.register_buffer("gain", torch.tensor(spec.gain).view(1, -1, 1, 1))

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.neutral) * self.gain

    def undo(self, image: Tensor) -> Tensor:
        """Map a normalised image back to values from 0 to 1."""
        return image / self.gain + self.neutral


class PixelsToResult(nn.Module):
    """Takes the batch that an `Engine` takes, and returns the result that an `Engine` returns."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.normalise = Normalise(network.spec)
        self.network = network

    def forward(self, batch: Tensor) -> Tensor:
        return self.result(self.output(batch))

    def output(self, batch: Tensor) -> Tensor:
        """Return the network's raw output for N x H x W x C pixels."""
        values = batch / 255 if batch.dtype == torch.uint8 else batch
        return self.network(self.normalise(values.permute(0, 3, 1, 2)))

    def result(self, output: Tensor) -> Tensor:
        """Turn the network's raw output into class indices, logits or an upscaled image, depending on the task."""
        match self.network.spec.task:
            case "superres":
                return self.normalise.undo(output.float()).permute(0, 2, 3, 1)
            case "classification":
                return output.float()
        if self.network.spec.num_classes > MAX_COMPARED:
            return _marked(output.argmax(1).float(), output.sum(1, dtype=torch.float32))
        return argmax_by_comparison(margins(output.unbind(1)))


def for_each_class(logits: Tensor) -> Tensor:
    """Return one logit for each class. A single logit stands for the second of two classes, and the first gets 0."""
    if logits.shape[1] == 1:
        return torch.cat([torch.zeros_like(logits), logits], 1)
    return logits


def margins(logits: Sequence[Tensor]) -> list[Tensor]:
    """Subtract the first class's logit from those of the other classes. A single logit is already a margin."""
    first, *others = logits
    return [other - first for other in others] or [first]


def argmax_by_comparison(class_margins: Sequence[Tensor]) -> Tensor:
    """Return the same class indices as argmax, from the `margins` of the classes."""
    classes, best = (class_margins[0] > 0).float(), class_margins[0].relu()
    for index, margin in enumerate(class_margins[1:], 2):
        classes, best = torch.maximum(classes, index * (margin > best).float()), torch.maximum(best, margin)
    return _marked(classes, sum(class_margins[1:], class_margins[0]))


def _marked(classes: Tensor, logit_sums: Tensor) -> Tensor:
    """Return class indices as uint8, with 255 where the logits are not finite. They would otherwise give class 0."""
    return torch.where(logit_sums.abs() < math.inf, classes, NODATA).to(torch.uint8)
