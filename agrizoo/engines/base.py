"""What every engine does."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray


class Engine(Protocol):
    name: str
    device: str
    precision: str
    threads: int

    def __call__(self, batch: NDArray[np.float32]) -> NDArray[np.uint8]:
        """From N x H x W x C values in 0 to 1, to N x H x W class indices. Safe to call from several threads."""
