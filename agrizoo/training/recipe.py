"""The settings of a training run, as data."""

import math
from dataclasses import dataclass

from agrizoo.errors import UsageError


@dataclass(frozen=True)
class Recipe:
    """AdamW, with a warm-up and a cosine decay, on cross-entropy plus Dice."""

    steps: int = 1000
    """The length of a run that is given neither epochs nor minutes."""
    batch_size: int = 8
    crop: int = 224
    learning_rate: float = 4e-3
    fine_tune_rate: float = 2e-3
    """The learning rate of a run that starts from weights."""
    weight_decay: float = 0.05
    scale: tuple[float, float] = (0.7, 1.6)
    """The range by which crops are enlarged."""
    light: float = 1.0
    """The strength of changes in exposure, colour, sharpness and noise. 0 turns them off."""
    mosaic: float = 0.5
    """The share of steps on which crops are joined in fours, which trains the filters that reach past one crop."""

    def __post_init__(self) -> None:
        limits = {
            "steps": (1, math.inf),
            "batch_size": (1, 1024),
            "crop": (32, 4096),
            "learning_rate": (1e-9, math.inf),
            "fine_tune_rate": (1e-9, math.inf),
            "weight_decay": (0, 1),
            "light": (0, 2),
            "mosaic": (0, 1),
        }
        for name, (low, high) in limits.items():
            if not low <= getattr(self, name) <= high:
                raise UsageError(f"{name} must be from {low} to {high}, not {getattr(self, name)}.")
        if not 0.1 <= self.scale[0] <= self.scale[1] <= 10:
            raise UsageError(f"scale must be a rising pair from 0.1 to 10, not {list(self.scale)}.")
