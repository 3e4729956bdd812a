"""The whole step from pixel values to a result as one module, which every engine runs."""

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

    def undo(self, image: Tensor) -> Tensor:
        return image / self.gain + self.neutral


class PixelsToResult(nn.Module):
    """From N x H x W x C values in 0 to 1, to what an `Engine` returns, and the network's own output beside it."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.normalise = Normalise(network.spec)
        self.network = network

    def forward(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        output = self.network(self.normalise(batch.permute(0, 3, 1, 2)))
        match self.network.spec.task, self.network.spec.num_classes:
            case "superres", _:
                result = self.normalise.undo(output.float()).permute(0, 2, 3, 1)
            case "classification", _:
                result = output.float()
            case _, 1:  # A comparison is many times faster than argmax.
                result = (output[:, 0] > 0).to(torch.uint8)
            case _, 2:
                result = (output[:, 1] > output[:, 0]).to(torch.uint8)
            case _:
                result = output.argmax(1).to(torch.uint8)
        return result, output
