"""`train`: from a labelled set to a scored model folder."""

import json
import math
import time
from collections import defaultdict
from dataclasses import asdict, replace
from itertools import product
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import torch

from agrizoo.datasets.discover import find_set
from agrizoo.datasets.labels import scan_labels
from agrizoo.datasets.splits import Fold, split_train_val
from agrizoo.engines.base import choose_device, device_name
from agrizoo.errors import UsageError
from agrizoo.evaluation.scoring import as_scores, score
from agrizoo.files import FilePath, as_path
from agrizoo.inference.predictor import Predictor
from agrizoo.log import log, quiet
from agrizoo.models.base import Network
from agrizoo.store.folder import CONFIG, checksum
from agrizoo.store.names import ModelLike
from agrizoo.text import csv_text
from agrizoo.training import checkpoints, provenance
from agrizoo.training.batches import Batches
from agrizoo.training.budget import TrainingBudget
from agrizoo.training.checkpoints import Checkpoint, TrainState
from agrizoo.training.data import TrainingSet
from agrizoo.training.hardware import Distributed
from agrizoo.training.initialise import find_initial_model, fitted, task_of
from agrizoo.training.loop import Loop
from agrizoo.training.losses import Teacher
from agrizoo.training.options import Options
from agrizoo.training.provenance import write_curves
from agrizoo.training.recipe import Recipe, read_recipe
from agrizoo.weights.create import create_model, load_network
from agrizoo.weights.save import round_for_storage, save_model, to_bytes
from agrizoo.writing import is_partial, require_new, require_writable, write_json, write_text

SUMMARY = "summary.json"
MAX_REPEATS = 100


def train(name: ModelLike, data: FilePath, out: FilePath, **options: Any) -> Network:
    """Train on a labelled set, score on its `val` split, save to `out`, and return the trained model.

    Args:
        name: the weights to start from. An architecture takes its default weights, if it has any. A module is copied.
        data: a labelled folder, or a raster with `labels`. Without `val`, a part is held out.
        out: a new or empty folder.
        **options: the fields of `agrizoo.training.options.Options`, such as `minutes`, `recipe` and `resume`.
    """
    return Run(name, as_path(data), as_path(out), Options(**options)).finish()


class Run:
    """One run, with everything read and checked that can be before the first step."""

    def __init__(self, name: ModelLike, data: Path, out: Path, options: Options, fold: Fold | None = None) -> None:
        self.began, self.out, self.options = time.monotonic(), out, options
        self.distributed = Distributed(choose_device(options.device))
        require_room(out, options.resume)
        self.recipe, self.terms = read_recipe(options.recipe, task_of(name)), options.terms()
        torch.manual_seed(options.seed)
        with quiet(not self.distributed.is_main):
            self.start = find_initial_model(name, options.scratch or self.recipe.scratch, dict(options.arch_args))
            self.teacher = None if options.teacher is None else load_network(options.teacher)
            self.dataset = self._read(data, fold)
            log.info("%s", self.dataset)
        self.model = fitted(self.start, self.dataset, self.recipe)
        flags = options.as_flags() | {"folds": fold and fold.of}
        self.command = provenance.command(self.start.title, self.dataset.name, flags)
        self.checkpoint = Checkpoint(out, self._settings())

    def _read(self, data: Path, fold: Fold | None) -> TrainingSet:
        options, spec = self.options, self.start.model.spec
        found = find_set(data, spec.task, options.labels, options.class_field)
        train_val = split_train_val(found, fold)
        # An untrained module was given its classes and bands for this run. Trained weights' may be for another job.
        made_for_it = self.start.title == "MODULE" and not spec.trained
        labels = scan_labels(found, train_val.train + train_val.val, spec.classes if made_for_it else None)
        return TrainingSet(train_val, labels, options.reading(), spec, self.recipe, self.out)

    def _settings(self) -> dict[str, Any]:
        spec = self.model.spec
        return {
            "the network": [spec.architecture, spec.arch_args, spec.classes, spec.bands, self.start.title],
            "the data": self.dataset.digest,
            "the recipe": asdict(self.recipe),
            "the length": [self.options.epochs, self.options.minutes],
            "the seed": self.options.seed,
            "the teacher": self.teacher and self.teacher.spec.sha256,
            "the number of processes": self.distributed.size,
        }

    def finish(self) -> Network:
        """Train from the last checkpoint, score and save. A run that had finished is loaded."""
        digest = checksum(json.dumps(self.checkpoint.settings).encode())[:16]
        if (self.out / CONFIG).exists() and not self.checkpoint.path.exists():
            model = create_model(self.out)
            checkpoints.require_same(
                self.out, {"its settings": (model.spec.training or {}).get("run")}, {"its settings": digest}
            )
            log.info("%s had finished.", self.out)
            return model
        teacher = self.teacher and Teacher(self.teacher, self.model.spec)
        state = self.checkpoint.progress()
        self.distributed.mean(0)  # All have looked at the folder before any writes in it.
        require_writable(self.out)
        batches = Batches(self.dataset, self.model.spec, self.recipe, self.options.seed)
        loop = Loop(self.model, batches, self.distributed, self.start.pretrained, teacher)
        budget = self._budget(batches, state)
        with quiet(not self.distributed.is_main):
            loop.run(budget, self.checkpoint, state)
        round_for_storage(self.model)
        if self.distributed.is_main:
            how = f"{str(loop.precision).removeprefix('torch.')}{', compiled' * loop.compiles}"
            device = device_name(self.distributed.device) + f", {self.distributed.size} processes" * (
                self.distributed.size > 1
            )
            self._save(state, budget, {"device": device, "precision": how, "run": digest})
        self.distributed.mean(0)
        return self.model if self.distributed.is_main else create_model(self.out)

    def _budget(self, batches: Batches, state: TrainState) -> TrainingBudget:
        minutes, epochs = self.options.minutes, self.options.epochs or self.recipe.epochs
        steps = self.recipe.steps
        if epochs:
            steps = math.ceil(epochs * batches.steps_over(self.dataset.train) / self.distributed.size - 1e-9)
        began, scoring = self.began - state.seconds, batches.steps_over(self.dataset.val)
        return (
            TrainingBudget(began, None, 60 * minutes, scoring)
            if minutes
            else TrainingBudget(began, max(1, steps), None, scoring)
        )

    def _save(self, state: TrainState, budget: TrainingBudget, machine: dict[str, str]) -> None:
        model, dataset, reading = self.model, self.dataset, self.options.reading()
        predictor = Predictor(
            model, self.distributed.device, "torch", bands=reading.bands, full_scale=reading.full_scale
        )
        scored: list[object] = []
        scores = score(
            predictor, dataset.val, dataset.labels, lambda example, *_: scored.append(example), budget.overdue
        )
        split = dataset.val_name
        if len(scored) < len(dataset.val):
            split += f", the first {len(scored)} of {len(dataset.val)}"
            log.info("Time ran out, so the scores are on %s. `agrizoo eval` scores all.", split)
        recipe: Recipe = replace(self.recipe, steps=state.steps, epochs=None)
        settings = json.loads(json.dumps(asdict(recipe)))
        parents = {"Starting weights": self.start.model.spec.about}
        parents |= {"Teacher": self.teacher.spec.about} if self.teacher else {}
        minutes = round(budget.elapsed() / 60, 1)
        model.spec = replace(
            model.spec,
            trained=True,
            about=provenance.describe(self.terms, parents, f"{dataset.size} of {dataset.name}."),
            scores=as_scores(scores, dataset.name, split),
            training=provenance.lineage(self.start.model.spec)
            | {"command": self.command, "recipe": settings, "minutes": minutes}
            | machine,
            sha256=checksum(to_bytes(model)),
        )
        write_text(self.out / "curves.csv", csv_text(state.curve))
        write_curves(self.out / "curves.png", state.curve)
        write_json(self.out / "recipe.json", settings)
        write_json(self.out / "scores.json", scores | {"split": split, "images": len(scored)})
        save_model(model, self.out)
        for path in [*filter(is_partial, self.out.iterdir()), self.checkpoint.path]:
            path.unlink()


def require_room(out: Path, resume: bool) -> None:
    """`out` must be new or empty, or hold a run that is being resumed."""
    unfinished = (out / checkpoints.FILE).is_file()
    if not (resume and (unfinished or (out / CONFIG).is_file())):
        require_new(out, folder=True, hint=" It holds an unfinished run: add --resume to go on." * unfinished)


def cross_validate(
    name: ModelLike, data: FilePath, out: FilePath, *, folds: int | None = None, seeds: int = 1, **options: Any
) -> dict[str, Any]:
    """Train once for each fold and seed, each into its own model folder in `out`.

    Args:
        name, data, out: as for `train`.
        folds: divide `train` into this many parts, and score on each in turn. `val` is then not used.
        seeds: repeat with this many seeds, counting up from `seed`.
        **options: as for `train`. The length is that of each run.

    Returns:
        The names of the `runs`, and `scores`: each metric's `values`, their `mean` and their sample `deviation`.
    """
    if not (folds is None or 2 <= folds <= MAX_REPEATS) or not 1 <= seeds <= MAX_REPEATS:
        raise UsageError(f"--folds must be from 2 to {MAX_REPEATS}, and --seeds from 1 to {MAX_REPEATS}.")
    folder, common = as_path(out), Options(**options)
    parts = [Fold(number, folds) for number in range(1, folds + 1)] if folds else [None]
    runs = {
        f"fold{fold.number}-seed{seed}" if fold else f"seed{seed}": (fold, seed)
        for seed, fold in product(range(common.seed, common.seed + seeds), parts)
    }
    ours = {*runs, SUMMARY} if common.resume else set()
    require_new(folder, folder=True, but_for=ours, hint=" To go on with these runs, add --resume.")
    values = defaultdict(list)
    for number, (title, (fold, seed)) in enumerate(runs.items(), 1):
        log.info("Run %d of %d: %s", number, len(runs), title)
        run = Run(name, as_path(data), folder / title, replace(common, seed=seed), fold)
        for result in run.finish().spec.scores:
            values[result.metric, result.class_name].append(result.value)
    summary = {
        "runs": list(runs),
        "scores": [
            {"metric": metric, "class_name": class_name, "values": found, "mean": fmean(found)}
            | {"deviation": stdev(found) if len(found) > 1 else None}
            for (metric, class_name), found in values.items()
        ],
    }
    if run.distributed.is_main:
        write_json(folder / SUMMARY, summary)
    return summary
