"""What every engine does."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray


class Engine(Protocol):
    name: str
    device: str
    precision: str
    threads: int

    def __call__(self, batch: NDArray[np.float32]) -> NDArray[Any]:
        """From N x H x W x C values in 0 to 1 to the task's result. Safe to call from several threads.

        That is N x H x W class indices in uint8, N x K logits, or the enlarged batch in the form of the input.
        """
