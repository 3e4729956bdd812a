"""`results.csv` and `plots.csv`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from agrizoo.errors import OutputError
from agrizoo.text import csv_text
from agrizoo.writing import write_text

Row = dict[str, Any]
FIRST_COLUMNS = ("file", "output", "error")
PLOT_COLUMNS = ("file", "feature")


def require_replaceable(path: Path, first_columns: Sequence[str]) -> None:
    """A table from an earlier run may be replaced. Anything else of that name is the user's."""
    if path.exists():
        with path.open("rb") as file:
            if ",".join(first_columns).encode() not in file.readline(100):
                raise OutputError(f"{path} exists, and is not a table that agrizoo wrote. Choose another --out.")


def write_table(rows: Sequence[Row], path: Path) -> None:
    write_text(path, csv_text(rows))
