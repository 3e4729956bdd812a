"""Rewrites that keep feature maps channels-last, as OpenVINO's convolutions do, so that they are not reordered."""

import torch
from torch import Tensor, nn

from agrizoo.models.base import Network
from agrizoo.models.layers.conv import conv
from agrizoo.models.segmentation.lednet import SplitShuffle
from agrizoo.models.segmentation.lmffnet import LMFFNet


class _ConvSplitShuffle(nn.Module):
    """LEDNet's `SplitShuffle`, with a 1x1 convolution that shuffles the channels."""

    def __init__(self, unit: SplitShuffle) -> None:
        super().__init__()
        width = 2 * next(layer.in_channels for layer in unit.modules() if isinstance(layer, nn.Conv2d))
        self.left, self.right = unit.left, unit.right
        self.shuffle = conv(width, width, 1)
        order = torch.arange(width).view(2, -1).T.flatten()
        self.shuffle.weight.data = torch.eye(width)[order][..., None, None]

    def forward(self, x: Tensor) -> Tensor:
        left, right = x.chunk(2, 1)
        return self.shuffle(torch.cat([self.left(left) + left, self.right(right) + right], 1)).relu()


def keep_channels_last(network: Network) -> None:
    """Replace layers in place. A layer that the user has replaced is left as it is."""
    for name, layer in list(network.named_modules()):
        if type(layer) is SplitShuffle:
            network.set_submodule(name, _ConvSplitShuffle(layer))
    if isinstance(network, LMFFNet):
        _rewrite_lmffnet(network)


def _rewrite_lmffnet(network: LMFFNet) -> None:
    if type(network.shrink) is nn.AvgPool2d:
        # Pooling the few bands makes OpenVINO reorder the image, and every feature map that is concatenated with it.
        bands = len(network.spec.bands)
        mean = conv(bands, bands, 3, stride=2)
        mean.weight.data = torch.eye(bands)[:, :, None, None].repeat(1, 1, 3, 3) / 9
        network.set_submodule("shrink", mean)

    # The first FFM-B ends in a linear 1x1 convolution, which can be folded into the two convolutions that follow it.
    mix, consumers = network.ffm_b1.mix, (network.down2.conv, network.decoder.middle)
    if all(type(layer) is nn.Conv2d for layer in (mix, *consumers)) and mix.bias is None:
        for layer in consumers:
            layer.weight.data = torch.einsum("oihw,ij->ojhw", layer.weight, mix.weight[..., 0, 0])
        network.set_submodule("ffm_b1.mix", nn.Identity())
