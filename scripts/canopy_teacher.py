"""The teacher of the canopy models. It is far too slow to release, and is used only by train_canopy.py."""

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from agrizoo.models.layers.conv import ConvBnRelu, conv_chain

DINOV2 = "vit_small_patch14_reg4_dinov2.lvd142m"
ZOOM = 1.5
"""DINOv2 sees the image enlarged, because a seedling is smaller than its patches of 14 px."""
BLOCKS = (2, 5, 8, 11)


class CanopyTeacher(nn.Module):
    """DINOv2 recognises what is there, and a few convolutions find its edges.

    The convolutions see too little of an image to learn the textures of the training fields. The image must be
    a square of 224 px.
    """

    def __init__(self) -> None:
        super().__init__()
        self.dinov2 = timm.create_model(DINOV2, pretrained=True, img_size=336)
        self.context = ConvBnRelu(len(BLOCKS) * 384, 128, 1)
        self.details = nn.ModuleList(
            nn.Sequential(ConvBnRelu(before, after, stride=stride), ConvBnRelu(after, after))
            for before, after, stride in ((3, 16, 1), (16, 32, 2), (32, 64, 2))
        )
        self.decoder = nn.ModuleList([conv_chain(128 + 64, 96, 64), conv_chain(64 + 32, 32), conv_chain(32 + 16, 16)])
        self.classifier = nn.Conv2d(16, 2, 1)

    def forward(self, image: Tensor) -> Tensor:
        enlarged = F.interpolate(image, scale_factor=ZOOM, mode="bilinear")
        tokens = self.dinov2.forward_intermediates(enlarged, indices=list(BLOCKS), norm=True, intermediates_only=True)
        x = self.context(torch.cat(tokens, 1).contiguous(memory_format=torch.channels_last))
        skips = [image]
        for stage in self.details:
            skips.append(stage(skips[-1]))
        for block in self.decoder:
            skip = skips.pop()
            with torch.autocast(image.device.type, enabled=False):  # Autocast would interpolate in float32.
                x = torch.cat([F.interpolate(x, skip.shape[-2:], mode="bilinear"), skip], 1)
            x = block(x)
        return self.classifier(x)
