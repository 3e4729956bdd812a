"""Which examples to train on, and which to score."""

import math
import random
import re
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise, product
from typing import NamedTuple

from agrizoo.datasets.examples import EVERYTHING, Example, LabelledSet
from agrizoo.datasets.shapes import Annotations
from agrizoo.errors import DatasetError
from agrizoo.imagery.sources import find_mosaic
from agrizoo.imagery.windows import full_window

HELD_OUT = 0.15
BLOCK = 1024
"""The longest side of a block of ground."""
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
    """From 1."""
    of: int


def split_train_val(found: LabelledSet, fold: Fold | None = None) -> TrainValSplit:
    """The set's own `train` and `val`. Without `val`, or for a fold, a part of `train` is held out."""
    if not (listing := found.splits.get("train") or found.splits.get(EVERYTHING)):
        raise DatasetError(f"{found.name} has no train folder, only {', '.join(found.splits)}.")
    examples = listing()
    if "val" in found.splits and not fold:
        val = found.splits["val"]()
        if shared := {each.image.resolve() for each in examples} & {each.image.resolve() for each in val}:
            raise DatasetError(f"{min(shared)} is in both train and val ({len(shared)} such images). Keep them apart.")
        return TrainValSplit(found.name, in_blocks(examples), in_blocks(val), "val")
    # Many rasters are held out whole, since a block is much like the one beside it.
    few = len(examples) <= max(FEW_RASTERS, fold.of - 1 if fold else 0)
    groups = _groups(in_blocks(examples, fewest=MIN_BLOCKS) if few else examples)
    held = _fold(groups, fold) if fold else _share(groups)
    train = [example for part in groups for group in part for example in group if example not in held]
    if not train or not held:
        need = f"{fold.of} folds need as many images" if fold else "one must be held out for scoring"
        raise DatasetError(f"{found.name} has too few images: {need}. Add more.")
    name = f"fold {fold.number} of {fold.of}" if fold else "held out"
    return TrainValSplit(found.name, in_blocks(train), in_blocks(list(held)), name)


def in_blocks(examples: list[Example], side: int = BLOCK, fewest: int = 1) -> list[Example]:
    """With each large georeferenced raster cut into blocks of ground, and `fewest` at least if they are not tiny."""
    cut = []
    for example in examples:
        mosaic = None if example.window or isinstance(example.label, str) else find_mosaic(example.image)
        if mosaic is None:
            cut.append(example)
            continue
        extent = example.label.extent if isinstance(example.label, Annotations) else None
        area = extent or full_window(mosaic.grid.shape)
        longest = min(side, max(32, math.sqrt(math.prod(span.stop - span.start for span in area) / fewest)))
        rows, columns = (_even_spans(span, longest) for span in area)
        cut += [replace(example, window=window, mosaic=mosaic) for window in product(rows, columns)]
    return cut


def _even_spans(span: slice, longest: float) -> list[slice]:
    length = span.stop - span.start
    parts = math.ceil(length / longest)
    return [slice(*ends) for ends in pairwise(span.start + length * part // parts for part in range(parts + 1))]


def _groups(examples: list[Example]) -> list[list[list[Example]]]:
    """The groups of copies of one image, shuffled alike for every seed, in parts that are each held out evenly.

    The parts are the class folders, or the blocks with and without a polygon.
    """
    parts: dict[object, dict[object, list[Example]]] = defaultdict(lambda: defaultdict(list))
    for example in examples:
        source = example if example.window else (example.image.parent, _ROBOFLOW_COPY.sub("", example.image.stem))
        label = example.label
        drawn_on = isinstance(label, Annotations) and bool(label.near(example.window))
        parts[label if isinstance(label, str) else drawn_on][source].append(example)
    return [random.Random(0).sample(list(part.values()), len(part)) for part in parts.values()]


def _share(groups: list[list[list[Example]]]) -> dict[Example, None]:
    held = (group for part in groups for group in part[: min(math.ceil(HELD_OUT * len(part)), len(part) - 1)])
    return dict.fromkeys(example for group in held for example in group)


def _fold(groups: list[list[list[Example]]], fold: Fold) -> dict[Example, None]:
    dealt = [group for part in groups for group in part]
    held = dealt[fold.number - 1 :: fold.of] if len(dealt) >= fold.of else []
    return dict.fromkeys(example for group in held for example in group)
