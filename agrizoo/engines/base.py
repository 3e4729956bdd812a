"""What every engine does."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Batch = NDArray[np.uint8] | NDArray[np.float32]
"""N x H x W x C: uint8 up to 255, or float32 up to 1."""


class Engine(Protocol):
    name: str
    device: str
    precision: str
    threads: int
    streams: int
    """How many calls it works on at once `in_bulk`."""

    def __call__(self, batch: Batch, in_bulk: bool = False) -> NDArray[Any]:
        """The task's result. Safe to call from several threads, and `in_bulk` favours many such calls over one.

        That is N x H x W class indices in uint8, N x K logits, or the enlarged batch in float32 up to 1.
        """
