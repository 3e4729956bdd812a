"""The classifiers that Ji & Yang 2025 compare with, as timm and torchvision build them."""

from itertools import takewhile
from typing import Any, ClassVar

import timm
import torchvision
from torch import Tensor, nn

from agrizoo.models.base import Network
from agrizoo.models.layers.mobilenet import mobilenetv3_large


class Baseline(Network):
    """Wraps one of timm's classifiers. It takes an input of any size."""

    timm_name: ClassVar[str]
    options: ClassVar[dict[str, Any]] = {}

    def __init__(self, in_chans: int, num_classes: int) -> None:
        super().__init__()
        self.body: Any = self.create(in_chans, num_classes)

    def create(self, in_chans: int, num_classes: int) -> nn.Module:
        return timm.create_model(self.timm_name, in_chans=in_chans, num_classes=num_classes, **self.options)

    def compute(self, image: Tensor) -> Tensor:
        return self.body(image)

    def compute_features(self, image: Tensor) -> Tensor:
        return self.body.forward_features(image)

    def head(self) -> list[nn.Module]:
        return [self.body.get_classifier()]

    def stored(self) -> nn.Module:
        return self.body


class ResNet18(Baseline):
    timm_name = "resnet18"
    options: ClassVar = {"zero_init_last": False}  # as in the paper


class ResNet34(ResNet18):
    timm_name = "resnet34"


class ResNet50(ResNet18):
    timm_name = "resnet50"


class MobileNetV3(Baseline):
    def create(self, in_chans: int, num_classes: int) -> nn.Module:
        return mobilenetv3_large(in_chans, num_classes)


class HRNetW18(Baseline):
    timm_name = "hrnet_w18"
    size_multiple = 32


class VGG16(Baseline):
    timm_name = "vgg16"
    smallest_side = 32


class GoogLeNet(Baseline):
    smallest_side = 15

    def create(self, in_chans: int, num_classes: int) -> nn.Module:
        body = torchvision.models.GoogLeNet(num_classes, aux_logits=False, init_weights=True)
        body.conv1.conv = nn.Conv2d(in_chans, 64, 7, stride=2, padding=3, bias=False)
        return body

    def compute_features(self, image: Tensor) -> Tensor:
        for layer in takewhile(lambda layer: layer is not self.body.avgpool, self.body.children()):
            image = layer(image)
        return image

    def head(self) -> list[nn.Module]:
        return [self.body.fc]
