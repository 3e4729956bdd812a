"""The first stage of a training run: read and check everything, and build the network. It writes no results."""

import json
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from agrizoo.datasets.discover import find_set
from agrizoo.datasets.examples import Example, LabelledSet
from agrizoo.datasets.groups import Groups, read_groups
from agrizoo.datasets.split_files import split_text, with_split_file
from agrizoo.datasets.splits import Fold, TrainValSplit
from agrizoo.engines.base import choose_device
from agrizoo.errors import UsageError
from agrizoo.log import log, quiet
from agrizoo.models.base import Network
from agrizoo.spec import About
from agrizoo.store.folder import CONFIG, checksum
from agrizoo.store.names import ModelLike
from agrizoo.training import checkpoints
from agrizoo.training.data import TrainingSet
from agrizoo.training.hardware import Distributed
from agrizoo.training.initialise import (
    InitialModel,
    adapt_to_dataset,
    display_name,
    find_initial_model,
    freeze_backbone,
    names_weights,
    task_of,
)
from agrizoo.training.method import choose_method
from agrizoo.training.options import Options
from agrizoo.training.recipe import Recipe, read_stated_recipe
from agrizoo.training.settings import settle_recipe
from agrizoo.training.validation import Validation, plan_validation, require_unseen_folds
from agrizoo.weights.create import load_network
from agrizoo.writing import require_new


@dataclass(frozen=True, kw_only=True)
class Run:
    """Everything that fitting and saving need."""

    start_time: float
    """The value of `time.monotonic()` when this process started the run."""
    out: Path
    options: Options
    fold: Fold | None
    recipe: Recipe
    about: About
    distributed: Distributed
    initial: InitialModel
    teacher: Network | None
    dataset: TrainingSet
    unlabelled: Sequence[Example]
    """With few labels, a sample of the user's images and blocks that have none."""
    split: str
    """The text of the split file, which says which images the run was trained and scored on."""
    validation: Validation
    model: Network
    """The network to train in place: a copy of `initial.model` with the classes and bands of the dataset."""

    @property
    def settings(self) -> dict[str, Any]:
        """What must be the same for a run to resume. The keys are saved in checkpoints and shown in errors."""
        spec = self.model.spec
        return {
            "the network": [spec.architecture, spec.arch_args, spec.classes, spec.bands, self.initial.name],
            "the data": self.dataset.digest,
            "the recipe": asdict(self.recipe),
            "the length": [self.options.epochs, self.options.minutes],
            "--freeze": self.options.freeze or None,
            "--prune": self.options.prune,
            "the seed": self.options.seed,
            "the teacher": None if self.teacher is None else self.teacher.spec.sha256,
            "the number of processes": self.distributed.size,
        }

    @property
    def digest(self) -> str:
        """A short hash of `settings`, which identifies the run in the saved spec."""
        return checksum(json.dumps(self.settings).encode())[:16]

    @property
    def checkpoint(self) -> checkpoints.Checkpoint:
        return checkpoints.Checkpoint(self.out, self.settings)


def prepare_run(name: ModelLike, data: Path, out: Path, options: Options, fold: Fold | None = None) -> Run:
    """Load the starting weights and the dataset, so that any mistake in them is found before the first step."""
    start_time = time.monotonic()
    distributed = Distributed(choose_device(options.device))
    _require_free_folder(out, options.resume)
    stated = read_stated_recipe(options.recipe, task_of(name)).overridden(options.recipe_settings())
    about = options.read_about()
    scratch = options.scratch or (stated.recipe.scratch and ("scratch" in stated.keys or not names_weights(name)))
    torch.manual_seed(options.seed)
    with quiet(not distributed.is_main):
        initial = find_initial_model(name, scratch, dict(options.arch_args))
        if options.freeze and not initial.pretrained:
            raise UsageError("--freeze would keep random weights. Start from trained weights, or leave it out.")
        teacher = None if options.teacher is None else load_network(options.teacher)
        spec = initial.model.spec
        found = with_split_file(
            find_set(data, spec.task, options.labels, options.class_field, options.count), data, options.split_file
        )
        group = read_groups(options.group, data) if options.group else None
        stated, train_val, labels, unlabelled = choose_method(found, data, initial, stated, options, fold, group)
        recipe = settle_recipe(stated, initial, options, len(labels.classes))
        dataset = TrainingSet(train_val, labels, options.read_options(), spec, recipe, out, options.nodata)
        log.info("%s", dataset)
        model = _model_to_train(initial, dataset, recipe, options)
    parents = {initial.name: spec}
    if teacher is not None and options.teacher is not None:
        parents[f"The teacher {display_name(options.teacher)}"] = teacher.spec
    if fold:
        require_unseen_folds(dataset, parents)
    validation = plan_validation(dataset, parents, recipe.few_labels)
    for warning in validation.warnings if distributed.is_main else ():
        log.warning("Warning: %s", warning)
    return Run(
        start_time=start_time,
        out=out,
        options=options,
        fold=fold,
        recipe=recipe,
        about=about,
        distributed=distributed,
        initial=initial,
        teacher=teacher,
        dataset=dataset,
        unlabelled=unlabelled,
        split=_split_text(found, train_val, data, options, group),
        validation=validation,
        model=model,
    )


def _model_to_train(initial: InitialModel, dataset: TrainingSet, recipe: Recipe, options: Options) -> Network:
    model = adapt_to_dataset(initial, dataset, recipe)
    if options.freeze:
        freeze_backbone(model, initial.model.spec.bands)
    if options.prune:
        from agrizoo.training.pruning import prune

        prune(model, options.prune)
    return model


def _split_text(
    found: LabelledSet, train_val: TrainValSplit, data: Path, options: Options, group: Groups | None
) -> str:
    """Return the run's split file. If the run was given one with a test part, that part is kept."""
    parts = {"train": train_val.train, "val": train_val.val}
    if options.split_file and "test" in found.splits:
        parts["test"] = found.splits["test"]()
    return split_text(parts, data, group and group(example for part in parts.values() for example in part))


def _require_free_folder(out: Path, resume: bool) -> None:
    """Raise an OutputError unless `out` is new or empty, or holds a run that is being resumed."""
    unfinished = (out / checkpoints.FILE).is_file()
    if not (resume and (unfinished or (out / CONFIG).is_file())):
        hint = " It holds an unfinished run: add --resume to continue it." if unfinished else ""
        require_new(out, folder=True, hint=hint)
