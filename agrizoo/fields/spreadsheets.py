"""Read a column of numbers or dates as a spreadsheet saved it. The whole column decides how each cell is read."""

import datetime
import math
import re
from collections.abc import Sequence
from contextlib import suppress

from agrizoo.errors import UsageError

_MISSING = {"", ".", "-", "na", "n/a", "#n/a", "nan", "null", "none"}
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,2})?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_TIME = re.compile(r"[T ]\d\d?:\d\d.*")
_DATE_FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d.%m.%y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d-%b-%Y", "%d-%b-%y", "%d %b %Y", "%d %B %Y"),
    *("%b %d, %Y", "%B %d, %Y"),
)


def parse_numbers(cells: Sequence[str], where: str) -> list[float]:
    """Return the numbers, with NaN for each missing one. They may have a decimal comma, and a per cent sign."""
    texts = [cell.lower().replace("\N{MINUS SIGN}", "-").lstrip("'").rstrip("% \xa0") for cell in cells]
    with_comma = [text for text in texts if "," in text]
    if with_comma and all(map(_GROUPED.fullmatch, with_comma)):
        if not any("." in text for text in texts):
            raise UsageError(
                f"{where}: '{with_comma[0]}' may have a decimal comma, or be in thousands. "
                "Save the numbers with a decimal point, and without commas."
            )
        texts = [text.replace(",", "") for text in texts]
    numbers = []
    for cell, text in zip(cells, texts, strict=True):
        if text in _MISSING:
            numbers.append(math.nan)
        elif _NUMBER.fullmatch(text := text.replace(",", ".")):
            numbers.append(float(text))
        else:
            raise UsageError(f"{where}: '{cell}' is not a number. Correct it, or leave the cell empty.")
    return numbers


def parse_dates(cells: Sequence[str], where: str) -> list[datetime.date]:
    """Return the dates, which must all have one form. Raise a UsageError if day and month could be swapped."""
    texts = {cell: re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", _TIME.sub("", cell)) for cell in dict.fromkeys(cells)}
    readings = [{cell: _date(text, form) for cell, text in texts.items()} for form in _DATE_FORMATS]
    best = max(readings, key=lambda reading: sum(date is not None for date in reading.values()))
    complete = [reading for reading in readings if all(reading.values())]
    for cell, date in best.items():
        if date is None:
            raise UsageError(f"{where}: '{cell}' is not a date, or differs in form from the others. Write 2026-06-14.")
        if any(reading[cell] != date for reading in complete):
            raise UsageError(f"{where}: in '{cell}', either number could be the month. Write dates as 2026-06-14.")
    return [date for cell in cells if (date := best[cell])]


def _date(text: str, form: str) -> datetime.date | None:
    with suppress(ValueError):
        return datetime.date.strptime(text, form)
    return None
