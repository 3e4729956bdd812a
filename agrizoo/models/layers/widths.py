"""Reading and setting the numbers of channels of single layers, which is how a pruned network is built again."""

import torch
from torch import nn

from agrizoo.spec import Width

CONVOLUTIONS = (nn.Conv2d, nn.ConvTranspose2d)


def width_of(layer: nn.Module) -> Width:
    """Return the input and output channels of a layer. A layer that does not mix its channels has only outputs."""
    if isinstance(layer, nn.Linear):
        return layer.in_features, layer.out_features
    if isinstance(layer, CONVOLUTIONS) and layer.groups == 1:
        return layer.in_channels, layer.out_channels
    if isinstance(layer, CONVOLUTIONS) and layer.groups == layer.in_channels == layer.out_channels:
        return None, layer.out_channels
    if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
        return None, layer.num_features
    if isinstance(layer, nn.PReLU):
        return None, layer.num_parameters
    return None, None


def narrow(layer: nn.Module, width: Width) -> None:
    """Keep only the first input and output channels of a layer. None keeps all of them."""
    inputs, outputs = width
    for wanted, present in zip(width, width_of(layer), strict=True):
        if wanted is not None and not 1 <= wanted <= (present or 0):
            raise ValueError(f"{layer} cannot be pruned to {wanted} channels.")
    transposed = isinstance(layer, nn.ConvTranspose2d) and layer.groups == 1
    for tensor in [*layer.parameters(recurse=False), *layer.buffers(recurse=False)]:
        if tensor.ndim == 1:
            tensor.data = tensor.data[:outputs].clone()
        elif tensor.ndim > 1:
            part = tensor.data[:inputs, :outputs] if transposed else tensor.data[:outputs, :inputs]
            tensor.data = part.clone(memory_format=torch.contiguous_format)
    if isinstance(layer, nn.Linear):
        layer.out_features, layer.in_features = layer.weight.shape
    elif isinstance(layer, CONVOLUTIONS) and layer.groups == 1:
        layer.in_channels, layer.out_channels = inputs or layer.in_channels, outputs or layer.out_channels
    elif isinstance(layer, CONVOLUTIONS):
        layer.in_channels = layer.out_channels = layer.groups = len(layer.weight)
    elif isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
        layer.num_features = outputs or layer.num_features
    elif isinstance(layer, nn.PReLU):
        layer.num_parameters = len(layer.weight)
