"""VGG's stretching of a small map, in operations that hold at every size."""

import torch
from timm.models.vgg import ConvMlp
from torch import Tensor, nn


def replace_stretching(graph: nn.Module) -> None:
    """timm pools a map of under 7 x 7 up to that size, in a branch that a trace would freeze. This does it first."""
    for layer in graph.modules():
        if isinstance(layer, ConvMlp):
            layer.register_forward_pre_hook(_stretched)


def _stretched(layer: ConvMlp, inputs: tuple[Tensor]) -> Tensor:
    [x] = inputs
    down, across = (_pooling(side, layer.input_kernel_size) for side in x.shape[-2:])
    return down @ x @ across.T


def _pooling(side: int, least: int) -> Tensor:
    """Adaptive average pooling as a matrix: the identity, if `side` is long enough."""
    length = (side + least + abs(side - least)) // 2  # max, but traceable
    new, old = torch.arange(length)[:, None], torch.arange(side)
    inside = ((old + 1) * length > new * side).float() * (old * length < (new + 1) * side).float()
    return inside / inside.sum(1, keepdim=True)
