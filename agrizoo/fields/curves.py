"""Summarise each plot's growth curve, and draw the curves."""

import math
from collections import defaultdict
from collections.abc import Sequence
from html import escape
from typing import NamedTuple

import numpy as np

from agrizoo.fields.ramps import fit_ramps
from agrizoo.imagery.image import Array

MIN_SPAN = 0.9
"""A plot that was measured over less than this fraction of its trial's days has no area that compares with others."""
WIDTH, HEIGHT, LEFT, BOTTOM, PADDING = 300, 190, 40, 22, 14


class Curve(NamedTuple):
    """One plot's measurements, in order of time."""

    days: Array
    values: Array


class Summary(NamedTuple):
    """The columns of `growth.csv`. A figure that the flights do not determine is NaN."""

    flights: int = 0
    first_day: float = math.nan
    last_day: float = math.nan
    auc: float = math.nan
    maximum: float = math.nan
    maximum_day: float = math.nan
    half_day: float = math.nan
    emergence_day: float = math.nan
    full_canopy_day: float = math.nan
    plateau: float = math.nan
    rise_per_day: float = math.nan
    fit_rmse: float = math.nan


def summarise(curves: Sequence[Curve], trials: Sequence[str]) -> list[Summary]:
    """Return the summary of each curve. `trials` names the trial of each."""
    by_length, spans = defaultdict(list), defaultdict[str, float](float)
    for index, (curve, trial) in enumerate(zip(curves, trials, strict=True)):
        if len(curve.days):
            by_length[len(curve.days)].append(index)
            spans[trial] = max(spans[trial], curve.days[-1] - curve.days[0])
    summaries = [Summary()] * len(curves)
    for length, members in by_length.items():
        days, values = np.array([curves[index] for index in members]).swapaxes(0, 1)
        is_whole = days[:, -1] - days[:, 0] >= MIN_SPAN * np.array([spans[trials[index]] for index in members])
        auc = np.where(is_whole & (length > 1), np.trapezoid(values, days), np.nan)
        peak = values.max(1), days[range(len(days)), values.argmax(1)]
        columns = [days[:, 0], days[:, -1], auc, *peak, _half_days(days, values), *fit_ramps(days, values)]
        for index, figures in zip(members, np.transpose(columns).tolist(), strict=True):
            summaries[index] = Summary(length, *figures)
    return summaries


def _half_days(days: Array, values: Array) -> Array:
    """Return the day on which the line between two flights first crosses half of each plot's maximum."""
    half, plots = values.max(1) / 2, range(len(days))
    after = (values >= half[:, None]).argmax(1)
    with np.errstate(all="ignore"):
        back = (values[plots, after] - half) / (values[plots, after] - values[plots, after - 1])
        return np.where(after > 0, days[plots, after] - back * (days[plots, after] - days[plots, after - 1]), np.nan)


class Axes:
    """The range of days and values that all charts of a report share, so that plots can be compared by eye."""

    def __init__(self, curves: Sequence[Curve]) -> None:
        from matplotlib.ticker import MaxNLocator

        days, values = (np.concatenate(each) for each in zip(*curves, strict=True))
        self._ticks = [
            np.asarray(MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(low, high))
            for low, high in ((days.min(), days.max()), (min(0, values.min()), values.max()))
        ]

    def chart(self, curves: Sequence[Curve], caption: str, summary: Summary | None = None) -> str:
        """Return the HTML of a chart: of many curves, or of one with its `summary`, whose ramp is drawn too."""
        if summary is None:
            opacity = min(1, max(0.05, 3 / len(curves) ** 0.5))
            marks = [
                self._line(*curve, f'stroke="#21718c" stroke-width=".5" opacity="{opacity:.2f}"') for curve in curves
            ]
        else:
            [curve] = curves
            marks = [self._ramp(curve, summary), self._line(*curve, 'stroke="#21718c" stroke-width=".7"')]
            marks += [f'<circle cx="{x:.1f}" cy="{y:.1f}" r="2.5" fill="#21718c"/>' for x, y in self._points(*curve)]
        style = " class=map" if summary is None else ""
        return (
            f'<figure{style}><svg viewBox="0 0 {WIDTH} {HEIGHT}" font-size="10">{self._grid()}{"".join(marks)}</svg>'
            f"<figcaption>{escape(caption)}</figcaption></figure>"
        )

    def _ramp(self, curve: Curve, summary: Summary) -> str:
        if math.isnan(summary.emergence_day):
            return ""
        end = summary.maximum_day if math.isnan(summary.full_canopy_day) else summary.full_canopy_day
        days = np.array([curve.days[0], summary.emergence_day, end, max(end, summary.maximum_day)]).clip(curve.days[0])
        if not math.isnan(summary.full_canopy_day):
            days[-1] = curve.days[-1]
        values = (days.clip(summary.emergence_day, end) - summary.emergence_day) * summary.rise_per_day
        return self._line(days, values, 'stroke="#e07b00" stroke-width="2"')

    def _grid(self) -> str:
        days, values = self._ticks
        parts = []
        for day, (x, _) in zip(days, self._points(days, 0 * days), strict=True):
            parts.append(f'<text x="{x:.0f}" y="{HEIGHT - BOTTOM / 2}" style="fill:#555;stroke:none">{day:g}</text>')
        for value, (_, y) in zip(values, self._points(0 * values, values), strict=True):
            parts.append(f'<text x="{LEFT / 2}" y="{y:.0f}" style="fill:#555;stroke:none">{value:g}</text>')
            parts.append(f'<line x1="{LEFT}" x2="{WIDTH - PADDING}" y1="{y:.0f}" y2="{y:.0f}" stroke="#ddd"/>')
        return "".join(parts)

    def _line(self, days: Array, values: Array, style: str) -> str:
        points = " ".join(f"{x:.1f},{y:.1f}" for x, y in self._points(days, values))
        return f'<polyline points="{points}" fill="none" {style}/>'

    def _points(self, days: Array, values: Array) -> list[tuple[float, float]]:
        xs = np.interp(days, self._ticks[0][[0, -1]], [LEFT, WIDTH - PADDING])
        ys = np.interp(values, self._ticks[1][[0, -1]], [HEIGHT - BOTTOM, PADDING])
        return list(zip(xs.tolist(), ys.tolist(), strict=True))
