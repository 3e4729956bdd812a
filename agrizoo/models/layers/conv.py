"""Convolutions and the normalisation that follows them."""

from collections import OrderedDict
from collections.abc import Callable
from itertools import pairwise
from typing import Any

from torch import nn

type Kernel = int | tuple[int, int]


def conv(
    in_chans: int,
    out_chans: int,
    kernel_size: Kernel,
    *,
    stride: int = 1,
    dilation: int = 1,
    groups: int = 1,
    bias: bool = False,
) -> nn.Conv2d:
    """Return a convolution with "same" padding. It is not dilated along an axis where the kernel size is 1."""
    height, width = (kernel_size, kernel_size) if isinstance(kernel_size, int) else kernel_size
    rates = (dilation if height > 1 else 1, dilation if width > 1 else 1)
    padding = (dilation * (height - 1) // 2, dilation * (width - 1) // 2)
    return nn.Conv2d(in_chans, out_chans, (height, width), stride, padding, rates, groups, bias)


def doubling(in_chans: int, out_chans: int, *, bias: bool = False) -> nn.ConvTranspose2d:
    """Return a transposed 3x3 convolution that doubles the height and width."""
    return nn.ConvTranspose2d(in_chans, out_chans, 3, stride=2, padding=1, output_padding=1, bias=bias)


class ConvBn(nn.Sequential):
    """A convolution followed by batch normalisation."""

    conv: nn.Conv2d
    bn: nn.BatchNorm2d

    def __init__(
        self, in_chans: int, out_chans: int, kernel_size: Kernel = 3, eps: float = 1e-5, **options: Any
    ) -> None:
        layer = conv(in_chans, out_chans, kernel_size, **options)
        super().__init__(OrderedDict(conv=layer, bn=nn.BatchNorm2d(out_chans, eps)))


class ConvBnRelu(ConvBn):
    """A convolution followed by batch normalisation and ReLU."""

    def __init__(self, in_chans: int, out_chans: int, kernel_size: Kernel = 3, **options: Any) -> None:
        super().__init__(in_chans, out_chans, kernel_size, **options)
        self.relu = nn.ReLU(inplace=True)


def conv_chain(*widths: int) -> nn.Sequential:
    """Return a chain of 3x3 `ConvBnRelu` layers with biases, from each width to the next, as in SegNet and U-Net."""
    return nn.Sequential(*(ConvBnRelu(before, after, bias=True) for before, after in pairwise(widths)))


class BnPrelu(nn.Sequential):
    """Batch normalisation followed by a PReLU with a slope for each channel."""

    def __init__(self, width: int) -> None:
        super().__init__(OrderedDict(bn=nn.BatchNorm2d(width, eps=1e-3), prelu=nn.PReLU(width)))


class ConvBnPrelu(nn.Sequential):
    """A convolution followed by batch normalisation and PReLU."""

    conv: nn.Conv2d

    def __init__(self, in_chans: int, out_chans: int, kernel_size: Kernel = 3, **options: Any) -> None:
        super().__init__(OrderedDict(conv=conv(in_chans, out_chans, kernel_size, **options), act=BnPrelu(out_chans)))


def initialise(network: nn.Module, draw: Callable[..., object], kinds: Any = nn.Conv2d) -> None:
    """Call the initialiser `draw` on the weight of every layer of the types `kinds`, and set their biases to zero."""
    for layer in network.modules():
        if isinstance(layer, kinds):
            draw(layer.weight)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
