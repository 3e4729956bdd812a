"""Groups of images that are too alike to be split, such as those of one plot, video or date."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path, PurePosixPath

from agrizoo.datasets.examples import Example
from agrizoo.errors import DatasetError, UsageError
from agrizoo.files import FilePath, as_path, read_table
from agrizoo.text import composed

type Groups = Callable[[Iterable[Example]], dict[Example, str]]
"""A function that returns the group of each example."""
MAX_NAMED = 5


def relative_name(image: Path, data: Path) -> str:
    """Return the path of an image inside its dataset, written in the same way on every system."""
    root = data if data.is_dir() else data.parent
    return composed(Path(os.path.relpath(image, root)).as_posix())


def is_table(rule: FilePath) -> bool:
    """Return whether the value of `--group` names a file, and is not a pattern."""
    return not isinstance(rule, str) or rule.lower().endswith((".csv", ".tsv", ".txt"))


def read_groups(rule: FilePath, data: Path) -> Groups:
    """Read the value of `--group`: a CSV file, or a regular expression for the names of the images in `data`."""
    if is_table(rule):
        group_of, fix = _from_table(as_path(rule)), f"{rule} has no group for"
    else:
        group_of, fix = _from_pattern(str(rule)), f"The pattern '{rule}' does not match"

    def groups(examples: Iterable[Example]) -> dict[Example, str]:
        names = {example: relative_name(example.image, data) for example in examples}
        found = {example: group_of(name) for example, name in names.items()}
        if missing := [names[example] for example, group in found.items() if not group]:
            raise DatasetError(f"{fix} {some_of(missing)}. Every image needs a group.")
        return found

    return groups


def some_of(names: Iterable[str]) -> str:
    """Join the first few names for a message."""
    distinct = list(dict.fromkeys(names))
    more = f" and {len(distinct) - MAX_NAMED} more" if len(distinct) > MAX_NAMED else ""
    return ", ".join(distinct[:MAX_NAMED]) + more


def _from_pattern(text: str) -> Callable[[str], str]:
    try:
        pattern = re.compile(composed(text))
    except (re.error, OverflowError, RecursionError) as error:
        raise UsageError(f"--group '{text}' is not a CSV file or a regular expression: {error}.") from error

    def group_of(name: str) -> str:
        if not (match := pattern.search(name if "/" in text else PurePosixPath(name).name)):
            return ""
        return " ".join(filter(None, match.groups())) if pattern.groups else match[0]

    return group_of


def _from_table(path: Path) -> Callable[[str], str]:
    """Read the columns `file` and `group`. A table with two columns may have other titles, or none."""
    header, *rows = read_table(path)
    titles = [title.lower() for title in header]
    if {"file", "group"} <= set(titles):
        columns = titles.index("file"), titles.index("group")
    elif len(header) == 2:
        columns, rows = (1, 0) if titles[1] == "file" or titles[0] == "group" else (0, 1), [header, *rows]
    else:
        raise UsageError(f"{path}: its first row must name the columns file and group.")
    listed, by_ending = defaultdict(set), defaultdict(set)
    first_spellings: dict[str, str] = {}
    for row in rows:
        file, group = (composed("".join(row[column : column + 1])) for column in columns)
        group = first_spellings.setdefault(" ".join(group.casefold().split()), group)
        endings = _endings(file.replace("\\", "/"))
        for ending in endings[:1]:
            listed[ending].add(group)
        for ending in endings:
            by_ending[ending].add(group)

    def group_of(name: str) -> str:
        """Match the longest part of the path. A row may have more folders than the path, or fewer, or no extension."""
        endings = _endings(name)
        spellings = (each for ending in endings for each in (ending, ending.rpartition(".")[0]))
        found = next((listed[each] for each in spellings if each in listed), set())
        found = listed.get(endings[0]) or by_ending.get(endings[0]) or found
        if len(found) > 1:
            raise DatasetError(f"{path}: {name} is in the groups {some_of(sorted(found))}. Give it one.")
        return next(iter(found), "")

    return group_of


def _endings(name: str) -> list[str]:
    """Return `a/b/c`, `b/c` and `c`, in lower case."""
    parts = PurePosixPath(name.casefold()).parts
    return ["/".join(parts[start:]) for start in range(len(parts))]
