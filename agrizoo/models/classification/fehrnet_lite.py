"""FEHRNet-Lite, agrizoo's own answer to the lighter classifier that Ji & Yang 2025 leave as future work.

It has FEHRNet's feature enhancement on another backbone, MobileNetV3-Large (Howard et al., ICCV 2019):

    four scales                                   24, 40, 112, 160   at 1/4, 1/8, 1/16, 1/32
    at each: deep + spatial attention(shallow)    the same
    pooled, joined, channel attention             336
    linear head                                   K

Each scale is pooled at its own size. FEHRNet first resizes them all to 1/4, which takes much of its memory traffic.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from agrizoo.models.base import Network
from agrizoo.models.layers.attention import ChannelAttention, SpatialAttention
from agrizoo.models.layers.mobilenet import mobilenetv3_large
from agrizoo.models.layers.resample import resize

WIDTHS = (24, 40, 112, 160)


class Encoder(nn.Module):
    """timm's MobileNetV3-Large, with its layer names, up to its first block at 1/32."""

    def __init__(self, in_chans: int) -> None:
        super().__init__()
        mobilenet = mobilenetv3_large(in_chans)
        self.conv_stem, self.bn1 = mobilenet.get_submodule("conv_stem"), mobilenet.get_submodule("bn1")
        stages = [mobilenet.get_submodule(f"blocks.{index}") for index in range(5)]
        self.blocks = nn.Sequential(*stages, nn.Sequential(mobilenet.get_submodule("blocks.5.0")))

    def forward(self, image: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Return a shallow and a deep map for each scale: the outputs of a stage's first and last blocks."""
        x, ends = self.bn1(self.conv_stem(image)), []
        for stage in self.blocks:
            first, *others = stage.children()
            x = shallow = first(x)
            for block in others:
                x = block(x)
            ends.append((shallow, x))
        return [ends[1], ends[2], ends[4], ends[5]]  # Stage 0 is at 1/2, and stages 3 and 4 are both at 1/16.


class FEHRNetLite(Network):
    """FEHRNet's attention and fusion of shallow features, on MobileNetV3."""

    def __init__(self, in_chans: int, num_classes: int) -> None:
        super().__init__()
        self.encoder = Encoder(in_chans)
        self.spatial = nn.ModuleList(SpatialAttention() for _ in WIDTHS)
        self.channel = ChannelAttention(sum(WIDTHS))
        self.classifier = nn.Linear(sum(WIDTHS), num_classes)

    def fused(self, image: Tensor) -> list[Tensor]:
        """Return the map of each scale, with its shallow features added."""
        scales = zip(self.spatial, self.encoder(image), strict=True)
        return [deep + attend(shallow) for attend, (shallow, deep) in scales]

    def compute(self, image: Tensor) -> Tensor:
        maps = self.fused(image)
        means = _pooled(torch.mean, maps)
        return self.classifier((means * self.channel.gate(means, _pooled(torch.amax, maps))).flatten(1))

    def compute_features(self, image: Tensor) -> Tensor:
        """Return the attended scales at 1/4, as FEHRNet does. The head reads their means."""
        maps = self.fused(image)
        gate = self.channel.gate(_pooled(torch.mean, maps), _pooled(torch.amax, maps))
        return gate * torch.cat([resize(x, maps[0]) for x in maps], 1)

    def head(self) -> list[nn.Module]:
        return [self.classifier]

    def backbone(self) -> tuple[str, nn.Module]:
        return "mobilenetv3", self.encoder


def _pooled(reduce: Callable[..., Tensor], maps: list[Tensor]) -> Tensor:
    return torch.cat([reduce(x, (2, 3), keepdim=True) for x in maps], 1)
