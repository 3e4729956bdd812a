"""Resizing and pooling, in forms that stay exact when a network is converted with a dynamic shape."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor
from torch.nn import functional as F


def resize(x: Tensor, like: Tensor, *, aligned: bool = False) -> Tensor:
    """Resize `x` bilinearly to the height and width of `like`. `aligned` is torch's `align_corners`."""
    return F.interpolate(x, like.shape[-2:], mode="bilinear", align_corners=aligned)


def pad_to(x: Tensor, size: Sequence[int]) -> Tensor:
    """Add zeros below and to the right of `x`, up to the height and width at the end of `size`."""
    return F.pad(x, (0, size[-1] - x.shape[-1], 0, size[-2] - x.shape[-2]))


def has_free_size(x: Tensor) -> bool:
    """Return whether `torch.export` is tracing `x` with a free height or width."""
    return torch.compiler.is_exporting() and any(isinstance(side, torch.SymInt) for side in x.shape[-2:])


def to_size(x: Tensor, size: Sequence[int | torch.SymInt]) -> Tensor:
    """Crop `x` to a height and width, or repeat its last row and column up to them.

    Unlike a slice or a padding, this does not tie a program from `torch.export` to whether the size changes.
    """
    for axis, side in zip((2, 3), size, strict=True):
        x = x.index_select(axis, torch.arange(cast(int, side), device=x.device).clamp(max=x.shape[axis] - 1))
    return x


def crop(x: Tensor, size: Sequence[int]) -> Tensor:
    """Return the top left part of `x`."""
    return to_size(x, size) if has_free_size(x) else x[..., : size[0], : size[1]]


def bicubic(x: Tensor, scale: int) -> Tensor:
    """Upscale `x` by bicubic interpolation."""
    return F.interpolate(x, scale_factor=scale, mode="bicubic")


def quadrant_means(x: Tensor) -> Tensor:
    """Return `adaptive_avg_pool2d(x, 2)`. An exporter would freeze that function's kernel size, so this uses slices."""
    height, width = x.shape[-2:]
    rows = [x[:, :, : (height + 1) // 2].mean(2, keepdim=True), x[:, :, height // 2 :].mean(2, keepdim=True)]
    x = torch.cat(rows, 2)
    return torch.cat([x[..., : (width + 1) // 2].mean(3, keepdim=True), x[..., width // 2 :].mean(3, keepdim=True)], 3)
