"""ScoutNet, our own network, made to be fast on a CPU.

For K classes:

    MobileNetV3-Large (Howard et al., ICCV 2019)     16, 24, 40, 112   at 1/2, 1/4, 1/8, 1/16
    top-down decoder                                 64, 48, 24, 16    at 1/16, 1/8, 1/4, 1/2
    sub-pixel head                                    K                at the input's size

No layer looks at the whole image. So a pixel's class does not depend on the size of the photo or the tile it is in.
"""

from itertools import pairwise

import timm
from torch import Tensor, nn
from torch.nn import functional as F

from agrizoo.models.base import Network
from agrizoo.models.layers.conv import ConvBn, ConvBnRelu

SKIPS = (112, 40, 24, 16)
WIDTHS = (64, 48, 24, 16)


class Encoder(nn.Module):
    """The first five stages of timm's MobileNetV3-Large, under its names, without squeeze-and-excitation."""

    def __init__(self, in_chans: int) -> None:
        super().__init__()
        whole = timm.create_model("mobilenetv3_large_100", in_chans=in_chans)
        self.conv_stem, self.bn1 = whole.get_submodule("conv_stem"), whole.get_submodule("bn1")
        self.blocks = nn.Sequential(*list(whole.get_submodule("blocks").children())[:5])
        for stage in self.blocks:
            for block in stage.children():
                block.se = nn.Identity()

    def forward(self, image: Tensor) -> list[Tensor]:
        """The maps of `SKIPS`, the deepest first."""
        half = self.blocks[0](self.bn1(self.conv_stem(image)))
        quarter = self.blocks[1](half)
        eighth = self.blocks[2](quarter)
        return [self.blocks[4](self.blocks[3](eighth)), eighth, quarter, half]


class DecoderBlock(nn.Module):
    """Narrows a map while it is small, doubles its size, adds the encoder's map, and mixes them."""

    def __init__(self, in_chans: int, skip_chans: int, width: int) -> None:
        super().__init__()
        self.narrow = ConvBn(in_chans, width, 1)
        self.side = nn.Identity() if skip_chans == width else ConvBn(skip_chans, width, 1)
        self.mix = ConvBnRelu(width, width)

    def forward(self, x: Tensor, skip: Tensor) -> Tensor:
        return self.mix(F.interpolate(self.narrow(x), scale_factor=2, mode="nearest") + self.side(skip))


class ScoutNet(Network):
    """Its head gives each cell of the half-size map four pixels of their own, which keeps thin leaves."""

    size_multiple = 16

    def __init__(self, in_chans: int, num_classes: int) -> None:
        super().__init__()
        self.encoder = Encoder(in_chans)
        self.top = nn.Sequential(ConvBn(SKIPS[0], WIDTHS[0], 1), ConvBnRelu(WIDTHS[0], WIDTHS[0]))
        steps = zip(pairwise(WIDTHS), SKIPS[1:], strict=True)
        self.rises = nn.ModuleList(DecoderBlock(before, skip, after) for (before, after), skip in steps)
        self.classifier = nn.ConvTranspose2d(WIDTHS[-1], num_classes, 2, stride=2)
        taps = self.classifier.weight.data
        taps.copy_(taps[..., :1, :1].clone())  # The four start alike, or the first masks would be chequered.

    def compute(self, image: Tensor) -> Tensor:
        deepest, *skips = self.encoder(image)
        x = self.top(deepest)
        for rise, skip in zip(self.rises, skips, strict=True):
            x = rise(x, skip)
        return self.classifier(x)

    def head(self) -> list[nn.Module]:
        return [self.classifier]

    def backbone(self) -> tuple[str, nn.Module]:
        return "mobilenetv3", self.encoder
