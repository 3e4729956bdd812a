"""Choosing the examples that a run is scored on, so that its score is not flattered."""

import random
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from agrizoo.datasets.examples import Example
from agrizoo.errors import UsageError
from agrizoo.evaluation.cautions import listed
from agrizoo.evaluation.seen import join_records, may_have_seen
from agrizoo.spec import ModelSpec
from agrizoo.training.data import TrainingSet


class Validation(NamedTuple):
    examples: list[Example]
    """They are in an order in which any first part is a fair sample."""
    name: str
    seen: str
    """The record of every image that the trained model will have learned from."""
    warnings: list[str]
    train_was_seen: bool
    """Whether the starting weights or the teacher learned from the training images, and so from any part of them."""


def require_unseen_folds(dataset: TrainingSet, parents: dict[str, ModelSpec]) -> None:
    """Raise a UsageError if a model that the run starts from, or learns from, was trained on the folds."""
    examples = dataset.train + dataset.val
    for name, spec in parents.items():
        if may_have_seen(spec, dataset.name) or _has_seen(spec, dataset, examples):
            raise UsageError(
                f"{name} was trained on images of {dataset.name}, so its scores on the folds would be too high. "
                "Use weights that have not seen them, or start from random weights with --scratch and no --teacher."
            )


def plan_validation(dataset: TrainingSet, parents: dict[str, ModelSpec], few_labels: bool) -> Validation:
    """Leave out of `val` what is also in `train`, and what the models in `parents` were trained on."""
    seen = join_records(dataset.fingerprints.record(dataset.train), *(spec.seen for spec in parents.values()))
    examples, name, warnings = dataset.fingerprints.unseen(dataset.val, seen), dataset.val_name, []
    learned = "in the train split too, or in the training data of the starting weights or the teacher"
    if dataset.val and not examples:
        examples, name = dataset.val, f"{name}, seen in training"
        warnings.append(f"The scores are too high: all the scored images are {learned}. Add new images to score on.")
    elif repeats := len(set(dataset.val) - set(examples)):
        warnings.append(f"The scores leave out {repeats} of the {len(dataset.val)} to score, which are {learned}.")
    warnings += [
        f"{parent} was trained on a dataset called {dataset.name}. If it had these images, the scores are too high."
        for parent, spec in parents.items()
        if may_have_seen(spec, dataset.name)
    ]
    supplied = dataset.classes[dataset.labels.background] if few_labels else None  # The teacher finds the soil.
    if absent := [name for name in dataset.absent_from_train() if name != supplied]:
        warnings.append(f"The training images have no {listed(absent)}, so the model cannot learn it. Label some.")
    train_was_seen = any(_has_seen(spec, dataset, dataset.train) for spec in parents.values())
    return Validation(fair_order(examples), name, seen, warnings, train_was_seen)


def _has_seen(spec: ModelSpec, dataset: TrainingSet, examples: list[Example]) -> bool:
    return dataset.fingerprints.unseen(examples, spec.seen) != examples


def fair_order(examples: Sequence[Example]) -> list[Example]:
    """Shuffle examples. A classifier's start with one of each class, and then keep the classes in proportion."""
    classes = defaultdict(list)
    for example in random.Random(0).sample(examples, len(examples)):
        classes[example.label if isinstance(example.label, str) else None].append(example)
    position = {each: index / len(members) for members in classes.values() for index, each in enumerate(members)}
    return sorted(position, key=position.__getitem__)
