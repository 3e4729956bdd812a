"""`train`: from a labelled set to a scored model folder."""

import json
import math
import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from agrizoo.engines.devices import choose_device, device_name
from agrizoo.files import FilePath, as_path
from agrizoo.inference.predictor import ModelLike, Predictor
from agrizoo.models.base import Network
from agrizoo.notes import log, quiet
from agrizoo.store.folder import CONFIG, checksum
from agrizoo.text import csv_text
from agrizoo.training import checkpoints, record
from agrizoo.training.batches import Batches
from agrizoo.training.charts import write_curves
from agrizoo.training.checkpoints import Checkpoint, Progress
from agrizoo.training.dataset import TrainingSet
from agrizoo.training.loop import Loop
from agrizoo.training.options import Options
from agrizoo.training.pacing import Pace
from agrizoo.training.recipe import Recipe, read_recipe
from agrizoo.training.scoring import score
from agrizoo.training.sets.dividing import Fold, divide
from agrizoo.training.sets.finding import find_set
from agrizoo.training.sets.labels import survey
from agrizoo.training.starting import find_start, fitted, task_of
from agrizoo.training.teaching import Teacher, open_teacher
from agrizoo.training.team import Team
from agrizoo.weights.creating import create_model
from agrizoo.weights.saving import save_model
from agrizoo.weights.tensors import round_for_storage, to_bytes
from agrizoo.writing import is_partial, require_new, require_writable, write_json, write_text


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
        self.team = Team(choose_device(options.device))
        require_room(out, options.resume)
        self.recipe, self.terms = read_recipe(options.recipe, task_of(name)), options.terms()
        torch.manual_seed(options.seed)
        with quiet(not self.team.leads):
            self.start = find_start(name, options.scratch or self.recipe.scratch, dict(options.arch_args))
            self.teacher = None if options.teacher is None else open_teacher(options.teacher)
            self.dataset = self._read(data, fold)
            log.info("%s", self.dataset)
        self.model = fitted(self.start, self.dataset, self.recipe)
        flags = options.as_flags() | {"folds": fold and fold.of}
        self.command = record.command(self.start.title, self.dataset.name, flags)
        self.checkpoint = Checkpoint(out, self._settings())

    def _read(self, data: Path, fold: Fold | None) -> TrainingSet:
        options, spec = self.options, self.start.model.spec
        found = find_set(data, spec.task, options.labels, options.class_field)
        division = divide(found, fold)
        # An untrained module was given its classes and bands for this run. Trained weights' may be for another job.
        made_for_it = self.start.title == "MODULE" and not spec.trained
        labels = survey(found, division.train + division.val, spec.classes if made_for_it else None)
        return TrainingSet(division, labels, options.reading(), spec, self.recipe, self.out)

    def _settings(self) -> dict[str, Any]:
        spec = self.model.spec
        return {
            "the network": [spec.architecture, spec.arch_args, spec.classes, spec.bands, self.start.title],
            "the data": self.dataset.digest,
            "the recipe": asdict(self.recipe),
            "the length": [self.options.epochs, self.options.minutes],
            "the seed": self.options.seed,
            "the teacher": self.teacher and self.teacher.spec.sha256,
            "the number of processes": self.team.size,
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
        self.team.mean(0)  # All have looked at the folder before any writes in it.
        require_writable(self.out)
        batches = Batches(self.dataset, self.model.spec, self.recipe, self.options.seed)
        loop = Loop(self.model, batches, self.team, self.start.warm, teacher)
        pace = self._pace(batches, state)
        with quiet(not self.team.leads):
            loop.run(pace, self.checkpoint, state)
        round_for_storage(self.model)
        if self.team.leads:
            how = f"{str(loop.precision).removeprefix('torch.')}{', compiled' * loop.compiles}"
            device = device_name(self.team.device) + f", {self.team.size} processes" * (self.team.size > 1)
            self._save(state, pace, {"device": device, "precision": how, "run": digest})
        self.team.mean(0)
        return self.model if self.team.leads else create_model(self.out)

    def _pace(self, batches: Batches, state: Progress) -> Pace:
        minutes, epochs = self.options.minutes, self.options.epochs or self.recipe.epochs
        steps = self.recipe.steps
        if epochs:
            steps = math.ceil(epochs * batches.steps_over(self.dataset.train) / self.team.size - 1e-9)
        began, scoring = self.began - state.seconds, batches.steps_over(self.dataset.val)
        return Pace(began, None, 60 * minutes, scoring) if minutes else Pace(began, max(1, steps), None, scoring)

    def _save(self, state: Progress, pace: Pace, machine: dict[str, str]) -> None:
        model, dataset, reading = self.model, self.dataset, self.options.reading()
        predictor = Predictor(model, self.team.device, "torch", bands=reading.bands, full_scale=reading.full_scale)
        scored: list[object] = []
        scores = score(predictor, dataset.val, dataset.labels, lambda example, *_: scored.append(example), pace.overdue)
        split = dataset.val_name
        if len(scored) < len(dataset.val):
            split += f", the first {len(scored)} of {len(dataset.val)}"
            log.info("Time ran out, so the scores are on %s. `agrizoo eval` scores all.", split)
        recipe: Recipe = replace(self.recipe, steps=state.steps, epochs=None)
        settings = json.loads(json.dumps(asdict(recipe)))
        forebears = {"Starting weights": self.start.model.spec.about}
        forebears |= {"Teacher": self.teacher.spec.about} if self.teacher else {}
        minutes = round(pace.elapsed() / 60, 1)
        model.spec = replace(
            model.spec,
            trained=True,
            about=record.describe(self.terms, forebears, f"{dataset.size} of {dataset.name}."),
            scores=record.as_scores(scores, dataset.name, split),
            training=record.lineage(self.start.model.spec)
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
