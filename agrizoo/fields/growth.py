"""`measure_growth`: join the tables of several flights, and write each plot's growth figures and curve."""

import datetime
import math
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from agrizoo.errors import UsageError
from agrizoo.fields.curves import Axes, Curve, Summary, summarise
from agrizoo.fields.flights import PlotFlights, Season, read_season
from agrizoo.fields.spreadsheets import parse_dates
from agrizoo.files import FilePath, as_path
from agrizoo.imagery import html
from agrizoo.log import log
from agrizoo.results_folder import ResultsFolder

type Date = str | datetime.date
TABLE, CURVES, REPORT = "growth.csv", "curves.csv", "growth.html"
MAX_CHARTS, MAX_LINES = 300, 2000
DATED = {"emergence_date": "emergence_day", "full_canopy_date": "full_canopy_day"}
LIMITS = (
    "The orange ramp is 0 until emergence, rises in a straight line to full canopy, and is then flat. It suits cover "
    "and height. It needs two flights on the rise, and two after it. Its days are estimates, not observations."
)


def measure_growth(
    tables: FilePath | Sequence[FilePath],
    out: FilePath,
    *,
    trait: str | None = None,
    planted: Date | None = None,
    dates: Sequence[Date] = (),
    id_column: str | None = None,
) -> list[dict[str, Any]]:
    """Join flights by plot and date, and write `growth.csv`, `curves.csv` and `growth.html`.

    Args:
        tables: CSV files with a line for each plot and flight, such as the `plots.csv` of `predict` or `height`.
        out: the folder for the results.
        trait: the column to follow. By default, the cover of the crop, or else its height.
        planted: the date of planting, which is day 0. Without it, a column `DAP` is used as it is, and dates are
            counted from the first flight.
        dates: the date of each table. By default, it is in a column `DAP` or `date`, or in the names of the files.
        id_column: the column that names the plot. By default `plot`, or else `feature`.

    Returns:
        The rows of `growth.csv`: each plot's attributes, `auc`, `emergence_day`, `full_canopy_day` and other figures.
        A figure that the flights do not determine is None.
    """
    paths = [as_path(path) for path in ([tables] if isinstance(tables, str | os.PathLike) else tables)]
    if not paths or (dates and len(dates) != len(paths)):
        raise UsageError(f"There are {len(paths)} tables and {len(dates)} dates. Give --date for each table, or none.")
    season = read_season(paths, trait, id_column, parse_dates(list(map(str, dates)), "--date") if dates else ())
    zero = _day_zero(season, None if planted is None else parse_dates([str(planted)], "--planted")[0])
    curves = [_curve(plot, zero) for plot in season.plots]
    if max(len(curve.days) for curve in curves) < 2:
        raise UsageError(
            f"{paths[0]}: no plot has a {season.trait} on two days. Pass the tables of all flights, and check that "
            "they name the plots alike."
        )
    summaries = summarise(curves, [plot.trial for plot in season.plots])
    labels = _labels(season)
    rows = [label | _figures(summary, zero) for label, summary in zip(labels, summaries, strict=True)]
    points = [
        label | {"day": day} | ({"date": _date(zero, day)} if zero else {}) | {season.trait: value}
        for label, curve in zip(labels, curves, strict=True)
        for day, value in zip(curve.days.tolist(), curve.values.tolist(), strict=True)
    ]
    for column, cause in (("auc", "early or late flights"), ("emergence_day", "two flights during their rise")):
        if lacking := sum(row[column] is None for row in rows):
            log.warning("%d of %d plots have no %s, because they lack %s.", lacking, len(rows), column, cause)
    with ResultsFolder(as_path(out), "growth") as folder:
        folder.require_summaries(TABLE, CURVES, REPORT)
        page = _report(season, zero, curves, summaries, rows)
        folder.write_table(TABLE, {tuple(paths): rows}, about={"trait": season.trait})
        folder.write_table(CURVES, {tuple(paths): points})
        folder.write_summary(REPORT, page)
    return rows


def _day_zero(season: Season, planted: datetime.date | None) -> datetime.date | None:
    """Return the date that days count from, or None if the tables have only days."""
    moments = {when for plot in season.plots for when in plot.flights}
    dates = [when for when in moments if isinstance(when, datetime.date)]
    if not dates:
        return planted
    if planted is None:
        if len(dates) < len(moments):
            raise UsageError("Some tables have days after planting, and others have dates. Give --planted.")
        log.warning("Days count from the first flight, on %s. For days after planting, give --planted.", min(dates))
    elif planted >= max(dates):
        raise UsageError(f"--planted {planted} is not before the last flight, on {max(dates)}. Check the date.")
    return planted or min(dates)


def _curve(plot: PlotFlights, zero: datetime.date | None) -> Curve:
    by_day = PlotFlights(plot.trial, plot.name, {})
    for when, measurement in plot.flights.items():
        by_day.add(float((when - zero).days) if isinstance(when, datetime.date) and zero else when, measurement)
    return Curve(*np.array(sorted((day, each.value) for day, each in by_day.flights.items())).reshape(-1, 2).T)


def _labels(season: Season) -> list[dict[str, Any]]:
    """Return the first columns of each plot's rows. An attribute that is named like a figure gets a prefix."""
    names: dict[str, str] = {}
    taken = {*Summary._fields, *DATED, "day", "date", "trait", season.trait}
    for title in dict.fromkeys(title for plot in season.plots for title in plot.attributes):
        name = title
        while name in taken or name in names.values():
            name = f"plot_{name}"
        names[title] = name
    return [{name: plot.attributes.get(title) for title, name in names.items()} for plot in season.plots]


def _figures(summary: Summary, zero: datetime.date | None) -> dict[str, Any]:
    row = {name: None if math.isnan(value) else value for name, value in summary._asdict().items()}
    return row | {name: _date(zero, row[day]) for name, day in DATED.items() if zero}


def _date(zero: datetime.date, day: float | None) -> str | None:
    try:
        return None if day is None else str(zero + datetime.timedelta(round(day)))
    except OverflowError:
        raise UsageError(f"Day {day:g} after {zero} is not a date. Check the days in the tables.") from None


def _report(
    season: Season,
    zero: datetime.date | None,
    curves: list[Curve],
    summaries: list[Summary],
    rows: list[dict[str, Any]],
) -> str:
    axes, flown = Axes(curves), [index for index, curve in enumerate(curves) if len(curve.days)]
    charts = []
    for index in flown[:MAX_CHARTS]:
        plot, row = season.plots[index], rows[index]
        days = [f"{name.removesuffix('_day')} {row[name]:.1f}" for name in DATED.values() if row[name] is not None]
        caption = ", ".join([f"{plot.trial} {plot.name}".strip(), *days]).replace("full_canopy", "full canopy")
        charts.append(axes.chart([curves[index]], caption, summaries[index]))
    together = [curves[index] for index in flown[:: math.ceil(len(flown) / MAX_LINES)]]
    day_zero = f"days after {zero}" if zero else "day"
    parts = [
        html.limits("Limits.", LIMITS),
        f"<div class=images>{axes.chart(together, f'{season.trait} by {day_zero}, in {len(together):,} plots')}</div>",
        f"<h2>Each plot</h2><p>{len(charts)} of {len(flown):,} are shown.</p>",
        f"<div class=images>{''.join(charts)}</div>",
        "<h2>Figures</h2>",
        html.table(rows, TABLE),
    ]
    return html.page(f"Growth of {season.trait}", parts)
