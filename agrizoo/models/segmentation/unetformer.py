"""UNetFormer: Wang et al., ISPRS Journal of Photogrammetry and Remote Sensing, 2022.

A ResNet-18 gives the feature maps R1 to R4, at 1/4 to 1/32. The decoder has 64 channels. It has a global-local
transformer block at 1/32, 1/16 and 1/8, and a feature refinement head at 1/4. A weighted fusion adds each skip
connection.
"""

from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from agrizoo.models.base import Network, Outputs
from agrizoo.models.layers.conv import ConvBn, conv
from agrizoo.models.layers.resample import crop, has_free_size, resize, to_size

WIDTH, HEADS, WINDOW = 64, 8, 8


def pad_end(x: Tensor, axis: int, extra: int) -> Tensor:
    """Pad the end of an axis by reflection, or by replication if the axis is too short to reflect."""
    last = x.shape[axis] - 1
    index = torch.arange(last + 1 + extra, device=x.device)
    reflected = last - (index - last).abs()
    return x.index_select(axis, torch.where(reflected[-1] < 0, index.clamp(max=last), reflected))


class GlobalLocalAttention(nn.Module):
    """Attention within windows, smoothed across their borders, plus a local convolution."""

    offsets: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.local3, self.local1 = ConvBn(WIDTH, WIDTH), ConvBn(WIDTH, WIDTH, 1)
        self.qkv = conv(WIDTH, 3 * WIDTH, 1)
        self.bias_table = nn.Parameter(nn.init.trunc_normal_(torch.empty((2 * WINDOW - 1) ** 2, HEADS), std=0.02))
        position = (torch.arange(WINDOW)[:, None] * (2 * WINDOW - 1) + torch.arange(WINDOW)).flatten()
        self.register_buffer("offsets", position[:, None] - position + position[-1], persistent=False)
        self.project = nn.Sequential(ConvBn(WIDTH, WIDTH, WINDOW, groups=WIDTH), conv(WIDTH, WIDTH, 1))

    def within_windows(self, x: Tensor) -> Tensor:
        count, _, height, width = x.shape
        down, across, depth = height // WINDOW, width // WINDOW, WIDTH // HEADS
        windows = self.qkv(x).reshape(-1, 3 * WIDTH, down, WINDOW, across, WINDOW).permute(0, 2, 4, 1, 3, 5)
        query, key, value = windows.reshape(-1, 3, HEADS, depth, WINDOW**2).unbind(1)
        scores = query.transpose(2, 3) @ key * depth**-0.5 + self.bias_table[self.offsets].permute(2, 0, 1)
        attended = (value @ scores.softmax(-1).transpose(2, 3)).reshape(-1, down, across, WIDTH, WINDOW, WINDOW)
        return attended.permute(0, 3, 1, 4, 2, 5).reshape(count, WIDTH, height, width)

    def forward(self, x: Tensor) -> Tensor:
        height, width = x.shape[-2:]
        # This is `-side % WINDOW`, in a form from which torch.export sees that the windows fit.
        below, right = ((side + WINDOW - 1) // WINDOW * WINDOW - side for side in (height, width))
        padded = pad_end(pad_end(x, 2, below), 3, right)
        if has_free_size(x):  # An exported program cannot have an axis of one window.
            padded = to_size(padded, [WINDOW * torch.sym_max(2, side // WINDOW) for side in padded.shape[-2:]])
        wide = crop(self.within_windows(padded), (height, width))
        vertical = F.avg_pool2d(F.pad(pad_end(wide, 2, 1), (0, 0, 3, 3)), (WINDOW, 1), stride=1)
        horizontal = F.avg_pool2d(F.pad(pad_end(wide, 3, 1), (3, 3, 0, 0)), (1, WINDOW), stride=1)
        both = vertical + horizontal + self.local3(x) + self.local1(x)
        return self.project(pad_end(pad_end(both, 2, 1), 3, 1))


class TransformerBlock(nn.Module):
    """Global-local transformer block (GLTB)."""

    def __init__(self) -> None:
        super().__init__()
        self.attention = nn.Sequential(nn.BatchNorm2d(WIDTH), GlobalLocalAttention())
        self.mlp = nn.Sequential(
            nn.BatchNorm2d(WIDTH), nn.Conv2d(WIDTH, 4 * WIDTH, 1), nn.ReLU6(), nn.Conv2d(4 * WIDTH, WIDTH, 1)
        )

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attention(x)
        return x + self.mlp(x)


class WeightedFusion(nn.Module):
    """A weighted mean of the encoder's and the decoder's features, with learned weights."""

    def __init__(self, skip_chans: int) -> None:
        super().__init__()
        self.narrow = conv(skip_chans, WIDTH, 1)
        self.shares = nn.Parameter(torch.ones(2))
        self.mix = ConvBn(WIDTH, WIDTH)

    def forward(self, x: Tensor, skip: Tensor) -> Tensor:
        shares = self.shares.relu() / (self.shares.relu().sum() + 1e-8)
        return F.relu6(self.mix(shares[0] * self.narrow(skip) + shares[1] * resize(x, skip)))


class FeatureRefinement(nn.Module):
    """Feature refinement head (FRH): a spatial and a channel gate."""

    def __init__(self) -> None:
        super().__init__()
        self.spatial = conv(WIDTH, WIDTH, 3, groups=WIDTH, bias=True)
        self.channel = nn.Sequential(conv(WIDTH, WIDTH // 16, 1), nn.ReLU6(), conv(WIDTH // 16, WIDTH, 1))
        self.project = nn.Sequential(ConvBn(WIDTH, WIDTH, groups=WIDTH), conv(WIDTH, WIDTH, 1))
        self.shortcut = ConvBn(WIDTH, WIDTH, 1)

    def forward(self, x: Tensor) -> Tensor:
        gates = self.spatial(x).sigmoid() + self.channel(x.mean((2, 3), keepdim=True)).sigmoid()
        return F.relu6(self.project(x * gates) + self.shortcut(x))


class UNetFormer(Network):
    """A convolutional encoder and a transformer decoder. Its auxiliary head is used only in training."""

    size_multiple = 32

    def __init__(self, in_chans: int, num_classes: int) -> None:
        super().__init__()
        options: dict[str, Any] = {"features_only": True, "out_indices": (1, 2, 3, 4), "zero_init_last": False}
        self.encoder = timm.create_model("resnet18", in_chans=in_chans, **options)
        self.stage4 = nn.Sequential(ConvBn(512, WIDTH, 1), TransformerBlock())
        self.fuse3, self.stage3 = WeightedFusion(256), TransformerBlock()
        self.fuse2, self.stage2 = WeightedFusion(128), TransformerBlock()
        self.fuse1, self.refine = WeightedFusion(64), FeatureRefinement()
        self.score, self.auxiliary = (
            nn.Sequential(ConvBn(WIDTH, WIDTH), nn.ReLU6(), dropout(0.1), conv(WIDTH, num_classes, 1))
            for dropout in (nn.Dropout2d, nn.Dropout)
        )

    def decode(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return the logits, and the outputs of the three transformer blocks."""
        r1, r2, r3, r4 = self.encoder(image)
        t4 = self.stage4(r4)
        t3 = self.stage3(self.fuse3(t4, r3))
        t2 = self.stage2(self.fuse2(t3, r2))
        return resize(self.score(self.refine(self.fuse1(t2, r1))), image), t2, t3, t4

    def compute(self, image: Tensor) -> Tensor:
        logits = self.decode(image)[0]
        if self.training:  # DistributedDataParallel waits for a gradient of every weight, so these get one of zero.
            logits = logits + 0 * torch.stack([weight.sum() for weight in self.auxiliary.parameters()]).sum()
        return logits

    def compute_all(self, image: Tensor) -> Outputs:
        logits, t2, t3, t4 = self.decode(image)
        summed = resize(t4, t2, aligned=True) + resize(t3, t2, aligned=True) + t2
        return [(logits, 1.0), (resize(self.auxiliary(summed), image), 0.4)]

    def head(self) -> list[nn.Module]:
        return [self.score[-1], self.auxiliary[-1]]

    def backbone(self) -> tuple[str, nn.Module]:
        return "resnet18", self.encoder
