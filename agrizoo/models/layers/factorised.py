"""The factorised convolution of LEDNet, ESNet and FSFNet."""

from torch import nn

from agrizoo.models.layers.conv import conv


class Factorised(nn.Sequential):
    """A k x 1 convolution, ReLU and a 1 x k convolution, both with biases. `swapped` puts the 1 x k one first."""

    def __init__(self, width: int, kernel_size: int = 3, dilation: int = 1, swapped: bool = False) -> None:
        kernels = [(kernel_size, 1), (1, kernel_size)]
        if swapped:
            kernels.reverse()
        first, second = (conv(width, width, kernel, dilation=dilation, bias=True) for kernel in kernels)
        super().__init__(first, nn.ReLU(inplace=True), second)


def factorised_twice(
    width: int, dropout: float, kernel_size: int = 3, dilation: int = 1, swapped: bool = False
) -> nn.Sequential:
    """Return a residual branch: two `Factorised` layers with batch normalisation, of which the second is dilated."""
    return nn.Sequential(
        Factorised(width, kernel_size, swapped=swapped),
        nn.BatchNorm2d(width, eps=1e-3),
        nn.ReLU(inplace=True),
        Factorised(width, kernel_size, dilation, swapped),
        nn.BatchNorm2d(width, eps=1e-3),
        nn.Dropout2d(dropout),
    )
