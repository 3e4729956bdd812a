"""`results.csv` and `plots.csv`."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from agrizoo.errors import OutputError
from agrizoo.imagery.image import Array
from agrizoo.inference.results import Classification, cover_of_counts, severity_of_cover
from agrizoo.spec import ModelSpec
from agrizoo.text import csv_text
from agrizoo.writing import write_text

type Row = dict[str, Any]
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


def empty_row(spec: ModelSpec, on_map: bool) -> Row:
    if spec.task == "classification":
        return dict.fromkeys(["label", "score"])
    columns = [*(f"{name}_percent" for name in spec.classes), *_severity_columns(spec.cover_of or {}).values()]
    return dict.fromkeys([*columns, *(f"{name}_m2" for name in spec.classes if on_map)])


def _severity_columns(cover_of: Mapping[str, str]) -> dict[str, str]:
    return {part: f"{part}_percent_of_{thing}" for part, thing in cover_of.items()}


def cover_row(spec: ModelSpec, counts: Array, areas: Array | None = None) -> Row:
    """From the pixels, and the square metres, of each value. Where nothing has data there are no figures."""
    cover, cover_of = cover_of_counts(counts, spec.classes), spec.cover_of or {}
    severity = severity_of_cover(cover, cover_of)
    shares = {f"{name}_percent": share for name, share in cover.items()}
    shares |= {column: severity[part] for part, column in _severity_columns(cover_of).items()}
    row = {column: 100 * share for column, share in shares.items() if not math.isnan(share)}
    if row and areas is not None:
        row |= {f"{name}_m2": area for name, area in zip(spec.classes, areas.tolist(), strict=False)}
    return row


def class_row(result: Classification) -> Row:
    return {"label": result.label, "score": result.scores[result.label]}
