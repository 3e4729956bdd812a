"""DINOv2 (Oquab et al. 2023) with registers (Darcet et al. 2023), as a classifier for few labels.

For K classes:

    ViT-S/14                 a class token and a grid of patch tokens, 384 wide, after each of 12 blocks
    pooling of 4 blocks      the class token, and the centre-weighted mean and the deviation of the patch tokens
    linear head              K, from 4 x 3 x 384 features

The deviation shows a few small lesions, which hardly move a mean.
"""

import math
from typing import Any, ClassVar, cast

import timm
import torch
from torch import Tensor, nn

from agrizoo.models.base import Network

PATCH = 14
POOLED_BLOCKS = 4


class DinoV2(Network):
    body: Any
    size_multiple = PATCH
    options: ClassVar[dict[str, Any]] = {}

    def __init__(self, in_chans: int, num_classes: int) -> None:
        super().__init__()
        self.body = timm.create_model("vit_small_patch14_reg4_dinov2", in_chans=in_chans, **self.options)
        self.classifier = nn.Linear(3 * POOLED_BLOCKS * cast(int, self.body.embed_dim), num_classes)

    def tokens(self, image: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Return the N x C class token and the N x H x W x C patch tokens of each pooled block."""
        body, padded = self.body, self._padded(image)
        grid = body.patch_embed.proj(padded).permute(0, 2, 3, 1)
        grid = grid + _resized_positions(body.pos_embed.view(*body.patch_embed.grid_size, -1), grid)
        prefix = torch.cat([body.cls_token, body.reg_token], 1).expand(grid.shape[0], -1, -1)
        x, outputs = torch.cat([prefix, grid.flatten(1, 2)], 1), []
        for block in body.blocks:
            x = block(x)
            outputs.append(x)
        normalised = [body.norm(output) for output in outputs[-POOLED_BLOCKS:]]
        return [(each[:, 0], each[:, body.num_prefix_tokens :].reshape(grid.shape)) for each in normalised]

    def features(self, image: Tensor) -> Tensor:
        """Return the input of the head. The class token of the last block comes last."""
        pooled = []
        for class_token, grid in self.tokens(image):
            weights = _hann_window(grid.shape[1], grid)[:, None, None] * _hann_window(grid.shape[2], grid)[:, None]
            variance = (grid - grid.mean((1, 2), keepdim=True)).square().mean((1, 2))
            pooled += [(grid * weights).sum((1, 2)), (variance + 1e-6).sqrt(), class_token]
        return torch.cat(pooled, 1)

    def compute(self, image: Tensor) -> Tensor:
        return self.classifier(self.features(image))

    def head(self) -> list[nn.Module]:
        return [self.classifier]

    def backbone(self) -> tuple[str, nn.Module]:
        return "dinov2", self.body


def _centres(count: int, like: Tensor) -> Tensor:
    """Return the centres of `count` equal parts of the range from 0 to 1."""
    centres = torch.arange(count, device=like.device) + 0.5
    return centres / (centres[0] + centres[-1])


def _hann_window(count: int, like: Tensor) -> Tensor:
    weights = torch.sin(math.pi * _centres(count, like)).square()
    return (weights / weights.sum()).to(like.dtype)


def _resized_positions(positions: Tensor, grid: Tensor) -> Tensor:
    """Resize the H x W x C position embedding to a grid of tokens.

    This is timm's antialiased bicubic resizing, written as two matrix products, because ONNX opset 17 lacks it.
    """
    down, across = (_bicubic_matrix(positions.shape[axis], grid.shape[axis + 1], positions) for axis in (0, 1))
    return across @ (down @ positions.transpose(0, 1)).transpose(0, 1)


def _bicubic_matrix(old: int, new: int, like: Tensor) -> Tensor:
    old_centres, new_centres = _centres(old, like), _centres(new, like)
    step = 2 * torch.maximum(old_centres[0], new_centres[0])
    x = (new_centres[:, None] - old_centres).abs() / step
    near, far = (1.5 * x - 2.5) * x * x + 1, ((-0.5 * x + 2.5) * x - 4) * x + 2
    weights = torch.where(x < 1, near, far) * (x < 2)
    return (weights / weights.sum(1, keepdim=True)).to(like.dtype)
