"""The second stage of a training run: fit the weights of a prepared run."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from agrizoo.evaluation.metrics import Scores
from agrizoo.log import quiet
from agrizoo.spec import About
from agrizoo.training.batches import Batches
from agrizoo.training.budget import TrainingBudget
from agrizoo.training.checkpoints import TrainState
from agrizoo.training.loop import Loop
from agrizoo.training.losses import Teacher
from agrizoo.training.prepare import Run
from agrizoo.writing import require_writable


@dataclass(frozen=True)
class FitResult:
    """What the saved model records about the fit."""

    state: TrainState
    budget: TrainingBudget
    """Its clock keeps running, because the time limit includes scoring."""
    precision: str
    """How the steps were computed, such as `bfloat16, compiled`."""
    held_out: Scores | str = ""
    """For a run without `val`: its scores on labels that the fit held out itself, or else what a score would need."""
    teachers: Mapping[str, About] = field(default_factory=dict)
    """Other weights that the model learned from, by their role."""
    warnings: Sequence[str] = ()


type Fit = Callable[[Run], FitResult]
"""A function that trains `run.model` in place, and leaves it on the CPU in eval mode."""


def fit_by_gradient_descent(run: Run) -> FitResult:
    """Train on augmented batches, starting from the last checkpoint if there is one."""
    teacher = None if run.teacher is None else Teacher(run.teacher, run.model.spec)
    state = run.checkpoint.read_state()
    run.distributed.barrier()  # Every process must read the folder before any process writes to it.
    require_writable(run.out)
    batches = Batches(run.dataset, run.model.spec, run.recipe, run.options.seed)
    loop = Loop(run.model, batches, run.distributed, run.initial.pretrained, teacher)
    budget = _budget(run, batches, state)
    with quiet(not run.distributed.is_main):
        loop.run(budget, run.checkpoint, state, run.validation.examples)
    precision = str(loop.precision).removeprefix("torch.")
    return FitResult(state, budget, f"{precision}, compiled" if loop.compiles else precision)


def _budget(run: Run, batches: Batches, state: TrainState) -> TrainingBudget:
    """Return the length of the run, from the first that is given of minutes, epochs and steps."""
    start_time, scoring_steps = run.start_time - state.seconds, batches.steps_over(run.dataset.val)
    if run.options.minutes:
        return TrainingBudget(start_time, None, 60 * run.options.minutes, scoring_steps)
    steps = run.recipe.steps
    if epochs := run.options.epochs or run.recipe.epochs:
        steps = math.ceil(epochs * batches.steps_per_epoch / run.distributed.size - 1e-9)
    return TrainingBudget(start_time, max(1, steps), None, scoring_steps)
