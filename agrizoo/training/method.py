"""Choosing how to train from how many labels there are, and splitting the dataset to suit that."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from agrizoo.datasets.centres import are_centres
from agrizoo.datasets.examples import EVERYTHING, Example, LabelledSet
from agrizoo.datasets.groups import Groups
from agrizoo.datasets.labels import Labels, scan_labels
from agrizoo.datasets.splits import Fold, TrainValSplit, in_blocks, split_train_val, training_examples
from agrizoo.errors import DatasetError, UsageError
from agrizoo.log import log
from agrizoo.models.classification.dinov2 import DinoV2
from agrizoo.models.segmentation.scoutnet import ScoutNet
from agrizoo.spec import NODATA
from agrizoo.training import undrawn
from agrizoo.training.initialise import InitialModel
from agrizoo.training.options import Options
from agrizoo.training.recipe import FEW_LABELS, StatedRecipe, read_stated_recipe
from agrizoo.training.survey import Survey, find_unlabelled

FEW_IMAGES, FEW_PIXELS = 10, 12_000_000
"""Up to this many fully labelled images or blocks, with up to this many pixels in all, are few labels."""
MANY_SPARSE_IMAGES = 100
"""With marks in more images or blocks than this, including the background, a network needs no teacher."""
MIN_IMAGES_TO_SCORE = 7
"""Of fewer photos, one alone would be held out. Its score would say little, and the model needs them all."""
FEW_PHOTOS_TO_CLASSIFY = 500
MANY_PHOTOS, SMALL_SIDE = 1000, 168
"""Of more photos than this, DINOv2 sees each at a smaller size, which takes about half the time."""
_STEP_OPTIONS = ("epochs", "lr", "batch_size", "keep_best", "degrade", "prune", "teacher")
"""The options that only a run of gradient steps can follow."""


class Method(NamedTuple):
    stated: StatedRecipe
    split: TrainValSplit
    """With few labels, its `val` may be empty."""
    labels: Labels
    unlabelled: Sequence[Example] = ()
    """Images and blocks without labels, for the teacher to label and for the model to be unsure of."""


def choose_method(
    found: LabelledSet,
    data: Path,
    initial: InitialModel,
    stated: StatedRecipe,
    options: Options,
    fold: Fold | None,
    group: Groups | None,
) -> Method:
    """Read the labels, choose the recipe unless the user did, and split the dataset."""
    found = found._replace(splits={name: cache(listing) for name, listing in found.splits.items()})
    chooser = _Chooser(found, data, initial, stated, options, fold, group)
    if initial.model.spec.task == "segmentation":
        return chooser.for_segmentation()
    return chooser.for_whole_images()


@dataclass(frozen=True)
class _Chooser:
    found: LabelledSet
    data: Path
    initial: InitialModel
    stated: StatedRecipe
    options: Options
    fold: Fold | None
    group: Groups | None

    def for_whole_images(self) -> Method:
        """DINOv2 gets a new head on frozen features, however many images there are. Other networks take steps."""
        examples, model = training_examples(self.found), self.initial.model
        has_features = isinstance(model, DinoV2) and self.initial.pretrained
        step_option = next((name for name in _STEP_OPTIONS if getattr(self.options, name)), None)
        stated = self.stated
        if self.options.recipe is None and has_features and not step_option:
            stated = self._few_labels_recipe()
        if not stated.recipe.few_labels or model.spec.task == "superres":
            is_open_to_advice = self.options.recipe is None and model.spec.task == "classification"
            if is_open_to_advice and not has_features and len(examples) <= FEW_PHOTOS_TO_CLASSIFY:
                log.info("With %d images, `agrizoo train dinov2` is usually more accurate.", len(examples))
            return Method(stated, split := self._split(), self._scan(split.train + split.val))
        if not has_features:
            raise UsageError(f"To classify, the recipe {FEW_LABELS} needs pretrained DINOv2. Train dinov2.")
        if step_option:
            flag = step_option.replace("_", "-")
            raise UsageError(f"The recipe {FEW_LABELS} fits a classifier's head in one step. Leave out --{flag}.")
        self._announce(f"{len(examples)} labelled images", "a new head on frozen features")
        if len(examples) > MANY_PHOTOS and "crop" not in stated.keys:
            log.info("To save time, the model sees each image at %d px. A recipe's crop changes that.", SMALL_SIDE)
            stated = stated.overridden({"crop": SMALL_SIDE})
        split = self._split() if self._has_split else TrainValSplit(self.found.name, examples, [], "")
        return Method(stated, split, self._scan(split.train + split.val), self._unlabelled(split, []))

    def for_segmentation(self) -> Method:
        blocks = in_blocks(training_examples(self.found))
        val = in_blocks(self.found.splits["val"]()) if "val" in self.found.splits and not self.fold else []
        labels = self._scan(blocks + val)
        if are_centres(labels.classes) and self.options.recipe is None:  # A teacher knows plants, not their centres.
            return Method(self.stated, self._split(), labels)
        if self.options.count and not are_centres(labels.classes):
            raise DatasetError(f"{self.found.name}: --count needs a box, a point or an outline for each plant.")
        survey = Survey(blocks, labels, self.options)
        if labels.background_is_assumed and survey.samples:
            labels = undrawn.settle_polygons(self.found.name, labels, survey.samples, survey.vegetation)
        is_sparse = labels.default_class == NODATA or bool(labels.masks and undrawn.is_mostly_unknown(survey.samples))
        if is_sparse:
            return self._for_sparse_labels(blocks, labels, survey)
        labelled = survey.marked(FEW_IMAGES + 1) if labels.masks else blocks
        is_few = len(labelled) <= FEW_IMAGES and sum(each.image.count_valid() for each in survey.samples) <= FEW_PIXELS
        is_free = self.options.recipe is None and not self.options.epochs and not self.options.teacher
        stated = self.stated
        if is_few and is_free and isinstance(self.initial.model, ScoutNet) and self._can_use_few_labels:
            stated = self._few_labels_recipe()
        if not stated.recipe.few_labels:
            if self.options.recipe is None:
                log.info("Training with the recipe ours, on the labels alone.")
            return Method(stated, self._split(), labels)
        unmarked = [block for block in blocks if labels.masks and not survey.classes_in(block)]
        count = len(blocks) - len(unmarked)
        self._announce(f"{count} labelled {_unit(blocks)}", "short fine-tuning, with a teacher for any other images")
        return self._few_labels(
            stated, labels, blocks, unmarked, bool(blocks[0].window) or count >= MIN_IMAGES_TO_SCORE
        )

    def _for_sparse_labels(self, blocks: list[Example], labels: Labels, survey: Survey) -> Method:
        name, stated = self.found.name, self.stated
        if not (marked := survey.marked()):
            raise DatasetError(f"{name}: no pixel of the training split has a label.")
        classes = set().union(*map(survey.classes_in, marked))
        if self.options.undrawn is None:
            undrawn.require_two_kinds(name, labels, classes)
        with_ground = undrawn.with_ground(labels, survey.samples, survey.vegetation) if labels.masks else labels
        needs_teacher, labels = with_ground is not labels or labels.background not in classes, with_ground
        is_few = len(marked) <= MANY_SPARSE_IMAGES and self._can_use_few_labels and not self.options.teacher
        if self.options.recipe is None and (is_few or needs_teacher):
            stated = self._few_labels_recipe()
        if needs_teacher and not stated.recipe.few_labels:  # Without a teacher, the model would never see soil.
            background = labels.classes[labels.background]
            if "few_labels" in stated.keys:
                raise DatasetError(
                    f"{name}: nothing is marked as {background}, and the recipe has no teacher to find it. Mark some."
                )
            log.info("Nothing is marked as %s, so a teacher is added to the recipe.", background)
            stated = stated._replace(recipe=replace(stated.recipe, few_labels=True))
        if not stated.recipe.few_labels:
            log.info("Training on the marked pixels alone.")
            return Method(stated, self._split(), labels)
        self._announce(
            f"Marks in {len(marked)} {_unit(blocks)}", "a teacher labels the rest, and the model learns from it"
        )
        unmarked = [block for block in blocks if not survey.classes_in(block)]
        return self._few_labels(stated, labels, blocks, unmarked, holds_out=False)

    def _few_labels(
        self, stated: StatedRecipe, labels: Labels, blocks: list[Example], unmarked: list[Example], holds_out: bool
    ) -> Method:
        """Split a segmentation dataset for the recipe `few_labels`. `unmarked` are the blocks without any label."""
        if stated.recipe.whole or self.initial.model.spec.whole:
            raise UsageError(f"The recipe {FEW_LABELS} is for fields, and not for a model that resizes whole leaves.")
        left_out = set(unmarked)
        labelled = [block for block in blocks if block not in left_out]
        if not (holds_out or self._has_split):
            split = TrainValSplit(self.found.name, labelled, [], "")
        elif unmarked:
            splits = {name: listing for name, listing in self.found.splits.items() if name != EVERYTHING}
            split = split_train_val(
                self.found._replace(splits=splits | {"train": lambda: labelled}), self.fold, self.group
            )
        else:
            split = self._split()
        if stated.recipe.keep_best and not split.val:
            raise UsageError("There are too few labels to hold any images out, so --keep-best needs a val split.")
        return Method(stated, split, labels, self._unlabelled(split, unmarked))

    @property
    def _can_use_few_labels(self) -> bool:
        return self.initial.pretrained and not self.initial.model.spec.whole

    @property
    def _has_split(self) -> bool:
        """Whether the dataset or the user says what to score on."""
        return "val" in self.found.splits or bool(self.fold or self.group)

    def _few_labels_recipe(self) -> StatedRecipe:
        return read_stated_recipe(FEW_LABELS, self.initial.model.spec.task).overridden(self.options.recipe_settings())

    def _announce(self, labels: str, method: str) -> None:
        other = " To fine-tune in the ordinary way, pass --recipe ours." if self.options.recipe is None else ""
        log.info("%s, with the recipe %s: %s.%s", labels, FEW_LABELS, method, other)

    def _split(self) -> TrainValSplit:
        return split_train_val(self.found, self.fold, self.group)

    def _scan(self, examples: list[Example]) -> Labels:
        # An untrained module was given its classes for this run. Those of trained weights may be for another job.
        spec = self.initial.model.spec
        model_classes = spec.classes if self.initial.from_module and not spec.trained else None
        return scan_labels(self.found, examples, model_classes, self.options.undrawn)

    def _unlabelled(self, split: TrainValSplit, unmarked: list[Example]) -> list[Example]:
        return find_unlabelled(self.found, self.data, split, unmarked)


def _unit(examples: list[Example]) -> str:
    return "blocks of a raster" if examples[0].window else "images"
