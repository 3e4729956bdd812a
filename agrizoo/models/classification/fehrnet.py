"""FEHRNet and Lap-FEHRNet: Ji & Yang, Computers, Materials & Continua 84(2), 2025, doi 10.32604/cmc.2025.064166.

This is a reconstruction from the paper's text. HRNet-W18 has four branches, of 18 to 144 channels, at 1/4 to 1/32 of
the input's size. Each branch starts with a shallow feature map and ends with a deep one. The shallow one is weighted by
spatial attention and added to the deep one. The four sums are concatenated at 1/4 (270 channels), weighted by channel
attention, averaged and classified.
"""

from collections.abc import Sequence
from typing import Any

import timm
import torch
from torch import Tensor, nn

from agrizoo.bands import normalisation
from agrizoo.models.base import Network
from agrizoo.models.layers.attention import ChannelAttention, SpatialAttention
from agrizoo.models.layers.channels import Channels
from agrizoo.models.layers.resample import resize
from agrizoo.models.superres.lapsrn import LapSRN

WIDTH = 18 + 36 + 72 + 144


class FEHRNet(Network):
    """Feature-enhanced HRNet.

    Args:
        channel_attention: False leaves out the channel attention, as in the paper's ablation.
        spatial_attention: False leaves out the fusion of the shallow features, as in the paper's ablation.
    """

    size_multiple = 32

    def __init__(
        self, in_chans: int, num_classes: int, channel_attention: bool = True, spatial_attention: bool = True
    ) -> None:
        super().__init__()
        self.body: Any = timm.create_model("hrnet_w18", in_chans=in_chans, head="")
        self.spatial = nn.ModuleList(SpatialAttention() for _ in range(4 if spatial_attention else 0))
        self.channel = ChannelAttention(WIDTH) if channel_attention else nn.Identity()
        self.classifier = nn.Linear(WIDTH, num_classes)

    def branches(self, image: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """Return the first and the last feature map of each branch. timm's `stages` returns only the last."""
        body = self.body
        x = body.layer1(body.act2(body.bn2(body.conv2(body.act1(body.bn1(body.conv1(image)))))))
        shallow = [start(x) for start in body.transition1]
        deep = body.stage2(list(shallow))  # A stage overwrites the list that it is given.
        for transition, stage in ((body.transition2, body.stage3), (body.transition3, body.stage4)):
            shallow.append(transition[-1](deep[-1]))
            deep = stage([*deep, shallow[-1]])
        return shallow, deep

    def compute(self, image: Tensor) -> Tensor:
        return self.classifier(self.compute_features(image).mean((2, 3)))

    def compute_features(self, image: Tensor) -> Tensor:
        shallow, maps = self.branches(image)
        for index, attend in enumerate(self.spatial):
            maps[index] = maps[index] + attend(shallow[index])
        joined = torch.cat([maps[0], *(resize(x, maps[0]) for x in maps[1:])], 1)
        return self.channel(joined)

    def head(self) -> list[nn.Module]:
        return [self.classifier]

    def backbone(self) -> tuple[str, nn.Module]:
        return "hrnet_w18", self.body


class LapFEHRNet(Network):
    """LapSRN upscales the image eight times, such as from 32 px to 256 px, and FEHRNet classifies the result.

    It takes values from 0 to 1, and has the same arguments as FEHRNet.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self, bands: Sequence[str], num_classes: int, channel_attention: bool = True, spatial_attention: bool = True
    ) -> None:
        super().__init__()
        self.lapsrn = LapSRN(bands, scale=8)
        for name, values in zip(("mean", "std"), normalisation(bands), strict=True):
            self.register_buffer(name, torch.tensor(values).view(1, -1, 1, 1), persistent=False)
        self.fehrnet = FEHRNet(len(bands), num_classes, channel_attention, spatial_attention)

    def compute(self, image: Tensor) -> Tensor:
        return self.fehrnet((self.lapsrn(image) - self.mean) / self.std)

    def compute_features(self, image: Tensor) -> Tensor:
        return self.fehrnet.forward_features((self.lapsrn(image) - self.mean) / self.std)

    def head(self) -> list[nn.Module]:
        return self.fehrnet.head()

    def band_channels(self, bands: Sequence[str]) -> list[Channels]:
        return self.fehrnet.band_channels(bands)

    def backbone(self) -> tuple[str, nn.Module]:
        return self.fehrnet.backbone()
