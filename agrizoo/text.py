"""Tables and words for terminals, pages and spreadsheets, in which a user's text stays text."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

type Lines = Sequence[Sequence[str]]
"""A header, then rows."""


def composed(name: str) -> str:
    """With each accented letter as one character. In the names of its files, macOS may give it as two."""
    return unicodedata.normalize("NFC", name)


def printable(text: str) -> str:
    """Without the control characters that a terminal would act on."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", text.replace("\r\n", "\n"))


def format_number(value: Any, style: str = ".3f") -> str:
    return "-" if value is None else format(value, style)


def aligned(lines: Lines) -> str:
    """Columns for a terminal, the first to the left and the others to the right."""
    first, *others = (max(map(len, column)) for column in zip(*lines, strict=True))
    return "\n".join(
        "  ".join([line[0].ljust(first), *map(str.rjust, line[1:], others, strict=True)]) for line in lines
    )


def markdown(words: str) -> str:
    """Words on one line, with everything that Markdown or HTML would act on escaped."""
    return re.sub(r"([\\`*\[\]<>|#&~$]|(?<![^\W_])_|_(?![^\W_])|^[-+=])", r"\\\1", " ".join(words.split()))


def markdown_table(lines: Lines, left: int) -> str:
    """The first `left` columns are to the left, and the others to the right."""
    header, *rows = ("| " + " | ".join(map(markdown, line)) + " |" for line in lines)
    return "\n".join([header, "|" + "---|" * left + "--:|" * (len(lines[0]) - left), *rows])


def csv_text(rows: Sequence[Mapping[str, Any]]) -> str:
    """Rows that have the same keys, under those keys. Fractions have five significant digits."""
    return csv_lines([rows[0], *(row.values() for row in rows)])


def csv_lines(lines: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(_csv_cell, line) for line in lines)
    return text.getvalue()


def _csv_cell(value: str | float | None) -> str | int | None:
    if isinstance(value, str):  # A spreadsheet would run such text as a formula.
        return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
    return f"{value:.5g}" if isinstance(value, float) else value
