"""Resizing and pooling, in forms that stay exact when a network is converted with a dynamic shape."""

import torch
from torch import Tensor
from torch.nn import functional as F


def resize(x: Tensor, like: Tensor, *, aligned: bool = False) -> Tensor:
    """Resize `x` bilinearly to the height and width of `like`. `aligned` is torch's `align_corners`."""
    return F.interpolate(x, like.shape[-2:], mode="bilinear", align_corners=aligned)


def bicubic(x: Tensor, scale: int) -> Tensor:
    """Upscale `x` by bicubic interpolation."""
    return F.interpolate(x, scale_factor=scale, mode="bicubic")


def quadrant_means(x: Tensor) -> Tensor:
    """Return `adaptive_avg_pool2d(x, 2)`. An exporter would freeze that function's kernel size, so this uses slices."""
    height, width = x.shape[-2:]
    rows = [x[:, :, : (height + 1) // 2].mean(2, keepdim=True), x[:, :, height // 2 :].mean(2, keepdim=True)]
    x = torch.cat(rows, 2)
    return torch.cat([x[..., : (width + 1) // 2].mean(3, keepdim=True), x[..., width // 2 :].mean(3, keepdim=True)], 3)
