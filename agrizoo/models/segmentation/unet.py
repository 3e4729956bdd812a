"""U-Net: Ronneberger et al., MICCAI 2015, in the padded, batch-normalised and bilinear form that Ulku 2024 ran.

The maps are 64, 128, 256, 512 and 512 wide, from full size down to 1/16, and 256, 128, 64 and 64 on the way back.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from agrizoo.models.base import Network
from agrizoo.models.layers.conv import conv, conv_chain


def pair(in_chans: int, out_chans: int) -> nn.Sequential:
    return conv_chain(in_chans, out_chans, out_chans)


class UNet(Network):
    """An encoder and a decoder, joined at every scale.

    Args:
        dropout: the share dropped after each pooling and concatenation.
    """

    smallest_side = 16

    def __init__(self, in_chans: int, num_classes: int, dropout: float = 0) -> None:
        super().__init__()
        self.entry = pair(in_chans, 64)
        self.downs = nn.ModuleList(pair(*widths) for widths in pairwise((64, 128, 256, 512, 512)))
        self.ups = nn.ModuleList([pair(1024, 256), pair(512, 128), pair(256, 64), pair(128, 64)])
        self.score = conv(64, num_classes, 1, bias=True)
        self.dropout = nn.Dropout(dropout)

    def compute(self, image: Tensor) -> Tensor:
        x, skips = self.entry(image), []
        for down in self.downs:
            skips.append(x)
            x = down(self.dropout(F.max_pool2d(x, 2)))
        for up in self.ups:
            skip = skips.pop()
            x = F.interpolate(x, scale_factor=2, mode="bilinear", align_corners=True)
            x = F.pad(x, (0, skip.shape[-1] % 2, 0, skip.shape[-2] % 2))  # for the odd row that pooling dropped
            x = up(self.dropout(torch.cat([skip, x], 1)))
        return self.score(x)

    def head(self) -> list[nn.Module]:
        return [self.score]
