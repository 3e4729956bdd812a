"""The files that list a dataset's classes, with their mask values or colours."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agrizoo.datasets.layout import find_file
from agrizoo.errors import DatasetError, UsageError
from agrizoo.files import read_table, read_text
from agrizoo.imagery.colours import named_background, names_an_object
from agrizoo.spec import MAX_CLASSES, NODATA, numbered_classes, require_names
from agrizoo.text import composed

IGNORED = "__ignore__"
"""LabelMe's name for pixels without a label."""
SEGMENTATION_LISTS = (
    "labelmap.txt",
    "label_colors.txt",
    "class_names.txt",
    "label_names.txt",
    "class_dict.csv",
    "_classes.csv",
)
_COLOURED = re.compile(r"(.+?)[\s,;:]+(?:#([0-9a-fA-F]{6})|\(?(\d{1,3})[\s,;]+(\d{1,3})[\s,;]+(\d{1,3})\)?)(?::.*)?")
_NUMBERED = re.compile(r"(\d{1,3})(?:\s*[:=,;)]|\.?\s+-?)\s*([^\W\d].*)")


class ClassList(NamedTuple):
    names: tuple[str, ...] | None = None
    colours: tuple[int, ...] | None = None
    values: tuple[int, ...] | None = None


def read_lines(path: Path) -> list[str]:
    """Return the lines of a text file that are not blank."""
    return [line.strip() for line in composed(read_text(path)).splitlines() if line.strip()]


def read_classes(root: Path, task: str) -> ClassList:
    """Read `classes.txt`, or the list that CVAT, LabelMe or Roboflow exports."""
    others = SEGMENTATION_LISTS if task == "segmentation" else ()
    if (path := find_file(root, "classes.txt", *others)) is None:
        return ClassList()
    match path.name.lower():
        case "_classes.csv":
            rows = [(_byte(path, value), name) for value, name in _columns(path, "pixel value", "class")]
            found = _in_order_of_value(path, rows)
        case "label_colors.txt":
            lines = [re.sub(r"^(\d+ \d+ \d+) (.+)", r"\2 \1", line) for line in read_lines(path)]
            found = _parse_class_lines(path, lines)
        case "class_dict.csv":
            table = _columns(path, "name", "r", "g", "b")
            found = ClassList(tuple(row[0] for row in table), tuple(_colour(path, row[1:]) for row in table))
        case kind:
            lines = [line for line in read_lines(path) if kind == "classes.txt" or line[0] != "#"]
            lines = [line.removesuffix(":::") for line in lines if line != IGNORED]
            rows = [(int(match[1]), match[2]) for line in lines if (match := _NUMBERED.fullmatch(line))]
            is_numbered = task == "segmentation" and lines and len(rows) == len(lines)
            found = _in_order_of_value(path, rows) if is_numbered else _parse_class_lines(path, lines)
    if found.colours and len(set(found.colours)) < len(found.colours):
        raise DatasetError(f"{path}: two classes have the same colour. Give each its own.")
    try:
        require_names("classes", found.names or (), 1, MAX_CLASSES[task])
    except UsageError as error:
        raise DatasetError(f"{path}: {error} List one class per line, from index 0, the background included.") from None
    return found


def _columns(path: Path, *names: str) -> list[list[str]]:
    header, *rows = read_table(path)
    column = {title.lower(): index for index, title in enumerate(header)}
    if not column.keys() >= set(names):
        raise DatasetError(f"{path}: its first row must name the columns {', '.join(names)}.")
    return [["".join(row[column[name] : column[name] + 1]) for name in names] for row in rows]


def _in_order_of_value(path: Path, rows: list[tuple[int, str]]) -> ClassList:
    """Sort classes by their mask values. A list may leave out 0 for the background, and may name the ignored 255."""
    kept = sorted(row for row in rows if row[0] != NODATA or len(rows) <= 2 or names_an_object(row[1]))
    values, found = tuple(value for value, _ in kept), _parse_class_lines(path, [line for _, line in kept])
    if len(set(values)) < len(values):
        raise DatasetError(f"{path}: two classes have the same number. Give each its own.")
    if found.names and values[0] and named_background(found.names) is None and not found.colours:
        values, found = (0, *values), ClassList((numbered_classes(2)[0], *found.names))
    return found if values in (tuple(range(len(values))), (0, NODATA)) else found._replace(values=values)


def _parse_class_lines(path: Path, lines: list[str]) -> ClassList:
    """Return the class names, with their colours if every line ends in a colour."""
    matches = [match for line in lines if (match := _COLOURED.fullmatch(line))]
    if not lines or len(matches) < len(lines):
        return ClassList(tuple(lines))
    colours = (int(match[2], 16) if match[2] else _colour(path, match.groups()[2:]) for match in matches)
    return ClassList(tuple(match[1] for match in matches), tuple(colours))


def _colour(path: Path, parts: Sequence[str]) -> int:
    return int.from_bytes(_byte(path, part) for part in parts)


def _byte(path: Path, text: str) -> int:
    with suppress(ValueError):
        if float(text) in range(256):
            return int(float(text))
    raise DatasetError(f"{path}: '{text}' is not an integer from 0 to 255. Correct it.")
