"""The files that list a set's classes, and perhaps the colour of each."""

import csv
import re
from pathlib import Path
from typing import NamedTuple

from agrizoo.errors import DatasetError, UsageError
from agrizoo.spec import MAX_CLASSES, require_names
from agrizoo.training.sets.layout import find_file

_COLOURED = re.compile(r"(.+?)[\s,;:]+(?:#([0-9a-fA-F]{6})|\(?(\d{1,3})[\s,;]+(\d{1,3})[\s,;]+(\d{1,3})\)?)(?::.*)?")


class ClassList(NamedTuple):
    names: tuple[str, ...] | None = None
    colours: tuple[int, ...] | None = None


def read_lines(path: Path) -> list[str]:
    """The lines that are not blank."""
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeError:
        text = "\0"
    if "\0" in text:  # as UTF-16 has
        raise DatasetError(f"{path}: it is not UTF-8 text. Save it again as UTF-8.")
    return [line.strip() for line in text.splitlines() if line.strip()]


def read_classes(root: Path, task: str) -> ClassList:
    """From `classes.txt`, CVAT's `labelmap.txt`, `class_dict.csv` or Roboflow's `_classes.csv`."""
    others = ("labelmap.txt", "class_dict.csv", "_classes.csv") if task == "segmentation" else ()
    if (path := find_file(root, "classes.txt", *others)) is None:
        return ClassList()
    lines, kind = read_lines(path), path.name.lower()
    if kind == "_classes.csv":
        rows = {row[0].strip(): row[-1].strip() for row in csv.reader(lines[1:])}
        lines = [rows.get(str(value), "") for value in range(len(rows))]
    elif kind != "classes.txt":
        lines = [line for line in lines if not line.startswith("#") and _COLOURED.fullmatch(line)]
    found = ClassList(tuple(lines))
    if lines and len(matches := [match for line in lines if (match := _COLOURED.fullmatch(line))]) == len(lines):
        found = ClassList(tuple(match[1] for match in matches), tuple(_colour(path, match) for match in matches))
        if len(set(found.colours or ())) < len(lines):
            raise DatasetError(f"{path}: two classes have the same colour. Give each its own.")
    try:
        require_names("classes", found.names or (), 1, MAX_CLASSES[task])
    except UsageError as error:
        raise DatasetError(f"{path}: {error} List one class a line, from index 0, the background included.") from None
    return found


def _colour(path: Path, match: re.Match[str]) -> int:
    try:
        return int(match[2], 16) if match[2] else int.from_bytes(map(int, match.groups()[2:]))
    except ValueError:
        raise DatasetError(f"{path}: the colour of {match[1]} has a part above 255.") from None
