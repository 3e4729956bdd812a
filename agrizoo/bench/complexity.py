"""The costs that do not depend on the machine."""

import torch
from torch.utils.flop_counter import FlopCounterMode

from agrizoo.models.base import Network

SIZE = 224
"""The input of Ulku 2024."""
ENLARGED_SIZE = 256
"""What Ji & Yang 2025 enlarge to."""


def usual_size(model: Network) -> int:
    """The side of the input at which the papers measure such a network."""
    return SIZE if model.inner_scale == 1 else ENLARGED_SIZE // model.inner_scale


def count_parameters(model: Network) -> int:
    return sum(weight.numel() for weight in model.parameters())


@torch.no_grad()
def count_macs(model: Network, size: int) -> int:
    """Multiply-accumulates in the convolutions and matrix products, for one square image and a model in eval mode."""
    fused = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)  # The counter cannot see into this fused attention.
    try:
        with FlopCounterMode(display=False) as counter:
            model(torch.zeros(1, len(model.spec.bands), size, size))
    finally:
        torch.backends.mha.set_fastpath_enabled(fused)
    return counter.get_total_flops() // 2
