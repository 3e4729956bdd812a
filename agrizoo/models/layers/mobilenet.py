"""timm's MobileNetV3, with plain BatchNorm layers.

timm puts each activation inside its BatchNorm layer, where `SyncBatchNorm.convert_sync_batchnorm` silently drops it.
Here the activations are layers of their own. The tensors keep timm's names.
"""

from collections import OrderedDict
from typing import Any

import timm
from timm.layers.norm_act import BatchNormAct2d
from torch import Tensor, nn


class Block(nn.Sequential):
    """The layers of one of timm's blocks, which it applies in order, and its skip connection if it has one."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.has_skip: bool = block.has_skip
        for name, layer in block.named_children():
            if isinstance(layer, BatchNormAct2d):
                self.add_module(name, _without_activation(layer))
                self.add_module(f"{name}_act", layer.act)
            else:
                self.add_module(name, layer)

    def forward(self, input: Tensor) -> Tensor:
        output = super().forward(input)
        return output + input if self.has_skip else output


def mobilenetv3_large(in_chans: int, num_classes: int = 1000) -> Any:
    """Return `mobilenetv3_large_100`. The activation of its stem is the first layer of its first stage."""
    model: Any = timm.create_model("mobilenetv3_large_100", in_chans=in_chans, num_classes=num_classes)
    for stage in model.blocks:
        for index, block in enumerate(list(stage)):
            stage[index] = Block(block)
    model.blocks[0] = nn.Sequential(OrderedDict([("stem_act", model.bn1.act), *model.blocks[0].named_children()]))
    model.bn1 = _without_activation(model.bn1)
    return model


def _without_activation(layer: BatchNormAct2d) -> nn.BatchNorm2d:
    return nn.BatchNorm2d(layer.num_features, layer.eps, layer.momentum)
