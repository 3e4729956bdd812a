"""Read tables of measurements, and join their lines by plot and by day."""

import datetime
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from agrizoo.errors import UsageError, suggest
from agrizoo.fields.field_books import PLOT_TITLES, bare_title
from agrizoo.fields.spreadsheets import parse_dates, parse_numbers
from agrizoo.files import read_table

MAX_FLIGHTS = 1000
_IDS = (*PLOT_TITLES, "feature")
_TRIALS = ("trial", "trialname", "experiment", "study", "studyname", "location", "site")
_DAYS = ("dap", "das", "daysafterplanting", "daysaftersowing", "days", "day")
_DATES = ("date", "flightdate")
_TRAITS = ("croppercent", "plantpercent", "canopy", "canopycover", "cover", "heightp95m", "height", "plants")
_OF_ONE_FLIGHT = re.compile(r"file|plants|.*_(percent|percent_of_.*|pixels|mean|m|m2|m3)")
"""The columns of agrizoo's tables that describe a flight, even if they happen to be the same in all."""
_DATE_IN_NAME = re.compile(r"(?<!\d)((?:19|20)\d\d)([-_.]?)(0[1-9]|1[0-2])\2([0-3]\d)(?:\d{4}|\d{6})?(?!\d)")

type When = float | datetime.date


class Measurement(NamedTuple):
    """One plot on one day."""

    value: float
    valid_percent: float
    path: Path


@dataclass
class PlotFlights:
    """All that the tables say about one plot."""

    trial: str
    name: str
    attributes: dict[str, str]
    flights: dict[When, Measurement] = field(default_factory=dict)

    def add(self, when: When, new: Measurement) -> None:
        """Add a measurement. Where two rasters of one day overlap, keep the one that shows more of the plot."""
        old = self.flights.get(when)
        if old is None or new.valid_percent > old.valid_percent:
            self.flights[when] = new
        elif new.valid_percent == old.valid_percent and new.value != old.value:
            places = " and ".join(dict.fromkeys(map(str, (old.path, new.path))))
            day = f"day {when:g}" if isinstance(when, float) else when
            raise UsageError(
                f"{places}: plot '{self.name}' has both {old.value:g} and {new.value:g} for {day}. Keep one flight a "
                "day, or name a column that tells the plots apart with --id-column."
            )
        if len(self.flights) > MAX_FLIGHTS:
            raise UsageError(f"{new.path}: plot '{self.name}' has more than the limit of {MAX_FLIGHTS:,} dates.")


class Season(NamedTuple):
    """The joined tables."""

    trait: str
    plots: list[PlotFlights]


class _Table:
    """A CSV file whose columns are found by title, whatever their case and spacing."""

    def __init__(self, path: Path, id_column: str | None) -> None:
        lines, ids = read_table(path), [bare_title(id_column)] if id_column else _IDS
        start = next((at for at, line in enumerate(lines) if set(map(bare_title, line)) & set(ids)), 0)  # skips titles
        self.path, self.header = path, lines[start]
        self.lines = [
            line + [""] * (len(self.header) - len(line)) for line in lines[start + 1 :] if line != self.header
        ]
        self.id = self.require(ids, id_column or "plot", "--id-column")
        if not self.lines:
            raise UsageError(f"{path}: it has no lines under its header. Pass the table of a flight.")
        for line in self.lines:
            if any(line[len(self.header) :]):
                raise UsageError(f"{path}: the line '{','.join(line)}' has more cells than the header. Correct it.")
            if not line[self.id]:
                raise UsageError(f"{path}: the line '{','.join(line)}' names no plot. Delete it, or see --id-column.")

    def find(self, titles: Sequence[str]) -> int | None:
        """Return the index of the first of these columns that the table has."""
        bare = list(map(bare_title, self.header))
        for title in titles:
            if bare.count(title) > 1:
                raise UsageError(f"{self.path}: it has two columns '{self.header[bare.index(title)]}'. Rename one.")
            if title in bare:
                return bare.index(title)
        return None

    def require(self, titles: Sequence[str], wanted: str, option: str) -> int:
        if (index := self.find(titles)) is None:
            hint = suggest(wanted, self.header)
            raise UsageError(f"{self.path}: it has no column '{wanted}'. {hint} Name the right one with {option}.")
        return index

    def cells(self, index: int | None) -> list[str]:
        return ["" if index is None else line[index] for line in self.lines]

    def numbers(self, index: int) -> list[float]:
        return parse_numbers(self.cells(index), f"{self.path}, column {self.header[index]}")


def read_season(
    paths: Sequence[Path], trait: str | None, id_column: str | None, dates: Sequence[datetime.date] = ()
) -> Season:
    """Join the tables. `dates` has the date of each table, or is empty if the tables say it themselves."""
    plots: dict[tuple[str, str], PlotFlights] = {}
    varying: set[str] = set()
    for number, path in enumerate(paths):
        table = _Table(path, id_column)
        column = table.require([bare_title(trait)] if trait else _TRAITS, trait or "plant_percent", "--trait")
        trait, id_column = trait or table.header[column], id_column or table.header[table.id]
        days = [dates[number]] * len(table.lines) if dates else _days_of(table)
        skipped = {column, table.find(_DAYS), table.find(_DATES)}
        kept = {
            title: index
            for index, title in enumerate(table.header)
            if title and index not in skipped and not _OF_ONE_FLIGHT.fullmatch(title)
        }
        for line, trial, when, measurement in zip(
            table.lines, table.cells(table.find(_TRIALS)), days, _measurements(table, column), strict=True
        ):
            # A spreadsheet that saves a table again turns 007 into 7.
            key = trial, re.sub(r"^0*(\d+)(\.0)?$", r"\1", line[table.id])
            plot = plots.setdefault(key, PlotFlights(trial, line[table.id], {}))
            for title, index in kept.items():
                if plot.attributes.setdefault(title, line[index]) != line[index] and index != table.id:
                    varying.add(title)
            if not math.isnan(measurement.value):
                plot.add(when, measurement)
    assert trait
    for plot in plots.values():
        plot.attributes = {title: value for title, value in plot.attributes.items() if title not in varying}
    return Season(trait, list(plots.values()))


def _measurements(table: _Table, column: int) -> Iterator[Measurement]:
    valid = table.find(["validpercent"])
    percents = [100.0] * len(table.lines) if valid is None else table.numbers(valid)
    for value, percent in zip(table.numbers(column), percents, strict=True):
        yield Measurement(value, percent, table.path)


def _days_of(table: _Table) -> Sequence[When]:
    """Return each line's days after planting or its date, from a column, or else from the names of the files."""
    if (index := table.find(_DAYS)) is not None:
        days = table.numbers(index)
        if any(map(math.isnan, days)):
            raise UsageError(f"{table.path}: a line has no {table.header[index]}. Fill it in, or delete the line.")
        return days
    files = table.cells(table.find(["file"]))
    named = {file: _date_in(file) or _date_in(str(table.path)) for file in set(files)}
    index = table.find(_DATES)
    # In agrizoo's own tables, a column `date` is copied from the plot file, so it is the same for every flight.
    if index is not None and not (table.header[:2] == ["file", "feature"] and all(named.values())):
        return parse_dates(table.cells(index), f"{table.path}, column {table.header[index]}")
    if not all(named.values()):
        raise UsageError(
            f"{table.path}: it has no column DAP or date, and no date such as 2026-06-14 in the names of its files. "
            "Give --date once for each table."
        )
    return [date for file in files if (date := named[file])]


def _date_in(name: str) -> datetime.date | None:
    """Return the last date in a path. An earlier one is more likely a folder of the whole season."""
    found = _DATE_IN_NAME.findall(name)
    if not found:
        return None
    year, _, month, day = found[-1]
    return parse_dates([f"{year}-{month}-{day}"], name)[0]
