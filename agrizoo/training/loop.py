"""The optimisation loop, which is the same for every task."""

import copy
import math
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing
from statistics import fmean

import torch
from torch import Tensor, nn

from agrizoo.datasets.examples import Example
from agrizoo.engines.torch_engine import cudnn_settings
from agrizoo.errors import TrainingError
from agrizoo.log import log, progress
from agrizoo.models.base import BATCH_NORMS, DROPOUTS, Network
from agrizoo.text import format_number
from agrizoo.training import hardware
from agrizoo.training.batches import Batches, TrainingBatch
from agrizoo.training.budget import TrainingBudget
from agrizoo.training.checkpoints import Checkpoint, TrainState
from agrizoo.training.hardware import Distributed
from agrizoo.training.losses import Objective
from agrizoo.training.monitor import Monitor, best_point
from agrizoo.training.optim import create_optimisers, rate_fraction

CHECKPOINT_SECONDS = 30.0
MAX_CURVE_POINTS = 20
MIN_STEPS_PER_POINT = 25
AVERAGING_START = 0.95
"""After this fraction of a run the weights hardly move, and BatchNorm statistics are averaged over all the remaining
steps, so that they do not depend on the last few batches.
"""


class Loop:
    """Trains `model` in place."""

    def __init__(
        self,
        model: Network,
        batches: Batches,
        distributed: Distributed,
        pretrained: bool,
        teacher: nn.Module | None = None,
    ) -> None:
        self.model, self.batches, self.distributed = model, batches, distributed
        self.recipe, self.device = batches.recipe, distributed.device
        self.precision = hardware.choose_precision(self.recipe, self.device)
        layout = hardware.choose_layout(model, self.device)
        self.objective = Objective(model, self.recipe, self.precision, layout)
        self.objective.to(self.device, torch.float32, memory_format=layout)  # type: ignore[call-overload]
        self.teacher = teacher and teacher.to(self.device)
        self.optimisers = create_optimisers(model, self.recipe, self.precision, pretrained)
        self.scaler = torch.amp.GradScaler(enabled=self.precision == torch.float16)
        self.compiles = False
        self._best = copy.deepcopy(model).cpu() if self.recipe.keep_best else None
        """The network as it was at the best point of the curve."""
        self._checkpointed = model if self._best is None else nn.ModuleDict({"last": model, "best": self._best})
        self._frozen_norms = _frozen_norms(model)
        self._batch_norm_statistics = [
            buffer
            for layer in model.modules()
            if isinstance(layer, nn.BatchNorm2d) and layer not in self._frozen_norms
            for buffer in (layer.running_mean, layer.running_var)
            if buffer is not None
        ]

    def run(self, budget: TrainingBudget, checkpoint: Checkpoint, state: TrainState, val: Sequence[Example]) -> None:
        """Train from `state` to the end of the budget, and leave the model on the CPU in eval mode."""
        if state.steps:
            checkpoint.load(self._checkpointed, self.optimisers)
            log.info("Resuming after step %d.", state.steps)
        # A step takes about one microsecond per input pixel.
        seconds = budget.seconds or (budget.steps or 0) * self.recipe.batch_size * self.batches.side**2 / 1e6
        self.compiles = hardware.should_compile(self.model, self.recipe, self.device, seconds * (1 - state.done))
        if self.compiles:
            log.info("Compiling the network, which takes a minute or two the first time.")
        self.train_mode()
        with self.adapted_layers(), hardware.reusing_memory(), cudnn_settings():
            parallel = self.distributed.wrap(self.objective)
            objective = hardware.compile_with_fallback(parallel) if self.compiles else parallel
            monitor = Monitor(self.objective, self.batches, val, self.device)
            self._run_steps(objective, monitor, budget, checkpoint, state)
        if self._best is not None:
            self.model.load_state_dict(self._best.state_dict())
        self.model.zero_grad()
        self.model.to("cpu", memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]

    def _run_steps(
        self,
        objective: Callable[..., Tensor],
        monitor: Monitor,
        budget: TrainingBudget,
        checkpoint: Checkpoint,
        state: TrainState,
    ) -> None:
        distributed = self.distributed
        steps_per_epoch = self.batches.steps_per_epoch / distributed.size
        first = state.steps * distributed.size + distributed.rank
        stream = self.batches.stream(
            first, distributed.size, lambda number: budget.expected(number // distributed.size, state)
        )
        losses: list[float] = []
        sums, averaged_steps, last_saved = (
            [torch.zeros_like(buffer) for buffer in self._batch_norm_statistics],
            0,
            time.monotonic(),
        )
        with closing(stream), progress("Training", 1) as show:
            while state.done < 1:
                rate = rate_fraction(self.recipe, state.done, state.steps / steps_per_epoch)
                batch_number = state.steps * distributed.size + distributed.rank
                torch.manual_seed(self.batches.seed << 32 | batch_number)  # A resumed run gets the same dropout.
                loss = self.step(objective, next(stream), rate)
                state.steps += 1
                loss, done = distributed.mean(loss, budget.done(state))
                if not math.isfinite(loss):
                    raise TrainingError(
                        f"The loss is not finite at step {state.steps}, so these weights are not saved. "
                        "Lower the learning rate in a recipe."
                    )
                state.done, state.seconds = done, budget.elapsed()
                losses.append(loss)
                if self.recipe.average_norms and done > AVERAGING_START:
                    averaged_steps += 1
                    for total, buffer in zip(sums, self._batch_norm_statistics, strict=True):
                        total += buffer
                        if done == 1:
                            buffer.copy_(total / averaged_steps)
                last = state.curve[-1]["done"] if state.curve else 0
                is_due = len(losses) >= MIN_STEPS_PER_POINT and done - last >= 1 / MAX_CURVE_POINTS
                if self.recipe.each_epoch:
                    is_due = state.steps // steps_per_epoch > (state.steps - 1) // steps_per_epoch
                if done == 1 or is_due:
                    self._add_curve_point(state, rate, fmean(losses), monitor)
                    losses.clear()
                # A checkpoint does not hold the running sums, so none is written during averaging.
                if distributed.is_main and (
                    done == 1 or (time.monotonic() - last_saved >= CHECKPOINT_SECONDS and not averaged_steps)
                ):
                    checkpoint.save(self._checkpointed, self.optimisers, state)
                    last_saved = time.monotonic()
                show(done)

    def step(self, objective: Callable[..., Tensor], batch: TrainingBatch, rate: float) -> float:
        """Take one step at `rate` times the peak learning rate. Return the loss, or NaN if a gradient is not finite."""
        values, target = (part.to(self.device, non_blocking=True) for part in batch)
        loss = objective(values, target, self.teacher(values) if self.teacher else None)
        self.model.zero_grad()
        self.scaler.scale(loss).backward()
        for optimiser in self.optimisers:
            self.scaler.unscale_(optimiser)
        limit = self.recipe.clip or math.inf
        finite = bool(nn.utils.clip_grad_norm_(self.model.parameters(), limit, foreach=True).isfinite())
        if finite:
            for optimiser in self.optimisers:
                for group in optimiser.param_groups:
                    group["lr"] = rate * group["peak"]
                optimiser.step()
        self.scaler.update()
        # In float16 an overflow is normal: the step is skipped, and the loss scale is lowered.
        return loss.item() if finite or self.scaler.is_enabled() else math.nan

    def adapted_layers(self) -> AbstractContextManager[None]:
        """Return a context in which the model's layers suit the device and the precision."""
        if self.device == "cpu" and self.precision == torch.float32 and not self.compiles:
            return hardware.faster_gradients(self.model)
        return hardware.sensitive_layers_in_float32(self.model, self.device)

    def train_mode(self) -> None:
        """Put the model in training mode. Frozen BatchNorm stays off, and so does dropout unless the recipe has it."""
        for layer in self.objective.modules():
            layer.training = self.recipe.dropout if isinstance(layer, DROPOUTS) else layer not in self._frozen_norms

    def _add_curve_point(self, state: TrainState, rate: float, loss: float, monitor: Monitor) -> None:
        self.objective.eval()
        measured = monitor.measure()
        self.train_mode()
        rate *= self.optimisers[0].param_groups[-1]["peak"]
        point = {"step": state.steps, "done": state.done, "minutes": state.seconds / 60, "learning_rate": rate}
        state.curve.append(point | {"loss": loss} | measured)
        if self._best is not None and best_point(state.curve, monitor.metric, self.recipe.best_by) is state.curve[-1]:
            self._best.load_state_dict(self.model.state_dict())
        report = f"loss {loss:.4g}"
        if monitor.val:
            score = format_number(measured[f"val_{monitor.metric}"])
            report += f", on val {format_number(measured['val_loss'], '.4g')}; {monitor.metric} on val {score}"
        log.info("Step %d, %.0f%% done: %s", state.steps, 100 * state.done, report)


def _frozen_norms(module: nn.Module) -> set[nn.Module]:
    """Return the BatchNorm layers in the parts of a module whose weights are all frozen."""
    weights = list(module.parameters())
    if weights and not any(weight.requires_grad for weight in weights):
        return {layer for layer in module.modules() if isinstance(layer, BATCH_NORMS)}
    return {layer for child in module.children() for layer in _frozen_norms(child)}
