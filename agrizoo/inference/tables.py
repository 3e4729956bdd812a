"""The columns and rows of `results.csv`, `plots.csv` and `leaves.csv`."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from agrizoo.imagery.image import Array
from agrizoo.imagery.signatures import is_signed
from agrizoo.inference.leaves import is_leaf_model
from agrizoo.inference.results import Classification, Leaf, cover_of_counts, severity_of_cover
from agrizoo.spec import ModelSpec

type Row = dict[str, Any]
TABLE, PLOT_TABLE, LEAF_TABLE, REPORT = "results.csv", "plots.csv", "leaves.csv", "report.html"
FIRST_COLUMNS = ("file", "output", "error")
PLOT_COLUMNS = ("file", "feature")
UNLIKE_COLUMN, LEAVES_COLUMN = "unlike_percent", "leaves"


def is_result(path: Path) -> bool:
    """Return whether a file has agrizoo's signature. For a table, that is its first columns."""
    columns = {TABLE: FIRST_COLUMNS, PLOT_TABLE: PLOT_COLUMNS}.get(path.name)
    if columns is None or not path.is_file():
        return is_signed(path)
    with path.open("rb") as file:
        return bool(re.search("\\W+".join(columns).encode(), file.readline(100)))


def empty_row(spec: ModelSpec, with_areas: bool, checked: bool = False) -> Row:
    """Return a model's result columns, without values. `checked` says whether the input check is on."""
    if spec.task == "classification":
        return dict.fromkeys(["label", "score"])
    columns = [*(f"{name}_percent" for name in spec.classes), *_severity_columns(spec.cover_of or {}).values()]
    if is_leaf_model(spec):
        columns.append(LEAVES_COLUMN)
    if with_areas:
        columns += [f"{name}_m2" for name in spec.classes]
    if with_areas and checked:
        columns.append(UNLIKE_COLUMN)
    return dict.fromkeys(columns)


def _severity_columns(cover_of: Mapping[str, str]) -> dict[str, str]:
    return {part: f"{part}_percent_of_{parent}" for part, parent in cover_of.items()}


def cover_row(spec: ModelSpec, counts: Array, areas: Array | None = None) -> Row:
    """Return a mask's row from the pixel count and the area of each value. It is empty if no pixel has data."""
    cover, cover_of = cover_of_counts(counts, spec.classes), spec.cover_of or {}
    severity = severity_of_cover(cover, cover_of)
    fractions = {f"{name}_percent": fraction for name, fraction in cover.items()}
    fractions |= {column: severity[part] for part, column in _severity_columns(cover_of).items()}
    row = {column: 100 * fraction for column, fraction in fractions.items() if not math.isnan(fraction)}
    if row and areas is not None:
        row |= {f"{name}_m2": area for name, area in zip(spec.classes, areas.tolist(), strict=False)}
    return row


def leaf_rows(spec: ModelSpec, leaves: Sequence[Leaf]) -> list[Row]:
    """Return the rows of one photo in `leaves.csv`, without the column `file`."""
    columns = _severity_columns(spec.cover_of or {})
    return [
        {"leaf": number, "x": leaf.x, "y": leaf.y, "pixels": leaf.pixels}
        | {columns[part]: None if math.isnan(fraction) else 100 * fraction for part, fraction in leaf.severity.items()}
        for number, leaf in enumerate(leaves, 1)
    ]


def class_row(result: Classification) -> Row:
    """Return a classifier's row."""
    return {"label": result.label, "score": result.scores[result.label]}
