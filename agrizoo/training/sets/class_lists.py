"""The files that list a set's classes, and perhaps the colour of each."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agrizoo.errors import DatasetError, UsageError
from agrizoo.files import read_table, read_text
from agrizoo.spec import MAX_CLASSES, require_names
from agrizoo.text import composed
from agrizoo.training.sets.layout import find_file

_COLOURED = re.compile(r"(.+?)[\s,;:]+(?:#([0-9a-fA-F]{6})|\(?(\d{1,3})[\s,;]+(\d{1,3})[\s,;]+(\d{1,3})\)?)(?::.*)?")
_NUMBERED = re.compile(r"(\d{1,3})(?:\s*[:=,;)]|\.?\s+-?)\s*([^\W\d].*)")


class ClassList(NamedTuple):
    names: tuple[str, ...] | None = None
    colours: tuple[int, ...] | None = None


def read_lines(path: Path) -> list[str]:
    """The lines that are not blank."""
    return [line.strip() for line in composed(read_text(path)).splitlines() if line.strip()]


def read_classes(root: Path, task: str) -> ClassList:
    """From `classes.txt`, CVAT's `labelmap.txt`, `class_dict.csv` or Roboflow's `_classes.csv`."""
    others = ("labelmap.txt", "class_dict.csv", "_classes.csv") if task == "segmentation" else ()
    if (path := find_file(root, "classes.txt", *others)) is None:
        return ClassList()
    match path.name.lower():
        case "_classes.csv":
            rows = sorted((_byte(path, value), name) for value, name in _columns(path, "pixel value", "class"))
            if [value for value, _ in rows] != list(range(len(rows))):
                raise DatasetError(f"{path}: its pixel values must count up from 0. List every class once.")
            found = ClassList(tuple(name for _, name in rows))
        case "class_dict.csv":
            table = _columns(path, "name", "r", "g", "b")
            found = ClassList(tuple(row[0] for row in table), tuple(_colour(path, row[1:]) for row in table))
        case kind:
            lines = [line for line in read_lines(path) if kind == "classes.txt" or line[0] != "#"]
            found = _of_lines(path, _by_their_numbers(path, lines) if task == "segmentation" else lines)
    if found.colours and len(set(found.colours)) < len(found.colours):
        raise DatasetError(f"{path}: two classes have the same colour. Give each its own.")
    try:
        require_names("classes", found.names or (), 1, MAX_CLASSES[task])
    except UsageError as error:
        raise DatasetError(f"{path}: {error} List one class a line, from index 0, the background included.") from None
    return found


def _columns(path: Path, *names: str) -> list[list[str]]:
    header, *rows = read_table(path)
    places = {title.lower(): place for place, title in enumerate(header)}
    if not places.keys() >= set(names):
        raise DatasetError(f"{path}: its first row must name the columns {', '.join(names)}.")
    return [["".join(row[places[name] : places[name] + 1]) for name in names] for row in rows]


def _by_their_numbers(path: Path, lines: list[str]) -> list[str]:
    """If every line starts with a mask's value, as in `0: soil`, the rest of each in the order of those."""
    rows = sorted((int(match[1]), match[2]) for line in lines if (match := _NUMBERED.fullmatch(line)))
    if len(rows) < len(lines):
        return lines
    if [number for number, _ in rows] != list(range(len(rows))):
        raise DatasetError(f"{path}: its numbers must count up from 0. List every class once, the background included.")
    return [rest for _, rest in rows]


def _of_lines(path: Path, lines: list[str]) -> ClassList:
    """Names, with their colours if every line ends in one."""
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
    raise DatasetError(f"{path}: '{text}' stands where a whole number from 0 to 255 is needed.")
