"""Counts parameters and operations, which do not depend on the machine."""

import torch
from torch.utils.flop_counter import FlopCounterMode

from agrizoo.models.base import Network

SIZE = 224
"""The input size in Ulku 2024."""
UPSCALED_SIZE = 256
"""The output size of super-resolution in Ji & Yang 2025."""


def usual_size(model: Network) -> int:
    """Return the input size at which the papers measure this kind of network."""
    return SIZE if model.inner_scale == 1 else UPSCALED_SIZE // model.inner_scale


def count_parameters(model: Network) -> int:
    return sum(weight.numel() for weight in model.parameters())


@torch.no_grad()
def count_macs(model: Network, size: int) -> int:
    """Count the multiply-accumulates in convolutions and matrix products, for one square image, in eval mode."""
    fused = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)  # The counter cannot see into this fused attention.
    try:
        with FlopCounterMode(display=False) as counter:
            model(torch.zeros(1, len(model.spec.bands), size, size))
    finally:
        torch.backends.mha.set_fastpath_enabled(fused)
    return counter.get_total_flops() // 2
