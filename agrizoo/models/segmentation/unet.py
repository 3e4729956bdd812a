"""U-Net: Ronneberger et al., MICCAI 2015, in the padded, batch-normalised and bilinear form that Ulku 2024 ran.

The encoder has 64, 128, 256, 512 and 512 channels, from full size down to 1/16. The decoder has 256, 128, 64 and 64.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from agrizoo.models.base import Network
from agrizoo.models.layers.conv import conv, conv_chain
from agrizoo.models.layers.resample import pad_to


def double_conv(in_chans: int, out_chans: int) -> nn.Sequential:
    return conv_chain(in_chans, out_chans, out_chans)


class UNet(Network):
    """An encoder and a decoder, with a skip connection at every scale.

    Args:
        dropout: the dropout probability after each pooling and concatenation.
    """

    smallest_side = 16

    def __init__(self, in_chans: int, num_classes: int, dropout: float = 0) -> None:
        super().__init__()
        self.entry = double_conv(in_chans, 64)
        self.downs = nn.ModuleList(double_conv(*widths) for widths in pairwise((64, 128, 256, 512, 512)))
        self.ups = nn.ModuleList(
            [double_conv(1024, 256), double_conv(512, 128), double_conv(256, 64), double_conv(128, 64)]
        )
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
            x = pad_to(x, skip.shape)  # Pooling drops an odd row or column.
            x = up(self.dropout(torch.cat([skip, x], 1)))
        return self.score(x)

    def head(self) -> list[nn.Module]:
        return [self.score]
