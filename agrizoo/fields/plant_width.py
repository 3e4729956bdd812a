"""Estimate the width of a typical plant from the shapes of the patches in a mask."""

import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from agrizoo.fields.plant_mask import PlantMask
from agrizoo.imagery.image import Array

WINDOW, WINDOWS = 512, 12
"""The side of the windows that are sampled, in cells, and their number."""
SPECK = 0.4
"""A patch is a speck if it is thinner than this fraction of a typical one."""


class _Patches(NamedTuple):
    """One value for each patch of plant, in cells."""

    areas: Array
    radii: Array
    """The radius of the largest circle in it."""
    waists: Array
    """The radius of the circle that fits at its centroid."""
    minor: Array
    major: Array
    """The axes of the ellipse that has the same second moments."""


def typical_width(mask: PlantMask, step: int = 1) -> float | None:
    """Return the width of a typical plant, in the units of the mask's pixel, or None if there is no plant."""
    samples = [mask.cover(window, step).plant >= 0.5 for window in mask.sample_windows(WINDOW, step, WINDOWS)]
    if not (measured := [_measure(plant) for plant in samples if plant.any()]):
        return None
    patches = _Patches(*np.hstack(measured))
    # Specks are many but small, so patches are weighted by area. The limit keeps a hedge from outweighing the crop.
    weights = np.minimum(patches.areas, np.sort(patches.areas)[-min(3, len(patches.areas))])
    weights[patches.radii < SPECK * weighted_median(patches.radii, weights)] = 0
    width = _plant_width(patches, np.sqrt(weights))
    if width > WINDOW / 8 and max(mask.cells(step)) > WINDOW:  # The samples' edges cut many plants of this size.
        return typical_width(mask, 4 * step)
    return width * step * math.sqrt(math.prod(mask.pixel))


def _measure(plant: Array) -> _Patches:
    labels, count = ndimage.label(plant, np.ones((3, 3)))
    rows, columns = np.nonzero(plant)
    index, depth = labels[rows, columns] - 1, ndimage.distance_transform_edt(np.pad(plant, 1))[1:-1, 1:-1]
    areas, radii = np.bincount(index), np.zeros(count)
    np.maximum.at(radii, index, depth[rows, columns])

    def mean(values: Array) -> Array:
        return np.bincount(index, values) / areas

    centre_row, centre_column = mean(rows), mean(columns)
    down, across = rows - centre_row[index], columns - centre_column[index]
    moments = np.array([mean(down**2) + 1 / 12, mean(down * across), mean(down * across), mean(across**2) + 1 / 12])
    minor, major = 4 * np.sqrt(np.linalg.eigvalsh(moments.T.reshape(-1, 2, 2))).T
    return _Patches(
        areas, radii, depth[np.rint(centre_row).astype(int), np.rint(centre_column).astype(int)], minor, major
    )


def _plant_width(patches: _Patches, weights: Array) -> float:
    """Return the width of the plants in these patches, some of which hold several."""
    areas, radii, waists, minor, major = patches
    # Seedlings with two leaves all give alike long patches, with a waist, and with more area than two circles.
    has_two_leaves = (
        (major > 2 * minor) & (major < 7 * minor) & (waists < 0.7 * radii) & (areas > 2.4 * np.pi * radii**2)
    )
    short, middle, long = np.quantile(major, [0.25, 0.5, 0.75], weights=weights, method="inverted_cdf")
    if long < 1.5 * short and np.average(has_two_leaves, weights=weights) > 0.5:
        return float(middle)
    # In a solid patch, a plant is as wide as the largest circle. Thin leaves reach further, up to the patch's ellipse.
    filled = areas / (np.pi / 4 * minor * major)
    reach = 2 * radii / filled ** np.interp(filled, [0.7, 0.85], [2, 0])
    return weighted_median(np.minimum(reach, np.sqrt(minor * np.minimum(major, 3 * minor))), weights)


def weighted_median(values: Array, weights: Array) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))
