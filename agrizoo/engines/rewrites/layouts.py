"""OpenVINO's convolutions keep channels last. These spare it the changes to other layouts and back."""

import torch
from torch import Tensor, nn

from agrizoo.models.layers.conv import conv
from agrizoo.models.layers.downsampler import ImageDownsampler
from agrizoo.models.segmentation.lednet import SplitShuffle
from agrizoo.models.segmentation.lmffnet import LMFFNet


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


def tune_lmffnet(network: LMFFNet) -> None:
    """Swap the layers in place. Any that a user has replaced are left alone."""
    if type(network.shrink) is nn.AvgPool2d:
        # Pooling a few bands makes OpenVINO change the layout of the image, and of each map that it is joined to.
        bands = len(network.spec.bands)
        mean = conv(bands, bands, 3, stride=2)
        mean.weight.data = torch.eye(bands)[:, :, None, None].repeat(1, 1, 3, 3) / 9
        network.set_submodule("shrink", mean)

    # The first FFM-B ends in a linear 1x1 convolution, and only convolutions read it, so they can include it.
    mix, readers = network.ffm_b1.mix, (network.down2.conv, network.decoder.middle)
    if all(type(layer) is nn.Conv2d for layer in (mix, *readers)) and mix.bias is None:
        for layer in readers:
            layer.weight.data = torch.einsum("oihw,ij->ojhw", layer.weight, mix.weight[..., 0, 0])
        network.set_submodule("ffm_b1.mix", nn.Identity())
