"""Formatting text and tables for terminals, Markdown and spreadsheets. A user's text is always escaped."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

type Lines = Sequence[Sequence[str]]
"""A table: its header, followed by its rows."""
_PLAIN_SIGNED = re.compile(r"\s*[-+]((\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?\s?%?)?\s*", re.ASCII)
"""A number with a sign, or a sign alone, as for a missing value. Neither is a formula."""


def composed(name: str) -> str:
    """Return the name in Unicode NFC form. In file names, macOS may store an accented letter as two characters."""
    return unicodedata.normalize("NFC", name)


def printable(text: str) -> str:
    """Replace the control characters that a terminal would act on."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", text.replace("\r\n", "\n"))


def format_number(value: Any, style: str = ".3f") -> str:
    return "-" if value is None else format(value, style)


def aligned(lines: Lines) -> str:
    """Format a table for a terminal, with the first column aligned left and the others right."""
    first, *others = (max(map(len, column)) for column in zip(*lines, strict=True))
    return "\n".join(
        "  ".join([line[0].ljust(first), *map(str.rjust, line[1:], others, strict=True)]) for line in lines
    )


def markdown(text: str) -> str:
    """Return the text on one line, with everything that Markdown or HTML would interpret escaped."""
    return re.sub(r"([\\`*\[\]<>|#&~$]|(?<![^\W_])_|_(?![^\W_])|^[-+=])", r"\\\1", " ".join(text.split()))


def markdown_table(lines: Lines, left: int) -> str:
    """Format a Markdown table, with the first `left` columns aligned left and the others right."""
    header, *rows = ("| " + " | ".join(map(markdown, line)) + " |" for line in lines)
    return "\n".join([header, "|" + "---|" * left + "--:|" * (len(lines[0]) - left), *rows])


def csv_text(rows: Sequence[Mapping[str, Any]]) -> str:
    """Format rows that have the same keys as CSV, with a header. Floats have five significant digits."""
    return csv_lines([rows[0], *(row.values() for row in rows)])


def csv_lines(lines: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(_csv_cell, line) for line in lines)
    return text.getvalue()


def _csv_cell(value: str | float | None) -> str | int | None:
    if isinstance(value, str):  # A spreadsheet would run such text as a formula.
        is_formula = value.lstrip().startswith(("=", "+", "-", "@")) and not _PLAIN_SIGNED.fullmatch(value)
        return f"'{value}" if is_formula else value
    return f"{value:.5g}" if isinstance(value, float) else value


def format_area(square_metres: float) -> str:
    """Return an area in hectares, or in square metres if it is smaller than one."""
    return f"{square_metres / 10_000:.5g} ha" if square_metres >= 10_000 else f"{square_metres:.5g} m2"
