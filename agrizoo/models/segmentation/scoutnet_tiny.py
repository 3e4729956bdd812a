"""ScoutNet-Tiny, agrizoo's fastest segmentation network.

For K classes:

    6x6 stem of stride 4, and dense 3x3 layers       32, 48, 64   at 1/4, 1/8, 1/16
    top-down decoder                                 48, 32       at 1/8, 1/4
    sub-pixel head                                    K           at the input's size

It was designed by measured time on a CPU. Depthwise layers and feature maps at half size are limited by memory, and not
by arithmetic, so it has neither.
"""

from collections import OrderedDict

from torch import Tensor, nn

from agrizoo.models.base import Network
from agrizoo.models.layers.conv import ConvBnRelu
from agrizoo.models.segmentation.scoutnet import DecoderBlock, subpixel_classifier


class ScoutNetTiny(Network):
    """Its head predicts 16 separate pixels from each position at a quarter of the size."""

    size_multiple = 16

    def __init__(self, in_chans: int, num_classes: int) -> None:
        super().__init__()
        stem = nn.Conv2d(in_chans, 32, 6, stride=4, padding=1, bias=False)
        self.stem = nn.Sequential(OrderedDict(conv=stem, bn=nn.BatchNorm2d(32), relu=nn.ReLU(inplace=True)))
        self.quarter = ConvBnRelu(32, 32)
        self.eighth = nn.Sequential(ConvBnRelu(32, 48, stride=2), ConvBnRelu(48, 48))
        self.sixteenth = nn.Sequential(ConvBnRelu(48, 64, stride=2), ConvBnRelu(64, 64), ConvBnRelu(64, 64))
        self.to_eighth = DecoderBlock(64, 48, 48)
        self.to_quarter = DecoderBlock(48, 32, 32)
        self.classifier = subpixel_classifier(32, num_classes, 4)

    def compute(self, image: Tensor) -> Tensor:
        quarter = self.quarter(self.stem(image))
        eighth = self.eighth(quarter)
        x = self.to_eighth(self.sixteenth(eighth), eighth)
        return self.classifier(self.to_quarter(x, quarter))

    def head(self) -> list[nn.Module]:
        return [self.classifier]
