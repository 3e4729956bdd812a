"""Intervals and paired tests for a score that depends on the choice of images, and on the seed of a run.

The images give a bootstrap distribution. The runs give a sample variance, from very few values. Welch's method joins
the two, so that the interval is as wide as three seeds or ten images call for.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special  # scipy.stats has the same functions, but takes most of a second to import.

type Floats = NDArray[np.float64]
LEVEL = 0.95
RESAMPLES = 2000
_TAIL = (1 + LEVEL) / 2
_Z = float(special.ndtri(_TAIL))
_MAX_WEIGHTS = 4_000_000
"""The number of resampled units that are held in memory at once."""


class Ratios(NamedTuple):
    """A model's counts, as runs x units x classes. A unit is an image, or a group of images.

    A score is the mean over the classes of a summed numerator divided by a summed denominator. That covers mean IoU,
    accuracy and mean PSNR.
    """

    numerators: Floats
    denominators: Floats

    @property
    def units(self) -> int:
        return self.numerators.shape[1]

    def scores(self) -> Floats:
        """Return the score of each run."""
        return self.weighted(np.ones((1, self.units)))[:, 0]

    def weighted(self, weights: Floats) -> Floats:
        """Return runs x samples scores, if each sample holds each unit as often as a row of `weights` says."""
        top, bottom = weights @ self.numerators, weights @ self.denominators
        present = bottom > 0
        with np.errstate(invalid="ignore"):  # A sample without any of the classes has no score.
            return np.divide(top, bottom, out=np.zeros_like(top), where=present).sum(2) / present.sum(2)


class Estimate(NamedTuple):
    value: float
    interval: tuple[float, float]
    p_value: float
    """The two-sided p-value of the hypothesis that the true value is 0."""


class Bootstrap:
    """Resamples the units. Every model gets the same samples, whatever models it is compared with."""

    def __init__(self, ratios: Ratios, limits: tuple[float, float] = (0, 1)) -> None:
        self.ratios, self.limits, self.runs = ratios, limits, ratios.scores()
        batch = min(RESAMPLES, max(1, _MAX_WEIGHTS // ratios.units))
        weights = (_resample(ratios.units, batch, seed) for seed in range(math.ceil(RESAMPLES / batch)))
        self.samples = np.concatenate([ratios.weighted(each).mean(0) for each in weights])

    def score(self, is_proportion: bool = False) -> Estimate:
        """Return the mean score of the runs.

        A bootstrap cannot draw a mistake that it has not seen, so it is too sure of a proportion near 0 or 1. Such an
        interval becomes Wilson's, for the number of independent images that would give the bootstrap's width.
        """
        units = self.ratios.units
        value, (low, high), p_value = _estimate(float(self.runs.mean()), self.samples, units, [self.runs])
        if is_proportion and units > 1:
            variance = value * (1 - value)
            low, high = _wilson(value, variance * (2 * _Z / (high - low)) ** 2 if variance and high > low else units)
        low, high = np.clip([min(low, value), max(high, value)], *self.limits).tolist()
        return Estimate(value, (low, high), p_value)

    def minus(self, other: Bootstrap) -> Estimate:
        """Return the paired difference from another model."""
        difference, width = float(self.runs.mean() - other.runs.mean()), self.limits[1] - self.limits[0]
        value, (low, high), p_value = _estimate(
            difference, self.samples - other.samples, self.ratios.units, [self.runs, other.runs]
        )
        # If the models differ on n units, no exact test can give less than the chance of n equal tosses of a coin.
        p_value = max(p_value, min(1.0, 2.0 ** (1 - _differing_units(self.ratios, other.ratios))))
        return Estimate(value, (max(low, -width), min(high, width)), p_value)


@lru_cache(1)
def _resample(units: int, samples: int, seed: int) -> Floats:
    """Return how often each sample draws each unit."""
    return np.random.default_rng(seed).multinomial(units, np.full(units, 1 / units), samples).astype(np.float64)


def _estimate(value: float, samples: Floats, units: int, runs: list[Floats]) -> Estimate:
    """Join the bootstrap `samples` with the variance between the `runs` of each model. Each side has its own error."""
    if units < 2:
        return Estimate(value, (-math.inf, math.inf), 1.0)
    between_runs = [(float(each.var(ddof=1)) / len(each), len(each) - 1) for each in runs if len(each) > 1]
    sides = []
    for end in np.nanquantile(samples, [1 - _TAIL, _TAIL]).tolist():
        between_units = ((end - value) / _Z) ** 2 * units / (units - 1)
        sides.append(_welch([(between_units, units - 1), *between_runs]))
    below, above = (float(error * special.stdtrit(freedom, _TAIL)) for error, freedom in sides)
    error, freedom = sides[0] if value > 0 else sides[1]
    p_value = float(2 * special.stdtr(freedom, -abs(value) / error)) if error else float(value == 0)
    return Estimate(value, (value - below, value + above), p_value)


def _welch(variances: list[tuple[float, int]]) -> tuple[float, float]:
    """Return the standard error and the degrees of freedom of a sum, from each term's variance and freedom."""
    total = sum(variance for variance, _ in variances)
    if not total:
        return 0.0, 1.0
    return math.sqrt(total), 1 / sum((variance / total) ** 2 / freedom for variance, freedom in variances)


def _wilson(proportion: float, count: float) -> tuple[float, float]:
    """Return Wilson's interval. SciPy's takes only whole numbers."""
    spread = _Z**2 / count
    half = math.sqrt(spread * proportion * (1 - proportion) + spread**2 / 4)
    return (proportion + spread / 2 - half) / (1 + spread), (proportion + spread / 2 + half) / (1 + spread)


def _differing_units(first: Ratios, second: Ratios) -> int:
    if first.numerators.shape[2] != second.numerators.shape[2]:
        return first.units
    same = [np.isclose(a.mean(0), b.mean(0), rtol=1e-12).all(1) for a, b in zip(first, second, strict=True)]
    return int(np.count_nonzero(~(same[0] & same[1])))
