"""Splits that are given by lists of images, as Pascal VOC and YOLO have them, and not by folders."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Protocol

from agrizoo.datasets.class_lists import read_lines
from agrizoo.datasets.examples import EVERYTHING, Example
from agrizoo.datasets.image_names import ImageIndex, as_split
from agrizoo.datasets.layout import subfolders
from agrizoo.datasets.yolo import read_yaml
from agrizoo.errors import DatasetError, ImageError
from agrizoo.log import log

_LIST_FOLDERS = ("imagesets/segmentation", "imagesets", "splits", "split", "lists", "", "imagesets/main")
_LIST_NAME = re.compile(r"(?:autosplit_)?(.+?)(?:[_-](?:list|files|ids|images|split))?\.txt", re.IGNORECASE)
type Listing = Callable[[], list[Example]]


class Folder(Protocol):
    """One split as the folders make it."""

    def images(self) -> list[Path]: ...

    def examples(self, only: frozenset[Path] | None = None) -> list[Example]:
        """Return its examples. With `only`, other images and their labels are not looked at."""


def listed_split(file: Path) -> str | None:
    """Return the split whose images a text file lists, going by its name."""
    match = _LIST_NAME.fullmatch(file.name)
    return match and ("trainval" if match[1].lower() == "trainval" else as_split(match[1]))


def apply_lists(root: Path, yaml: Path | None, folders: Mapping[str, Folder]) -> dict[str, Listing]:
    """Return a function that lists each split. An image that no list names stays in the split of its folder."""
    sources = (_named_in_yaml(yaml) if yaml else {}) or ({} if "val" in folders else _found_by_name(root))
    if not sources:
        return {name: folder.examples for name, folder in folders.items()}
    images = {name: folder.images() for name, folder in folders.items()}
    everything = [image for part in images.values() for image in part]
    index = ImageIndex(root, everything)
    members: dict[str, set[Path]] = {name: set() for name in sources}
    problems: dict[str, list[str]] = {name: [] for name in sources}
    for name, paths in sources.items():
        for path in paths:
            if path.is_dir():
                members[name].update(_inside(path, everything))
                continue
            for line in read_lines(path):
                try:
                    members[name].add(index.find(_image_in(line, index), path, name))
                except ImageError as error:
                    problems[name].append(str(error))
    if "trainval" in members:
        members["train"], problems["train"] = members.pop("trainval") - members.get("val", set()), problems["trainval"]
    if members.get("val") and members["val"] == members.get("train"):  # YOLO demands a val, so people repeat train.
        log.warning("%s: val lists the images of train, so it is not used.", root)
        del members["val"]
    members = {name: found for name, found in members.items() if found or problems[name]}

    listed = set().union(*members.values())
    with_a_list = set(members)
    for name, part in images.items():
        split, rest = "train" if name == EVERYTHING and with_a_list else name, set(part) - listed
        if rest and split in with_a_list:
            log.info("%d images are in no split's list and are left out, such as %s.", len(rest), min(rest))
        elif rest:
            members.setdefault(split, set()).update(rest)

    def examples(name: str) -> list[Example]:
        if problems.get(name):
            raise DatasetError("\n".join(problems[name]))
        parts = ((folder, frozenset(members[name].intersection(images[key]))) for key, folder in folders.items())
        return [example for folder, only in parts if only for example in folder.examples(only)]

    return {name: partial(examples, name) for name in members} or {
        name: each.examples for name, each in folders.items()
    }


def _inside(folder: Path, images: list[Path]) -> list[Path]:
    real = folder.resolve()
    return [image for image in images if image.is_relative_to(folder) or image.parent.resolve().is_relative_to(real)]


def _image_in(line: str, index: ImageIndex) -> str:
    """Return the image that a line names. Its mask or its class may follow it."""
    choices = (line, re.split(r"[\t,;]", line)[0].strip(), line.rsplit(maxsplit=1)[0], line.split()[0])
    return next(filter(index.candidates, choices), line)


def _found_by_name(root: Path) -> dict[str, list[Path]]:
    for place in _LIST_FOLDERS:
        folder: Path | None = root
        for name in filter(None, place.split("/")):
            folder = folder and subfolders(folder).get(name)
        files = sorted(folder.iterdir()) if folder else []
        if lists := {split: [file] for file in files if (split := listed_split(file)) and file.is_file()}:
            if "train" in lists:
                lists.pop("trainval", None)
            return lists
    return {}


def _named_in_yaml(yaml: Path) -> dict[str, list[Path]]:
    """Return the folders and the lists that a YOLO dataset names for each split, as far as they exist."""
    content, sources = read_yaml(yaml), dict[str, list[Path]]()
    for key, value in content.items():
        if split := as_split(key):
            entries = [entry for entry in (value if isinstance(value, list) else [value]) if entry]
            paths = [path for entry in entries if (path := _near(yaml.parent, f"{content.get('path', '')}/{entry}"))]
            if paths:
                sources[split] = paths
    return sources


def _near(root: Path, entry: str) -> Path | None:
    """Return the longest end of a path that exists in `root`. Its start is often from another machine."""
    parts = [part for part in re.split(r"[\\/]", entry) if part not in ("", ".", "..") and ":" not in part]
    for start in range(len(parts)):
        is_last_folder_only = start == len(parts) - 1 and start > 0 and as_split(parts[-2])  # `images` of `val/images`
        if (path := root.joinpath(*parts[start:])).exists() and not is_last_folder_only:
            return path if path.is_dir() or path.suffix.lower() == ".txt" else None
    return None
