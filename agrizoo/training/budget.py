"""The length of a run, in steps or in seconds, and how much of it is complete."""

import time
from dataclasses import dataclass

from agrizoo.training.checkpoints import TrainState

OVERHEAD_SECONDS = 12.0
"""The time reserved for work that is not timed: starting Python, saving the model and plotting."""
MAX_SCORING_FRACTION = 0.2
"""The largest fraction of a timed run that is reserved for scoring."""


@dataclass
class TrainingBudget:
    start_time: float
    """When the run started. For a resumed run, it is moved back by the time already spent."""
    steps: int | None
    seconds: float | None
    scoring_steps: float
    """The expected time of scoring, as a number of training steps."""
    _after_first_step: tuple[float, int, float] | None = None
    """The elapsed seconds, the steps and the fraction done, after this process's first step."""

    def elapsed(self) -> float:
        return time.monotonic() - self.start_time

    def has_used(self, fraction: float) -> bool:
        """Return whether a timed run has used this fraction of its time."""
        return self.seconds is not None and self.elapsed() > fraction * self.seconds

    def overdue(self) -> bool:
        """Return whether a timed run is so far past its limit that scoring should stop."""
        return self.seconds is not None and self.elapsed() > 1.05 * self.seconds + 10

    def done(self, state: TrainState) -> float:
        """Return the fraction of the run that is complete after `state.steps` steps.

        A timed run measures its speed from the end of the first step, because that step may include compilation.
        """
        if self.seconds is None:
            return self.expected(state.steps, state)
        if self._after_first_step is None:
            self._after_first_step = self.elapsed(), state.steps, state.done
            return state.done
        start, steps, done = self._after_first_step
        spent = self.elapsed() - start
        scoring = min(self.scoring_steps * spent / (state.steps - steps), MAX_SCORING_FRACTION * self.seconds)
        available = self.seconds - min(OVERHEAD_SECONDS, 0.1 * self.seconds) - start - scoring
        return min(1, done + (1 - done) * spent / max(available, 1e-9))

    def expected(self, steps: int, state: TrainState) -> float:
        """Return the fraction that will be complete after `steps`. For a timed run, return the current one."""
        return min(1, steps / self.steps) if self.steps else state.done
