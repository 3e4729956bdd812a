"""DFANet: Li et al., CVPR 2019, in the smaller, unofficial form that Ulku 2024 ran.

Three backbones run in turn, each at half the scale of the one before, whose feature maps it also reads:

    E    48   at 1/4, 1/8 and 1/16
    F    96   at 1/8, 1/16 and 1/32
    G   192   at 1/16, 1/32 and 1/64, and A, which is G weighted by attention

The decoder sums every E and every A at 1/4.
"""

import torch
from torch import Tensor, nn

from agrizoo.models.base import Network
from agrizoo.models.layers.conv import ConvBnRelu, conv, initialise
from agrizoo.models.layers.resample import resize

type Features = tuple[Tensor, Tensor, Tensor, Tensor]


def separable(in_chans: int, out_chans: int, stride: int = 1) -> nn.Sequential:
    depthwise = conv(in_chans, in_chans, 3, stride=stride, groups=in_chans, bias=True)
    return nn.Sequential(depthwise, ConvBnRelu(in_chans, out_chans, 1, bias=True))


class XceptionBlock(nn.Module):
    def __init__(self, in_chans: int, out_chans: int, stride: int = 1) -> None:
        super().__init__()
        inner = out_chans // 4
        self.branch = nn.Sequential(
            separable(in_chans, inner, stride), separable(inner, inner), separable(inner, out_chans)
        )
        self.project, self.stride = conv(in_chans, out_chans, 1), stride

    def forward(self, x: Tensor) -> Tensor:
        # This slices, because a narrow strided 1x1 convolution corrupts memory in torch's channels-last backward pass.
        return self.branch(x) + self.project(x if self.stride == 1 else x[..., :: self.stride, :: self.stride])


def stage(in_chans: int, width: int, depth: int) -> nn.Sequential:
    return nn.Sequential(XceptionBlock(in_chans, width, 2), *(XceptionBlock(width, width) for _ in range(depth - 1)))


class Backbone(nn.Module):
    """Returns E, F, G and A. The second and third backbones also read the F and G of the one before."""

    def __init__(self, first: bool) -> None:
        super().__init__()
        self.e = stage(8 if first else 48 + 192, 48, 3)
        self.f = stage(48 if first else 48 + 96, 96, 6)
        self.g = stage(96 if first else 96 + 192, 192, 3)
        self.attention = nn.Sequential(
            nn.Linear(192, 1000, bias=False), nn.ReLU(inplace=True), nn.Linear(1000, 192, bias=False), nn.Sigmoid()
        )

    def forward(self, x: Tensor, last_f: Tensor | None = None, last_g: Tensor | None = None) -> Features:
        e = self.e(x)
        f = self.f(e if last_f is None else torch.cat([e, last_f], 1))
        g = self.g(f if last_g is None else torch.cat([f, last_g], 1))
        return e, f, g, g * self.attention(g.mean((2, 3)))[:, :, None, None]


class DFANet(Network):
    """Deep feature aggregation network."""

    size_multiple = 4

    def __init__(self, in_chans: int, num_classes: int) -> None:
        super().__init__()
        self.stem = ConvBnRelu(in_chans, 8, stride=2)
        self.backbones = nn.ModuleList(Backbone(first=index == 0) for index in range(3))
        self.shallow = nn.ModuleList(ConvBnRelu(48, 64, 1) for _ in range(3))
        self.deep = nn.ModuleList(ConvBnRelu(192, 64, 1) for _ in range(3))
        self.mix = ConvBnRelu(64, 64, bias=True)
        self.score = conv(64, num_classes, 3)
        initialise(self, nn.init.kaiming_normal_, (nn.Conv2d, nn.Linear))

    def compute(self, image: Tensor) -> Tensor:
        first, *others = self.backbones
        maps = [first(self.stem(image))]
        for backbone in others:
            e, f, g, a = maps[-1]
            maps.append(backbone(torch.cat([e, resize(a, e, aligned=True)], 1), f, g))
        es, _, _, attended = zip(*maps, strict=True)
        shallow, deep = (
            sum(resize(project(x), es[0], aligned=True) for project, x in zip(layers, inputs, strict=True))
            for layers, inputs in ((self.shallow, es), (self.deep, attended))
        )
        return resize(self.score(self.mix(shallow) + deep), image, aligned=True)

    def head(self) -> list[nn.Module]:
        return [self.score]
