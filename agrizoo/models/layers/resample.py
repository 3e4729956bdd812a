"""Resizing and pooling, in forms that stay exact when a network is converted with a free input size."""

import torch
from torch import Tensor
from torch.nn import functional as F


def resize(x: Tensor, like: Tensor, *, aligned: bool = False) -> Tensor:
    """Bilinear resizing to the height and width of `like`, with the corners `aligned` or not."""
    return F.interpolate(x, like.shape[-2:], mode="bilinear", align_corners=aligned)


def bicubic(x: Tensor, scale: int) -> Tensor:
    """Bicubic enlargement."""
    return F.interpolate(x, scale_factor=scale, mode="bicubic")


def quadrant_means(x: Tensor) -> Tensor:
    """`adaptive_avg_pool2d(x, 2)`, which exporters would freeze at the kernel size of their example."""
    height, width = x.shape[-2:]
    rows = [x[:, :, : (height + 1) // 2].mean(2, keepdim=True), x[:, :, height // 2 :].mean(2, keepdim=True)]
    x = torch.cat(rows, 2)
    return torch.cat([x[..., : (width + 1) // 2].mean(3, keepdim=True), x[..., width // 2 :].mean(3, keepdim=True)], 3)
