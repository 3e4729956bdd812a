"""The costs that do not depend on the machine."""

import copy

import torch
from torch.utils.flop_counter import FlopCounterMode

from agrizoo.models.base import Network


def count_parameters(model: Network) -> int:
    return sum(weight.numel() for weight in model.parameters())


def count_macs(model: Network, size: int) -> int:
    """Multiply-accumulates in the convolutions and matrix products, for one square image. Each is two FLOPs."""
    shapes_only = copy.deepcopy(model).to("meta", torch.float32).eval()
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        shapes_only(torch.empty(1, len(model.spec.bands), size, size, device="meta"))
    return counter.get_total_flops() // 2
