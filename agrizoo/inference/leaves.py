"""Measure each leaf of a photo that has several, with a model that was trained on one leaf at a time."""

from collections.abc import Callable
from statistics import median

import numpy as np

from agrizoo.imagery.leaves import LeafPatches
from agrizoo.imagery.masks import Mask, count_values
from agrizoo.inference.checks import ModelInput
from agrizoo.inference.domain import DomainCheck
from agrizoo.inference.results import Leaf, Segmentation, cover_of_counts, severity_of_cover
from agrizoo.spec import ModelSpec

MAX_CHECKED = 9
"""The input check looks at up to this many of a photo's leaves."""


def is_leaf_model(spec: ModelSpec) -> bool:
    """Return whether a model takes one object at a time, and measures parts of it."""
    return bool(spec.whole and spec.cover_of)


def segment_leaves(
    image: ModelInput, spec: ModelSpec, segment: Callable[[ModelInput], Mask], check: DomainCheck | None
) -> Segmentation:
    """Return a photo's mask and its leaves.

    A first pass finds the leaves. If there are several, each is cut out and segmented again, because the model misses
    small lesions unless a leaf fills its input. The photo passes the check if it does as a whole, or its leaves do.
    """
    cover_of, mask, pixels = spec.cover_of or {}, segment(image), image.read()
    values = [spec.classes.index(name) for name in {*cover_of, *cover_of.values()}]
    patches = LeafPatches(mask, values)
    if check and check.is_unlike(pixels):
        checked = range(0, len(patches), 1 + len(patches) // (MAX_CHECKED + 1))
        if len(patches) < 2 or median(check.distance(patches.cut_out(index, pixels, mask)) for index in checked) > 1:
            raise check.refusal(f"{image.source.name}: it")

    leaves = []
    for index in range(len(patches)):
        own = mask
        if len(patches) > 1:
            closer = segment(ModelInput.from_prepared(patches.cut_out(index, pixels, mask)))
            territory = patches.territory(index)
            np.copyto(mask[patches.window(index)], closer, where=territory)
            own = closer[territory][None]
        counts = count_values(own)
        if area := int(counts[values].sum()):
            severity = severity_of_cover(cover_of_counts(counts, spec.classes), cover_of)
            leaves.append(Leaf(*patches.centre(index), area, severity))
    return Segmentation(mask, spec.classes, cover_of, leaves=tuple(leaves))
