"""Sensor noise, motion blur and low resolution, at a given strength. Evaluation and augmentation share this code."""

import math
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from agrizoo.imagery.preprocess import resample

type Values = NDArray[np.float32]
"""H x W x C values from 0 to 1. A vegetation index may go down to -1."""


def add_noise(values: Values, deviation: float, rng: Generator) -> Values:
    """Add Gaussian noise, whose standard deviation is given on a scale of 0 to 255."""
    return _within_range(values + np.float32(deviation / 255) * rng.standard_normal(values.shape, np.float32), values)


def blur_by_motion(values: Values, length: float, rng: Generator) -> Values:
    """Average along a straight line of `length` pixels, in a random direction."""
    steps, angle = max(1, round(length)), rng.uniform(0, math.pi)
    distances = np.arange(steps) - steps // 2
    taps = Counter((round(distance * math.sin(angle)), round(distance * math.cos(angle))) for distance in distances)
    margin, (height, width) = steps // 2, values.shape[:2]
    padded = np.pad(values, [(margin, margin), (margin, margin), (0, 0)], "symmetric")
    blurred = np.zeros_like(values)
    for (row, column), count in taps.items():
        top, left = margin + row, margin + column
        blurred += np.float32(count / steps) * padded[top : top + height, left : left + width]
    return blurred


def lower_resolution(values: Values, factor: float, _: Generator) -> Values:
    """Downscale by `factor`, and upscale again, both bicubically."""
    height, width = values.shape[:2]
    coarse = resample(values, (math.ceil(height / factor), math.ceil(width / factor)))
    return _within_range(resample(coarse, (height, width)), values)


def _within_range(changed: Values, original: Values) -> Values:
    """Clip to black and full brightness, as a sensor does, unless the original goes beyond them."""
    return changed.clip(original.min(initial=0), original.max(initial=1))


class Degradation(NamedTuple):
    apply: Callable[[Values, float, Generator], Values]
    unit: str
    harmless: float
    """The strength that changes nothing."""
    strengths: tuple[float, ...]
    """The strengths at which a model is scored, from the weakest."""


DEGRADATIONS = {
    "noise": Degradation(add_noise, "standard deviation, of 255", 0, (5, 10, 20, 40)),
    "motion_blur": Degradation(blur_by_motion, "length in pixels", 1, (5, 9, 15, 25)),
    "low_resolution": Degradation(lower_resolution, "downscaling factor", 1, (2, 4, 6, 8)),
}


def degrade_at_random(values: Values, rng: Generator) -> Values:
    """Apply one of the degradations, at any strength up to its greatest."""
    degradation = list(DEGRADATIONS.values())[rng.integers(len(DEGRADATIONS))]
    return degradation.apply(values, rng.uniform(degradation.harmless, degradation.strengths[-1]), rng)
