"""Keeping a folder's `config.json` from building a network far larger than its weights."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from torch import Tensor, nn

from agrizoo.errors import WeightsError

SPARE = 30_000_000
"""Some networks build a whole classifier, and keep a part."""


@contextmanager
def within_budget(stored_bytes: int, source: str) -> Iterator[None]:
    """Stops at the first layer too many, whose memory is not yet touched. A stored value takes two bytes at least."""
    left, thread = stored_bytes + SPARE, threading.get_ident()

    def count(layer: nn.Module, name: str, weight: Tensor | None) -> None:
        nonlocal left
        if weight is not None and threading.get_ident() == thread:
            left -= max(1000, weight.numel())  # so that countless tiny layers end too
            if left < 0:
                raise WeightsError(f"{source} asks for a network far larger than its weights. Get the model again.")

    with nn.modules.module.register_module_parameter_registration_hook(count):
        yield
