"""ScoutNet, agrizoo's own segmentation network, which is designed to be fast on a CPU.

For K classes:

    MobileNetV3-Large (Howard et al., ICCV 2019)     16, 24, 40, 112   at 1/2, 1/4, 1/8, 1/16
    top-down decoder                                 64, 48, 24, 16    at 1/16, 1/8, 1/4, 1/2
    sub-pixel head                                    K                at the input's size

No layer looks at the whole image. So a pixel's class does not depend on the size of the photo or the tile it is in.
"""

from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional as F

from agrizoo.models.base import Network
from agrizoo.models.layers.conv import ConvBn, ConvBnRelu
from agrizoo.models.layers.mobilenet import Block, mobilenetv3_large

SKIPS = (112, 40, 24, 16)
WIDTHS = (64, 48, 24, 16)


class Encoder(nn.Module):
    """The first five stages of timm's MobileNetV3-Large, with its layer names, without squeeze-and-excitation."""

    def __init__(self, in_chans: int) -> None:
        super().__init__()
        mobilenet = mobilenetv3_large(in_chans)
        self.conv_stem, self.bn1 = mobilenet.get_submodule("conv_stem"), mobilenet.get_submodule("bn1")
        self.blocks = nn.Sequential(*list(mobilenet.get_submodule("blocks").children())[:5])
        for block in list(self.blocks.modules()):
            if isinstance(block, Block):
                block.se = nn.Identity()

    def forward(self, image: Tensor) -> list[Tensor]:
        """Return the feature maps at 1/16, 1/8, 1/4 and 1/2."""
        half = self.blocks[0](self.bn1(self.conv_stem(image)))
        quarter = self.blocks[1](half)
        eighth = self.blocks[2](quarter)
        return [self.blocks[4](self.blocks[3](eighth)), eighth, quarter, half]


class DecoderBlock(nn.Module):
    """Reduces the channels, upsamples by two, adds the skip connection, and applies a 3x3 convolution."""

    def __init__(self, in_chans: int, skip_chans: int, width: int) -> None:
        super().__init__()
        self.narrow = ConvBn(in_chans, width, 1)
        self.side = nn.Identity() if skip_chans == width else ConvBn(skip_chans, width, 1)
        self.mix = ConvBnRelu(width, width)

    def forward(self, x: Tensor, skip: Tensor) -> Tensor:
        return self.mix(F.interpolate(self.narrow(x), scale_factor=2, mode="nearest") + self.side(skip))


def subpixel_classifier(in_chans: int, num_classes: int, factor: int) -> nn.ConvTranspose2d:
    """Return a layer that predicts `factor` x `factor` separate pixels from each position."""
    layer = nn.ConvTranspose2d(in_chans, num_classes, factor, stride=factor)
    # The sub-pixels start with equal weights, so that early masks have no checkerboard pattern.
    layer.weight.data.copy_(layer.weight.data[..., :1, :1].clone())
    return layer


class ScoutNet(Network):
    """Its head predicts four separate pixels from each position at half size, which preserves thin leaves."""

    size_multiple = 16

    def __init__(self, in_chans: int, num_classes: int) -> None:
        super().__init__()
        self.encoder = Encoder(in_chans)
        self.top = nn.Sequential(ConvBn(SKIPS[0], WIDTHS[0], 1), ConvBnRelu(WIDTHS[0], WIDTHS[0]))
        steps = zip(pairwise(WIDTHS), SKIPS[1:], strict=True)
        self.rises = nn.ModuleList(DecoderBlock(before, skip, after) for (before, after), skip in steps)
        self.classifier = subpixel_classifier(WIDTHS[-1], num_classes, 2)

    def compute(self, image: Tensor) -> Tensor:
        deepest, *skips = self.encoder(image)
        x = self.top(deepest)
        for block, skip in zip(self.rises, skips, strict=True):
            x = block(x, skip)
        return self.classifier(x)

    def head(self) -> list[nn.Module]:
        return [self.classifier]

    def backbone(self) -> tuple[str, nn.Module]:
        return "mobilenetv3", self.encoder
