"""The results that a `Predictor` returns for each task."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from agrizoo.errors import UsageError
from agrizoo.imagery.image import Array
from agrizoo.imagery.masks import Mask, count_values


class Leaf(NamedTuple):
    """One leaf of a photo: the middle of its bounding box, its area in pixels, and its severity from 0 to 1."""

    x: int
    y: int
    pixels: int
    severity: dict[str, float]


@dataclass(frozen=True, eq=False)
class Segmentation:
    """The result of a segmentation model."""

    mask: Mask = field(repr=False)
    """H x W class indices, with 255 where the image has no data."""
    classes: tuple[str, ...]
    cover_of: Mapping[str, str] = field(default_factory=dict)
    """For each class that is a part of another class, that other class, as in {"lesion": "leaf"}."""
    unlike: float = 0.0
    """The fraction of a raster's data that is 255 in the mask because it is unlike the training data."""
    leaves: tuple[Leaf, ...] = ()
    """For a leaf model, each leaf of a photo in reading order, with `x`, `y`, `pixels` and its own `severity`."""
    _compute_probabilities: Callable[[Mask], NDArray[np.float32]] | None = field(default=None, repr=False)

    @cached_property
    def probabilities(self) -> NDArray[np.float32]:
        """H x W x K class probabilities, with NaN where the mask is 255. The first use runs the model again."""
        if self._compute_probabilities is None:
            raise UsageError("This copy of a result has no probabilities. Read them before you copy or pickle it.")
        return self._compute_probabilities(self.mask)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the function, which holds the predictor and the image."""
        return vars(self) | {"_compute_probabilities": None}

    @cached_property
    def cover(self) -> dict[str, float]:
        """The fraction of the valid pixels that each class covers, from 0 to 1. It is NaN if no pixel is valid."""
        return cover_of_counts(count_values(self.mask), self.classes)

    @cached_property
    def severity(self) -> dict[str, float]:
        """Each part's fraction of the class that holds it, such as lesion / (leaf + lesion). It is NaN with no leaf."""
        return severity_of_cover(self.cover, self.cover_of)


def cover_of_counts(counts: Array, classes: tuple[str, ...]) -> dict[str, float]:
    """Return each class's fraction of the valid pixels, from the pixel count of each mask value."""
    total = float(counts[: len(classes)].sum()) or math.nan
    return {name: count / total for name, count in zip(classes, counts.tolist(), strict=False)}


def severity_of_cover(cover: Mapping[str, float], cover_of: Mapping[str, str]) -> dict[str, float]:
    """Return each part's fraction of its parent class, whose area includes all its parts."""
    totals = {parent: cover[parent] for parent in cover_of.values()}
    for part, parent in cover_of.items():
        totals[parent] += cover[part]
    return {part: cover[part] / (totals[parent] or math.nan) for part, parent in cover_of.items()}


@dataclass(frozen=True, eq=False)
class Classification:
    """The result of a classifier."""

    label: str
    """The most likely class."""
    scores: dict[str, float] = field(repr=False)
    """Each class's probability, in the model's order."""


@dataclass(frozen=True, eq=False)
class Enlargement:
    """The result of a super-resolution model."""

    image: Array = field(repr=False)
    """The model's bands as H x W x C, in the type and scale of the input. It is 0 where the input has no data."""
    valid: NDArray[np.bool_] | None = field(repr=False)
    """H x W, False where the input has no data. None if it has data everywhere."""


type Result = Segmentation | Classification | Enlargement
