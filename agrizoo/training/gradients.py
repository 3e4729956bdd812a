"""Faster gradients for two layers, in float32 on a CPU. Their outputs are torch's own."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

MIN_CHANNELS = 32
"""For a narrower convolution, torch's own gradient is as fast."""
STRIP_PIXELS = 2048
"""The patches of this many pixels stay in the processor's cache while they are multiplied."""


def suits(layer: nn.Module) -> bool:
    """Return whether `forward` is faster for this layer. With AVX-512, torch has other kernels for convolutions."""
    if type(layer) is nn.Conv2d:
        is_plain = layer.groups == 1 and layer.padding_mode == "zeros" and not isinstance(layer.padding, str)
        is_large = layer.kernel_size != (1, 1) and min(layer.in_channels, layer.out_channels) >= MIN_CHANNELS
        return is_plain and is_large and torch.backends.cpu.get_cpu_capability() == "AVX2"
    return type(layer) is nn.PReLU


def forward(layer: nn.Conv2d | nn.PReLU, x: Tensor) -> Tensor:
    """Return what the layer returns, with the faster gradient if `x` is a batch of images."""
    if x.ndim != 4 or not layer.weight.requires_grad or torch.is_autocast_enabled("cpu"):
        return type(layer).forward(layer, x)  # type: ignore[arg-type]
    if isinstance(layer, nn.PReLU):
        return _Prelu.apply(x, layer.weight)
    return _Convolution.apply(x, layer.weight, layer.bias, (layer.stride, layer.padding, layer.dilation))


class _Prelu(torch.autograd.Function):
    """torch's own gradient is not vectorised, and takes four times as long."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, slopes: Tensor) -> Tensor:
        ctx.save_for_backward(x, slopes)
        return F.prelu(x, slopes)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        x, slopes = ctx.saved_tensors
        where_positive = torch.ops.aten.threshold_backward(gradient, x, 0)
        where_negative = gradient - where_positive
        of_input = where_positive.addcmul_(where_negative, slopes[:, None, None])
        return of_input, where_negative.mul_(x).sum((0, 2, 3)).sum_to_size(slopes.shape)


class _Convolution(torch.autograd.Function):
    """With AVX2, torch's own gradient of the weights takes two to four times as long as the convolution."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, geometry: Any) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.geometry = geometry
        return F.conv2d(x, weight, bias, *geometry)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        of_input = None
        if ctx.needs_input_grad[0]:
            of_input, _, _ = torch.ops.aten.convolution_backward(
                gradient, x, weight, None, *ctx.geometry, False, (0, 0), 1, (True, False, False)
            )
        of_bias = gradient.sum((0, 2, 3)) if ctx.needs_input_grad[2] else None
        return of_input, _weight_gradient(gradient, _patches(x, weight.shape[2:], *ctx.geometry)), of_bias, None


type _Pair = tuple[int, int]


def _patches(x: Tensor, kernel: _Pair, stride: _Pair, padding: _Pair, dilation: _Pair) -> Tensor:
    """Return a view of the inputs of each output pixel: N x H x W x kernel height x kernel width x C."""
    patches = F.pad(x.permute(0, 2, 3, 1), (0, 0, padding[1], padding[1], padding[0], padding[0]))
    for axis in (0, 1):
        reach = dilation[axis] * (kernel[axis] - 1) + 1
        patches = patches.unfold(1 + axis, reach, stride[axis])[..., :: dilation[axis]]
    return patches.movedim(3, -1)


def _weight_gradient(gradient: Tensor, patches: Tensor) -> Tensor:
    """Return the sum over all pixels of the output's gradient times the patch, as a matrix product for each strip."""
    _, channels, height, width = gradient.shape
    rows = max(1, STRIP_PIXELS // width)
    images = max(1, rows // height)

    def strips(tensor: Tensor) -> Iterator[Tensor]:
        for group in tensor.split(images):
            for strip in group.split(rows, 1):
                yield strip.reshape(strip.shape[:3].numel(), -1)

    # With the longer side first, the product is shared well between threads.
    total = gradient.new_zeros(*patches.shape[3:], channels)
    for gradient_strip, patch_strip in zip(strips(gradient.permute(0, 2, 3, 1)), strips(patches), strict=True):
        total.view(-1, channels).addmm_(patch_strip.T, gradient_strip)
    return total.permute(3, 2, 0, 1)
