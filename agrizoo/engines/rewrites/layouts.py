"""OpenVINO's convolutions keep channels last. These spare it the changes to other layouts and back."""

import torch
from torch import Tensor, nn

from agrizoo.models.layers.conv import conv
from agrizoo.models.layers.downsampler import ImageDownsampler
from agrizoo.models.segmentation.lednet import SplitShuffle


def _picking(order: list[int]) -> nn.Conv2d:
    """A convolution that gives its input's channels in an order."""
    layer = conv(len(order), len(order), 1)
    layer.weight.data = torch.eye(len(order))[order][..., None, None]
    return layer


class _SplitShuffle(nn.Module):
    def __init__(self, unit: SplitShuffle) -> None:
        super().__init__()
        half = next(layer.in_channels for layer in unit.modules() if isinstance(layer, nn.Conv2d))
        self.left, self.right = unit.left, unit.right
        self.shuffle = _picking(torch.arange(2 * half).view(2, half).T.flatten().tolist())

    def forward(self, x: Tensor) -> Tensor:
        left, right = x.chunk(2, 1)
        return self.shuffle(torch.cat([self.left(left) + left, self.right(right) + right], 1)).relu()


def keep_channels_last(graph: nn.Module) -> None:
    """Swap the layers in place."""
    for name, layer in list(graph.named_modules()):
        if type(layer) is SplitShuffle:
            graph.set_submodule(name, _SplitShuffle(layer))
        elif isinstance(layer, ImageDownsampler):  # Pooling takes the layout of the layer before it.
            layer.pool = nn.Sequential(_picking(sorted(layer.order)), layer.pool)
