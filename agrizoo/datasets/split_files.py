"""Split files: CSV tables that say which split each image, or each block of a raster, is in."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from agrizoo.datasets.examples import Example, LabelledSet
from agrizoo.datasets.groups import relative_name, some_of
from agrizoo.datasets.image_names import as_split
from agrizoo.errors import DatasetError
from agrizoo.files import FilePath, as_path, read_table
from agrizoo.imagery.raster_files import find_raster
from agrizoo.imagery.windows import Window, overlaps
from agrizoo.text import composed, csv_lines

SPLIT_FILE = "split.csv"
_WINDOW = re.compile(r"rows (\d{1,9}) to (\d{1,9}) columns (\d{1,9}) to (\d{1,9})")


def example_name(example: Example, data: Path) -> str:
    """Return text that identifies an image, or a block of a raster, in the dataset `data`."""
    return f"{relative_name(example.image, data)} {_window_text(example.window)}".rstrip()


def split_text(parts: Mapping[str, Sequence[Example]], data: Path, groups: Mapping[Example, str] | None = None) -> str:
    """Return the split file that holds these examples of the dataset `data`."""
    rows = [
        {"file": _as_cell(relative_name(example.image, data)), "split": part}
        | {"group": groups[example] if groups else "", "block": _window_text(example.window)}
        for part, examples in parts.items()
        for example in examples
    ]
    columns = [column for column in rows[0] if any(row[column] for row in rows)]
    return csv_lines([columns, *([row[column] for column in columns] for row in rows)])


def with_split_file(found: LabelledSet, data: Path, file: FilePath | None) -> LabelledSet:
    """Return the dataset with the splits of a file in place of its own. An image that is not listed is left out."""
    if file is None:
        return found
    path = as_path(file)
    path = path / SPLIT_FILE if path.is_dir() else path
    header, *rows = read_table(path)
    titles = [title.lower() for title in header]
    if not {"file", "split"} <= set(titles) or not rows:
        raise DatasetError(
            f"{path}: its first row must name the columns file and split, with a row for each image below."
        )
    records = [defaultdict(str, zip(titles, row, strict=False)) for row in rows]
    known = {relative_name(each.image, data): each for listing in found.splits.values() for each in listing()}
    names = [composed(record["file"]).replace("\\", "/").removeprefix("./") for record in records]
    if missing := [name for name in names if name not in known]:
        raise DatasetError(
            f"{path} lists {some_of(missing)}, which {data} does not have. Write each path from inside that folder."
        )
    parts: dict[str, list[Example]] = defaultdict(list)
    taken: dict[str, list[Window | None]] = defaultdict(list)
    for name, record in zip(names, records, strict=True):
        if not (split := as_split(record["split"])):
            problem = f"the unknown split '{record['split']}'" if record["split"] else "no split"
            raise DatasetError(f"{path}: {name} has {problem}. Write train, val or test, or remove the row.")
        example = _block(known[name], record["block"], path) if record["block"] else known[name]
        if any(not (example.window and other) or overlaps(example.window, other) for other in taken[name]):
            raise DatasetError(f"{path}: it lists {name} twice, or blocks of it that overlap. Keep one.")
        taken[name].append(example.window)
        parts[split].append(example)
    return found._replace(splits={part: examples.copy for part, examples in parts.items()})


def _as_cell(name: str) -> str:
    """Put `./` before a name that a spreadsheet would take for a formula or a number, or would trim."""
    return name if name[0].isalnum() else f"./{name}"


def _window_text(window: Window | None) -> str:
    if window is None:
        return ""
    rows, columns = window
    return f"rows {rows.start} to {rows.stop} columns {columns.start} to {columns.stop}"


def _block(example: Example, text: str, path: Path) -> Example:
    match, raster = _WINDOW.fullmatch(text), find_raster(example.image)
    if match and raster:
        top, bottom, left, right = map(int, match.groups())
        if top < bottom <= raster.grid.shape[0] and left < right <= raster.grid.shape[1]:
            return replace(example, window=(slice(top, bottom), slice(left, right)), raster=raster)
    raise DatasetError(f"{path}: '{text}' is not a block of {example.image}. Use the data that the split was made for.")
