"""Chooses each pixel's class without computing full-size logits.

Most segmentation networks end by upsampling a small feature map by an integer factor, which is slow with so few
channels. A convolution of the small map gives the same values, with one channel for each sub-pixel. Then only the mask
has to be rearranged to full size.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from agrizoo.engines.graph import MAX_COMPARED, argmax_by_comparison, margins
from agrizoo.models.base import Network


class LastUpsampling(TorchFunctionMode):
    """Records the last interpolation or transposed convolution that runs in its `with` block."""

    result: Tensor | None = None

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, arguments: Any = (), options: Any = None
    ) -> Any:
        options = options or {}
        result = function(*arguments, **options)
        if function in (F.interpolate, F.conv_transpose2d):
            self.function, self.arguments, self.options, self.result = function, arguments, options, result
        return result


class SubpixelHead(nn.Module):
    """Maps the small feature map to class indices: for each image, one row that holds block after block of pixels."""

    def __init__(self, weights: Tensor, biases: Tensor, factor: int) -> None:
        """`weights` has the shape classes x factor^2 x channels x k x k."""
        super().__init__()
        self.factor, self.padding, self.convs = factor, weights.shape[-1] // 2, nn.ModuleList()
        for weight, bias in zip(margins(weights.unbind()), margins(biases.unbind()), strict=True):
            self.convs.append(nn.Conv2d(weight.shape[1], factor**2, weight.shape[-1]))
            self.convs[-1].load_state_dict({"weight": weight, "bias": bias.expand(factor**2)})

    def forward(self, small: Tensor, size: tuple[int, int]) -> Tensor:
        if self.padding:
            small = F.pad(small, [self.padding] * 4, mode="replicate")
        # OpenVINO stores feature maps channels-last, and compares long rows fastest.
        return argmax_by_comparison([conv(small).permute(0, 2, 3, 1).flatten(1) for conv in self.convs])


class AlignedResizeHead(nn.Module):
    """Replaces `SubpixelHead` when corners are aligned. The weights then vary by position, so each axis is a matrix."""

    def forward(self, small: Tensor, size: tuple[int, int]) -> Tensor:
        down, across = (_resize_matrix(old, new) for old, new in zip(small.shape[2:], size, strict=True))
        return argmax_by_comparison([down @ margin @ across.T for margin in margins(small.unbind(1))])


def _resize_matrix(old: int, new: int) -> Tensor:
    """Return the matrix that resizes one axis linearly from `old` to `new` pixels, with aligned corners."""
    indices = torch.arange(old)
    identity = (indices[:, None] == indices).float()[None, None]
    return F.interpolate(identity, (new, old), mode="bilinear", align_corners=True)[0, 0]


def find_subpixel_head(network: Network) -> nn.Module | None:
    """Return a head that replaces a segmentation network's last upsampling, or None if that layer is unsuitable."""
    spec, side = network.spec, 2 * max(network.smallest_side, network.size_multiple)
    if spec.task != "segmentation" or spec.num_classes > MAX_COMPARED or not network.traces_exactly:
        return None
    with LastUpsampling() as last:
        logits = network.compute(torch.zeros(1, len(spec.bands), side, side))
    if logits is not last.result or logits._version:  # The version counts in-place changes.
        return None
    factor = side // last.arguments[0].shape[-1]
    if last.function is F.conv_transpose2d:
        _, weight, bias, stride, padding, *_ = last.arguments
        if weight.shape[2:] != tuple(stride) or any(padding) or bias is None:
            return None
        return SubpixelHead(weight.flatten(2).permute(1, 2, 0)[..., None, None], bias, factor)
    if last.options["mode"] != "bilinear":
        return None
    if last.options["align_corners"]:
        return AlignedResizeHead()
    if factor > 1 and network.size_multiple % factor == 0:  # Then the factor is the same at every size.
        return SubpixelHead(_bilinear_weights(spec.num_classes, factor), torch.zeros(spec.num_classes), factor)
    return None


def _bilinear_weights(classes: int, factor: int) -> Tensor:
    """Return bilinear upsampling as 3x3 convolution weights, read from torch's response to single pixels."""
    impulses = torch.eye(9 * classes).view(-1, classes, 3, 3)
    centre = F.interpolate(impulses, scale_factor=factor, mode="bilinear")[..., factor:-factor, factor:-factor]
    return centre.reshape(classes, 3, 3, classes, factor**2).permute(3, 4, 0, 1, 2)
