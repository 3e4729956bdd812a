"""Convolutions and the normalisation that follows them."""

from collections import OrderedDict

from torch import nn


def conv(
    in_chans: int, out_chans: int, kernel_size: int, *, stride: int = 1, dilation: int = 1, groups: int = 1
) -> nn.Conv2d:
    """A convolution without bias, padded to keep the size at stride 1."""
    padding = dilation * (kernel_size - 1) // 2
    return nn.Conv2d(in_chans, out_chans, kernel_size, stride, padding, dilation, groups, bias=False)


class BnPrelu(nn.Sequential):
    """Batch normalisation, then a PReLU with a slope for each channel."""

    def __init__(self, width: int) -> None:
        super().__init__(OrderedDict(bn=nn.BatchNorm2d(width, eps=1e-3), prelu=nn.PReLU(width)))


class ConvBnPrelu(nn.Sequential):
    """`conv`, then `BnPrelu`."""

    conv: nn.Conv2d

    def __init__(self, in_chans: int, out_chans: int, kernel_size: int = 3, **options: int) -> None:
        super().__init__(OrderedDict(conv=conv(in_chans, out_chans, kernel_size, **options), act=BnPrelu(out_chans)))
