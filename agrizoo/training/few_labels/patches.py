"""Cutting images into the patches that the teacher labels, and choosing those that are worth its time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, zip_longest
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from agrizoo.datasets.examples import Example
from agrizoo.errors import ImageError
from agrizoo.imagery.image import Array
from agrizoo.imagery.masks import Mask, count_values
from agrizoo.imagery.preprocess import PreparedImage
from agrizoo.imagery.windows import equal_blocks, full_window
from agrizoo.log import log
from agrizoo.spec import NODATA
from agrizoo.training.data import TrainingSet
from agrizoo.training.vegetation import Vegetation

SIDE = 224
MAX_CANDIDATES = 200
"""The number of unmarked patches in which plants are looked for."""


@dataclass(eq=False)
class Patch:
    image: PreparedImage
    marks: Mask
    """The user's labels. The rest is 255."""
    vegetation: Vegetation | None

    @cached_property
    def plant_odds(self) -> NDArray[np.float32]:
        """The log-odds of a plant at each pixel. They are all zero if nothing can tell plants in these bands."""
        return self.vegetation(self.image) if self.vegetation else np.zeros(self.image.shape, np.float32)

    @cached_property
    def classes(self) -> list[int]:
        """The classes that are marked in it."""
        return np.flatnonzero(count_values(self.marks)[:NODATA]).tolist()


def cut(image: PreparedImage, marks: Mask | None, vegetation: Vegetation | None) -> list[Patch]:
    """Return the patches of an image that have data."""
    if marks is None:
        marks = np.broadcast_to(np.uint8(NODATA), image.shape)
    windows = filter(image.has_data, equal_blocks(full_window(image.shape), SIDE))
    return [Patch(image.crop(window), marks[window], vegetation) for window in windows]


def classes_in_turn(patches: Sequence[Patch], rng: np.random.Generator) -> list[Patch]:
    """Shuffle marked patches so that any first part has about as many with each class."""
    by_class: dict[int, list[Patch]] = {}
    for index in rng.permutation(len(patches)):
        for marked in patches[index].classes:
            by_class.setdefault(marked, []).append(patches[index])
    return list(dict.fromkeys(filter(None, chain.from_iterable(zip_longest(*by_class.values())))))


def mostly_with_plants(patches: Sequence[Patch], count: int, rng: np.random.Generator) -> list[Patch]:
    """Return a random sample of patches, in which those with more plants are more likely."""
    candidates = [patches[index] for index in rng.permutation(len(patches))[:MAX_CANDIDATES]]
    if not candidates:
        return []
    weights = np.sqrt([(patch.plant_odds > 0).mean() + 1e-4 for patch in candidates])
    chosen = rng.choice(len(candidates), min(count, len(candidates)), replace=False, p=weights / weights.sum())
    return [candidates[index] for index in chosen]


def read_unlabelled(dataset: TrainingSet, examples: Sequence[Example]) -> Iterator[tuple[Example, PreparedImage]]:
    """Yield the examples that have data, with their images. A bad file is named and skipped."""
    for example in examples:
        try:
            image = dataset.read_original(example)
        except ImageError as error:
            log.warning("An unlabelled image is left out: %s", error)
            continue
        if image.has_data():
            yield example, image


class PatchedSet(TrainingSet):
    """A training set whose training examples are some of the original ones, and patches that the teacher labelled."""

    def __init__(self, dataset: TrainingSet, kept: list[Example], patches: list[tuple[PreparedImage, Mask]]) -> None:
        vars(self).update(vars(dataset))
        self._patches = {Example(Path(dataset.name)): patch for patch in patches if patch[1].min() < NODATA}
        self.train = [*kept, *self._patches]
        self.counts = dataset.counts | {
            example: count_values(mask)[: len(self.classes)] for example, (_, mask) in self._patches.items()
        }

    def read(self, example: Example) -> tuple[PreparedImage, Array | None]:
        return self._patches.get(example) or super().read(example)
