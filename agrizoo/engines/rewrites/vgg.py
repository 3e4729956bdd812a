"""Replaces VGG's adaptive pooling with operations whose ONNX trace is valid at every size."""

import torch
from timm.models.vgg import ConvMlp
from torch import Tensor, nn


def replace_adaptive_pooling(network: nn.Module) -> None:
    """Grow a feature map to at least 7 x 7 before timm does, because a trace would freeze timm's branch."""
    for layer in network.modules():
        if isinstance(layer, ConvMlp):
            layer.register_forward_pre_hook(_grow)


def _grow(layer: ConvMlp, inputs: tuple[Tensor]) -> Tensor:
    [x] = inputs
    down, across = (_pooling_matrix(side, layer.input_kernel_size) for side in x.shape[-2:])
    return down @ x @ across.T


def _pooling_matrix(side: int, min_side: int) -> Tensor:
    """Return adaptive average pooling along one axis as a matrix. It is the identity if `side` is long enough."""
    length = (side + min_side + abs(side - min_side)) // 2  # max(), in a form that can be traced
    new, old = torch.arange(length)[:, None], torch.arange(side)
    inside = ((old + 1) * length > new * side).float() * (old * length < (new + 1) * side).float()
    return inside / inside.sum(1, keepdim=True)
