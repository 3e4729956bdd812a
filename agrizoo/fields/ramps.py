"""Fit the growth ramp to many plots at once: 0 until emergence, a straight rise until full canopy, and then flat."""

from typing import NamedTuple

import numpy as np

from agrizoo.imagery.image import Array

PAIRS_PER_BATCH = 50_000
SENESCENCE = 0.9
"""After the last flight that has this fraction of a plot's maximum, its canopy is dying back."""
RISE = 0.02, 0.95
"""A flight is on the rise if the ramp is between these fractions of its plateau."""


class Ramps(NamedTuple):
    """One value for each plot. It is NaN where the flights do not determine it."""

    emergence: Array
    full_canopy: Array
    plateau: Array
    rise_per_day: Array
    rmse: Array


def fit_ramps(days: Array, values: Array) -> Ramps:
    """Fit by least squares. Both arrays are plots x flights, in order of time, without missing values."""
    size = max(1, PAIRS_PER_BATCH // days.shape[1] ** 2)
    with np.errstate(all="ignore"):  # A line through one point, or the mean of no points, is NaN.
        parts = [_fit(days[start : start + size], values[start : start + size]) for start in range(0, len(days), size)]
    return Ramps(*np.concatenate(parts, 1))


def _fit(days: Array, values: Array) -> Array:
    is_high = values >= SENESCENCE * values.max(1, keepdims=True)
    used = np.logical_or.accumulate(is_high[:, ::-1], 1)[:, ::-1]
    start, end = (day + days[:, :1] for day in _best_days(days - days[:, :1], values, used))
    fraction = ((days - start) / (end - start)).clip(0, 1)
    plateau = (fraction * values * used).sum(1) / (fraction**2 * used).sum(1)
    rmse = np.sqrt(((plateau[:, None] * fraction - values) ** 2 * used).sum(1) / used.sum(1))
    has_rise = ((used & (fraction > RISE[0]) & (fraction < RISE[1])).sum(1) >= 2) & (plateau > 0)
    has_plateau = (fraction >= RISE[1]).sum(1) >= 2  # With one, the plot may still be growing.
    known = [has_rise, has_rise & has_plateau, has_plateau, has_rise, has_rise]
    return np.where(known, [start[:, 0], end[:, 0], plateau, plateau / (end - start)[:, 0], rmse], np.nan)


def _best_days(days: Array, values: Array, used: Array) -> tuple[Array, Array]:
    """Return the days on which the best ramp starts and ends, as columns. The first flight is on day 0.

    The error has a kink at each flight and local minima between them, so a gradient method is not reliable. But once
    it is chosen which flights are on the rise, the fit is a linear regression, in which each of the two days is either
    free or held at a flight. This tries every choice.
    """
    first, after = np.triu_indices(days.shape[1] + 1, 1)  # The flights from `first` to before `after` are on the rise.
    terms = np.stack([np.ones_like(days), days, days**2, values, days * values]) * used
    sums = np.cumulative_sum(terms, axis=2, include_initial=True)
    count, t, tt, y, ty = sums[..., after] - sums[..., first]
    flat_count, _, _, flat_y, _ = sums[..., -1:] - sums[..., after]
    edges = np.hstack([-days[:, -1:], days, days[:, -1:]])
    held_start, held_end = edges[:, first], edges[:, after]

    def start_of_line(count: Array, t: Array, tt: Array, y: Array, ty: Array) -> Array:
        return (t - y * (count * tt - t**2) / (count * ty - t * y)) / count

    def end_of_line(start: Array) -> Array:
        return start + flat_y / flat_count * (tt - 2 * start * t + start**2 * count) / (ty - start * y)

    free_start = start_of_line(count, t, tt, y, ty)
    flat_t = flat_count * held_end  # With the end held, the flat part fits as if it was flown on that day.
    start_for_held_end = start_of_line(
        count + flat_count, t + flat_t, tt + flat_t * held_end, y + flat_y, ty + flat_y * held_end
    )
    starts = np.stack([free_start, held_start, start_for_held_end, held_start]).clip(held_start, edges[:, first + 1])
    ends = np.stack([end_of_line(free_start), end_of_line(held_start), held_end, held_end])
    ends = ends.clip(held_end, edges[:, after + 1])
    lengths = ends - starts
    squares = tt - 2 * starts * t + starts**2 * count + lengths**2 * flat_count
    explained = np.where((lengths > 0) & (squares > 1e-6), (ty - starts * y + lengths * flat_y) ** 2 / squares, -1)
    best = np.hstack(list(explained)).argmax(1, keepdims=True)
    start, end = (np.take_along_axis(np.hstack(list(each)), best, 1) for each in (starts, ends))
    return start, end
