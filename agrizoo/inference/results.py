"""What a `Predictor` returns for each task."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from agrizoo.imagery.image import Array
from agrizoo.imagery.masks import Mask, count_values


@dataclass(frozen=True, eq=False)
class Segmentation:
    mask: Mask = field(repr=False)
    """H x W class indices, with 255 where the image has no data."""
    classes: tuple[str, ...]
    cover_of: Mapping[str, str] = field(default_factory=dict)
    """The class that each part, such as a lesion, is a part of."""

    @cached_property
    def cover(self) -> dict[str, float]:
        """Each class's share, from 0 to 1, of the pixels that have data. NaN if none has."""
        return cover_of_counts(count_values(self.mask), self.classes)

    @cached_property
    def severity(self) -> dict[str, float]:
        """Each part's share, from 0 to 1, of its whole: of the leaf with its lesions, for a lesion. NaN if none."""
        return severity_of_cover(self.cover, self.cover_of)


def cover_of_counts(counts: Array, classes: tuple[str, ...]) -> dict[str, float]:
    total = float(counts[: len(classes)].sum()) or math.nan
    return {name: count / total for name, count in zip(classes, counts.tolist(), strict=False)}


def severity_of_cover(cover: Mapping[str, float], cover_of: Mapping[str, str]) -> dict[str, float]:
    things = {thing: cover[thing] for thing in cover_of.values()}
    for part, thing in cover_of.items():
        things[thing] += cover[part]
    return {part: cover[part] / (things[thing] or math.nan) for part, thing in cover_of.items()}


@dataclass(frozen=True, eq=False)
class Classification:
    label: str
    """The likeliest class."""
    scores: dict[str, float] = field(repr=False)
    """Each class's probability, in the model's order."""


@dataclass(frozen=True, eq=False)
class Enlargement:
    image: Array = field(repr=False)
    """The model's bands as H x W x C, in the type and scale of the input. It is 0 where that has no data."""
    valid: NDArray[np.bool_] | None = field(repr=False)
    """H x W, False where the input has no data. None if it has data everywhere."""


type Result = Segmentation | Classification | Enlargement
