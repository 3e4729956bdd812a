"""Resizing and pooling, in forms that stay exact when a network is converted with a dynamic shape."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F


def resize(x: Tensor, like: Tensor, *, aligned: bool = False) -> Tensor:
    """Resize `x` bilinearly to the height and width of `like`. `aligned` is torch's `align_corners`."""
    return F.interpolate(x, like.shape[-2:], mode="bilinear", align_corners=aligned)


def pad_to(x: Tensor, size: Sequence[int]) -> Tensor:
    """Add zeros below and to the right of `x`, up to the height and width at the end of `size`."""
    return F.pad(x, (0, size[-1] - x.shape[-1], 0, size[-2] - x.shape[-2]))


def bicubic(x: Tensor, scale: int) -> Tensor:
    """Upscale `x` by bicubic interpolation."""
    return F.interpolate(x, scale_factor=scale, mode="bicubic")


def quadrant_means(x: Tensor) -> Tensor:
    """Return `adaptive_avg_pool2d(x, 2)`. An exporter would freeze that function's kernel size, so this uses slices."""
    height, width = x.shape[-2:]
    rows = [x[:, :, : (height + 1) // 2].mean(2, keepdim=True), x[:, :, height // 2 :].mean(2, keepdim=True)]
    x = torch.cat(rows, 2)
    return torch.cat([x[..., : (width + 1) // 2].mean(3, keepdim=True), x[..., width // 2 :].mean(3, keepdim=True)], 3)
