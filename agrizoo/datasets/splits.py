"""Splitting a dataset into training and validation examples."""

import math
import random
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from agrizoo.datasets.examples import EVERYTHING, Example, LabelledSet
from agrizoo.datasets.groups import Groups, some_of
from agrizoo.datasets.mask_reader import labelled_window
from agrizoo.datasets.shapes import Annotations
from agrizoo.errors import DatasetError
from agrizoo.imagery.raster_files import find_raster
from agrizoo.imagery.windows import Window, equal_blocks, full_window, overlaps

HELD_OUT_FRACTION = 0.15
BLOCK = 1024
"""The longest side of a block of a raster, in pixels."""
MIN_BLOCKS = 16
FEW_RASTERS = 4
_ROBOFLOW_COPY = re.compile(r"\.rf\.[0-9a-zA-Z]{20,}$")


class TrainValSplit(NamedTuple):
    name: str
    train: list[Example]
    val: list[Example]
    val_name: str


class Fold(NamedTuple):
    number: int
    """It counts from 1."""
    total: int


def training_examples(found: LabelledSet) -> list[Example]:
    """Return the examples of `train`, or all of them if the dataset has no splits."""
    if not (listing := found.splits.get("train") or found.splits.get(EVERYTHING)):
        raise DatasetError(f"{found.name} has no train folder, only {', '.join(found.splits)}.")
    return listing()


def split_train_val(found: LabelledSet, fold: Fold | None = None, group: Groups | None = None) -> TrainValSplit:
    """Return the dataset's own `train` and `val`. Without `val`, or for a fold, hold out a part of `train`.

    With `group`, all the images of a group are on the same side.
    """
    examples = training_examples(found)
    if "val" in found.splits and not fold:
        val = found.splits["val"]()
        _require_apart(found.name, examples, val, group)
        return TrainValSplit(found.name, in_blocks(examples), in_blocks(val), "val")
    # If there are enough rasters, whole ones are held out, because neighbouring blocks are very similar.
    few = not group and len(examples) <= max(FEW_RASTERS, fold.total - 1 if fold else 0)
    groups = stratified_groups(
        in_blocks(examples, min_blocks=MIN_BLOCKS) if few else examples, group and group(examples)
    )
    held_out = _held_out_fold(groups, fold) if fold else _held_out_fraction(groups)
    train = [example for part in groups for each in part for example in each if example not in held_out]
    if not train or not held_out:
        units = "groups" if group else "images"
        need = f"{fold.total} folds need as many {units}" if fold else "one must be held out for scoring"
        raise DatasetError(f"{found.name} has too few {units}: {need}. Add more.")
    name = f"fold {fold.number} of {fold.total}" if fold else "held out"
    return TrainValSplit(found.name, in_blocks(train), in_blocks(list(held_out)), f"{name} by group" if group else name)


def _require_apart(name: str, train: list[Example], val: list[Example], group: Groups | None) -> None:
    """Raise a DatasetError if an image, a part of a raster or a group is in both splits."""
    trained: dict[Path, list[Window | None]] = defaultdict(list)
    for example in train:
        trained[example.image.resolve()].append(example.window)
    if shared := {
        each.image.resolve()
        for each in val
        if any(
            not (window and each.window) or overlaps(window, each.window) for window in trained[each.image.resolve()]
        )
    }:
        raise DatasetError(f"{min(shared)} is in both train and val ({len(shared)} such images). Keep them apart.")
    if group and (mixed := set(group(train).values()) & set(group(val).values())):
        raise DatasetError(
            f"{name} has images of {some_of(sorted(mixed))} in both train and val, so its split leaks. "
            "To split by group, add --folds, or pass the train folder as the dataset."
        )


def in_blocks(examples: list[Example], side: float = BLOCK, min_blocks: int = 1) -> list[Example]:
    """Cut each large georeferenced raster into blocks: at least `min_blocks`, unless that would make them tiny."""
    blocks = []
    for example in examples:
        whole = as_one_block(example)
        if example.window or not whole.window:
            blocks.append(example)
            continue
        longest = min(side, max(32, math.sqrt(math.prod(span.stop - span.start for span in whole.window) / min_blocks)))
        blocks += [replace(whole, window=window) for window in equal_blocks(whole.window, longest)]
    return blocks


def as_one_block(example: Example) -> Example:
    """Return the labelled part of a georeferenced raster as one block. Any other example is returned as it is."""
    raster = None if example.window or isinstance(example.label, str) else find_raster(example.image)
    if raster is None:
        return example
    extent = example.label.extent if isinstance(example.label, Annotations) else None
    if isinstance(example.label, Path):
        extent = labelled_window(raster, example.label)
    return replace(example, window=extent or full_window(raster.grid.shape), raster=raster.for_any_order())


def stratified_groups(
    examples: list[Example], groups: Mapping[Example, str] | None = None
) -> list[list[list[Example]]]:
    """Return the examples as strata of shuffled groups. The order does not depend on the run's seed.

    A group must stay in one split. Without `groups`, it holds the copies of one image. The strata are the classes of a
    classification dataset, or the blocks with and without a polygon. If a group spans strata, there is only one.
    """
    members: dict[object, list[Example]] = defaultdict(list)
    for example in examples:
        source = example if example.window else (example.image.parent, _ROBOFLOW_COPY.sub("", example.image.stem))
        members[groups[example] if groups else source].append(example)
    is_mixed = bool(groups) and any(len(set(map(_stratum, group))) > 1 for group in members.values())
    strata: dict[object, list[list[Example]]] = defaultdict(list)
    for group in members.values():
        strata[None if is_mixed else _stratum(group[0])].append(group)
    return [random.Random(0).sample(stratum, len(stratum)) for stratum in strata.values()]


def _stratum(example: Example) -> str | bool:
    label = example.label
    return label if isinstance(label, str) else isinstance(label, Annotations) and bool(label.near(example.window))


def _held_out_fraction(groups: list[list[list[Example]]]) -> dict[Example, None]:
    held_out = (
        group for part in groups for group in part[: min(math.ceil(HELD_OUT_FRACTION * len(part)), len(part) - 1)]
    )
    return dict.fromkeys(example for group in held_out for example in group)


def _held_out_fold(groups: list[list[list[Example]]], fold: Fold) -> dict[Example, None]:
    ordered = [group for part in groups for group in part]
    held_out = ordered[fold.number - 1 :: fold.total] if len(ordered) >= fold.total else []
    return dict.fromkeys(example for group in held_out for example in group)
