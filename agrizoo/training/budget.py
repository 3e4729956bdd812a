"""How much of a run is over: by its steps, or by the clock."""

import time
from dataclasses import dataclass

from agrizoo.training.checkpoints import TrainState

CLOSING = 12.0
"""Seconds for what the clock does not see: starting Python, saving the model and drawing its curves."""
MAX_SCORING = 0.2
"""The share of a timed run that may be set aside for scoring."""


@dataclass
class TrainingBudget:
    began: float
    """When the run would have begun, had it never been stopped."""
    steps: int | None
    seconds: float | None
    scoring_steps: float
    """How many steps take as long as scoring will."""
    _first: tuple[float, int, float] | None = None

    def elapsed(self) -> float:
        return time.monotonic() - self.began

    def overdue(self) -> bool:
        """Whether a timed run is so far past its time that scoring should stop."""
        return self.seconds is not None and self.elapsed() > 1.05 * self.seconds + 10

    def done(self, progress: TrainState) -> float:
        """The share that is over after `progress.steps`. The first step, which compiles, does not count for time."""
        if self.seconds is None:
            return self.expected(progress.steps, progress)
        if self._first is None:
            self._first = self.elapsed(), progress.steps, progress.done
            return progress.done
        start, steps, done = self._first
        spent = self.elapsed() - start
        scoring = min(self.scoring_steps * spent / (progress.steps - steps), MAX_SCORING * self.seconds)
        left = self.seconds - min(CLOSING, 0.1 * self.seconds) - start - scoring
        return min(1, done + (1 - done) * spent / max(left, 1e-9))

    def expected(self, steps: int, progress: TrainState) -> float:
        """The share that will be over after `steps`, as far as that is known."""
        return min(1, steps / self.steps) if self.steps else progress.done
