"""Deciding what the pixels without a label are, so that a plant that the user did not draw is never taught as soil."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from agrizoo.datasets.labels import Labels
from agrizoo.errors import DatasetError
from agrizoo.imagery.colours import named_background
from agrizoo.imagery.masks import Mask
from agrizoo.imagery.preprocess import PreparedImage
from agrizoo.imagery.windows import equal_blocks, full_window
from agrizoo.log import log
from agrizoo.spec import NODATA, numbered_classes
from agrizoo.training.vegetation import Vegetation

ALL_OUTLINED = 0.75
"""Polygons outline every plant if they cover this much of the vegetation. Nobody outlines the smallest weeds."""
SLACK = 3
"""A plant may reach this many pixels beyond its outline."""
PLANT_CLASS = 0.25
"""A class is a kind of plant if this fraction of its pixels are plant. A loose outline holds much soil."""
BLOCK, MAX_BLOCKS_PER_IMAGE = 512, 2
_HOW = "See docs/few-labels.md."


class Sample(NamedTuple):
    image: PreparedImage
    mask: Mask


def is_mostly_unknown(samples: Sequence[Sample]) -> bool:
    """Return whether most of the pixels that have data have no label."""
    labelled = sum(np.count_nonzero(mask != NODATA) for _, mask in samples)
    return bool(2 * labelled < sum(image.count_valid() for image, _ in samples))


class PlantCounts(NamedTuple):
    """What the canopy model finds in the labelled parts of a sample of images."""

    fraction: dict[int, float]
    """For each class that has labels there, the fraction of its pixels that are plant."""
    outlined: float
    """The fraction of the vegetation that has a label other than the background."""


def count_plants(samples: Sequence[Sample], labels: Labels, vegetation: Vegetation) -> PlantCounts:
    pixels, plant_pixels, outlined, total = np.zeros(256), np.zeros(256), 0, 0
    for image, mask in samples:
        drawn = (mask != labels.default_class if labels.background_is_assumed else True) & (mask != NODATA)
        windows = [window for window in equal_blocks(full_window(image.shape), BLOCK) if drawn[window].any()]
        for window in windows[:: max(1, len(windows) // MAX_BLOCKS_PER_IMAGE)]:
            plants = vegetation(image.crop(window)) > 0
            pixels += np.bincount(mask[window].ravel(), minlength=256)
            plant_pixels += np.bincount(mask[window][plants], minlength=256)
            outlined += int(np.count_nonzero(plants & ndimage.maximum_filter(drawn[window], 2 * SLACK + 1)))
            total += int(np.count_nonzero(plants))
    fraction = {int(label): plant_pixels[label] / pixels[label] for label in np.flatnonzero(pixels[:NODATA])}
    return PlantCounts(fraction, outlined / total if total else 1.0)


def settle_polygons(name: str, labels: Labels, samples: Sequence[Sample], vegetation: Vegetation | None) -> Labels:
    """Decide whether polygons on a map outline every object or are samples. Raise if only the user can tell."""
    ask = (
        "Pass --undrawn background if all the rest is something else, such as the crop, or --undrawn unknown if it "
        f"holds more of the same. {_HOW}"
    )
    if vegetation is None:
        raise DatasetError(f"{name}: plants cannot be found in these bands, to see if the polygons miss any. {ask}")
    counts = count_plants(samples, labels, vegetation)
    kinds = [
        labels.classes[label]
        for label, fraction in counts.fraction.items()
        if label != labels.background and fraction >= PLANT_CLASS
    ]
    if counts.outlined >= ALL_OUTLINED or not kinds:
        log.info(
            "The area between the polygons is %s. If not, pass --undrawn unknown.", labels.classes[labels.background]
        )
        return labels
    part = f"cover only {counts.outlined:.0%} of the plants around them"
    if len(kinds) == 1:
        raise DatasetError(f"{name}: the polygons {part}, and the only kind of plant is {kinds[0]}. {ask}")
    log.info("The polygons %s, so they are samples, and the rest is unknown. If not, pass --undrawn background.", part)
    return replace(labels, default_class=NODATA)


def require_two_kinds(name: str, labels: Labels, marked: set[int]) -> None:
    """Raise if sparse labels show one class alone, because every plant would then be given that class."""
    if len(marked) > 1:
        return
    only = labels.classes[min(marked)]
    if labels.masks is None:
        fix = f"Mark the other kinds of plant too, or pass --undrawn unknown if every plant is {only}."
        fix += " If there is a point on every plant, to count them, pass --count."
    elif len(labels.classes) > 2:
        fix = "Mark the other classes too."
    else:  # The list of classes says that there is nothing else.
        return
    raise DatasetError(f"{name}: only {only} is marked, and the other plants may be something else. {fix} {_HOW}")


def with_ground(labels: Labels, samples: Sequence[Sample], vegetation: Vegetation | None) -> Labels:
    """Add a class for the ground to sparse masks whose first class is a kind of plant, such as `crop` before `weed`."""
    if vegetation is None or labels.masks is None or named_background(labels.classes) is not None:
        return labels
    if count_plants(samples, labels, vegetation).fraction.get(0, 0) < 0.5:
        return labels
    classes = (numbered_classes(2)[0], *labels.classes)
    log.info("Every class is a plant, so the model's classes are %s.", ", ".join(classes))
    class_of = {value: label + (label != NODATA) for value, label in labels.masks.class_of.items()}
    return replace(labels, classes=classes, masks=replace(labels.masks, classes=classes, class_of=class_of))
