"""The whole step from pixel values to classes as one module, which every engine runs."""

import torch
from torch import Tensor, nn

from agrizoo.models.base import Network
from agrizoo.spec import ModelSpec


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


class PixelsToClasses(nn.Module):
    """From N x H x W x C values in 0 to 1, to N x H x W class indices."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.normalise = Normalise(network.spec)
        self.network = network

    def forward(self, batch: Tensor) -> Tensor:
        logits = self.network(self.normalise(batch.permute(0, 3, 1, 2)))
        match self.network.spec.num_classes:  # A comparison is many times faster than argmax.
            case 1:
                classes = logits[:, 0] > 0
            case 2:
                classes = logits[:, 1] > logits[:, 0]
            case _:
                classes = logits.argmax(1)
        return classes.to(torch.uint8)
