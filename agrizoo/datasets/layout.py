"""The layout of a labelled folder: its splits, its class list, and which label file belongs to which image."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agrizoo.datasets.examples import EVERYTHING
from agrizoo.errors import DatasetError, UsageError
from agrizoo.files import read_table, read_text
from agrizoo.spec import MAX_CLASSES, require_names
from agrizoo.text import composed

_SPLIT = re.compile(r"(?:(train)(?:ing)?|(val)(?:id|idation)?|(test)(?:ing)?)(?:[_ -]?(?:\d{4}|set))?", re.IGNORECASE)
_IMAGES = ("images", "image", "imgs", "img", "jpegimages")
_LABELS = ("masks", "mask", "segmentationclass", "labels", "label", "annotations", "ann", "gt")
MASK_SUFFIX = re.compile(r"[_.-](mask|label|gt|seg)$", re.IGNORECASE)
_IMAGE_SUFFIX = re.compile(r"\.(jpe?g|png|tiff?)$")
_COLOURED = re.compile(r"(.+?)[\s,;:]+(?:#([0-9a-fA-F]{6})|\(?(\d{1,3})[\s,;]+(\d{1,3})[\s,;]+(\d{1,3})\)?)(?::.*)?")
_NUMBERED = re.compile(r"(\d{1,3})(?:\s*[:=,;)]|\.?\s+-?)\s*([^\W\d].*)")


class Split(NamedTuple):
    images: Path
    labels: Path
    """The folder of labels. It is the same as `images` if the labels are next to their images."""


def as_split(name: str) -> str | None:
    """Return `train`, `val` or `test` if the name is a usual spelling of one of them, and None otherwise."""
    match = _SPLIT.fullmatch(name)
    return match[match.lastindex or 0].lower() if match else None


def split_name(name: str) -> str:
    return as_split(name) or name.lower()


def find_splits(root: Path) -> dict[str, Split]:
    """Find splits laid out as `val`, `val/images` or `images/val`. A dataset without any has one, called `all`."""
    found = [
        (name, _split(folder))
        for name, folder in subfolders(root).items()
        if (as_split(name) and any(folder.iterdir())) or _split(folder).labels != folder
    ]
    top_level = _split(root)
    inner = subfolders(top_level.images) if top_level.images != root else {}
    if inner and all(map(as_split, inner)):
        labels = {split_name(name): folder for name, folder in subfolders(top_level.labels).items()}
        found += [(name, Split(folder, labels.get(split_name(name), folder))) for name, folder in inner.items()]
    elif top_level.images != root or not found:
        found.append(("train" if found else EVERYTHING, top_level))
    splits: dict[str, Split] = {}
    for name, split in found:
        if (first := splits.setdefault(split_name(name), split)) != split:
            raise DatasetError(f"{first.images} and {split.images} are both the {split_name(name)} split. Keep one.")
    return splits


def _split(folder: Path) -> Split:
    folders = subfolders(folder)
    images = next((folders[name] for name in _IMAGES if name in folders), folder)
    return Split(images, next((folders[name] for name in _LABELS if name in folders), images))


def subfolders(parent: Path) -> dict[str, Path]:
    folders = (path for path in sorted(parent.iterdir()) if path.is_dir())
    return {path.name.lower(): path for path in folders if not path.name.startswith((".", "__MACOSX", "@eaDir"))}


def pair_up(
    split: Split, images: Iterable[Path], labels: Iterable[Path], noun: str, optional: bool = False
) -> dict[Path, Path | None]:
    """Pair `images/a/x.jpg` with `labels/a/x.png` or `x_mask.png`, and report each file without exactly one match.

    If `optional` is true, an image may have no label. `noun` is what the errors call a label file.
    """
    image_files, label_files = _by_stem(split.images, images), defaultdict[str, list[Path]](list)
    for stem, paths in _by_stem(split.labels, labels).items():
        label_files[stem if stem in image_files else _IMAGE_SUFFIX.sub("", MASK_SUFFIX.sub("", stem))] += paths
    problems = []
    for stem in sorted(image_files.keys() | label_files.keys()):
        found = image_files[stem] + label_files[stem]
        if len(image_files[stem]) > 1 or len(label_files[stem]) > 1:
            problems.append(f"{', '.join(map(str, found))}: these share a name. Keep one image and one {noun}.")
        elif not image_files[stem] or not (label_files[stem] or optional):
            missing = noun if image_files[stem] else "image"
            problems.append(f"{found[0]}: it has no {missing} of the same name. Add one, or remove this file.")
    if problems or not image_files:
        raise DatasetError("\n".join(problems) or f"{split.images} holds no images.")
    return {image_files[stem][0]: next(iter(label_files[stem]), None) for stem in sorted(image_files)}


def _by_stem(folder: Path, paths: Iterable[Path]) -> defaultdict[str, list[Path]]:
    files = defaultdict(list)
    for path in paths:
        files[composed(path.relative_to(folder).with_suffix("").as_posix()).casefold()].append(path)
    return files


def find_file(root: Path, *names: str) -> Path | None:
    """Find the first of `names` in a dataset. If `root` is a single split, its parent folder is searched too."""
    folders = [root, root.resolve().parent] if as_split(root.resolve().name) else [root]
    folders += [folder for name, folder in subfolders(root).items() if as_split(name) or name in _LABELS]
    for folder in folders:
        files = {path.name.lower(): path for path in folder.iterdir()}
        if name := next((name for name in names if name in files), None):
            return files[name]
    return None


class ClassList(NamedTuple):
    names: tuple[str, ...] | None = None
    colours: tuple[int, ...] | None = None


def read_lines(path: Path) -> list[str]:
    """Return the lines of a text file that are not blank."""
    return [line.strip() for line in composed(read_text(path)).splitlines() if line.strip()]


def read_classes(root: Path, task: str) -> ClassList:
    """Read `classes.txt`, CVAT's `labelmap.txt`, `class_dict.csv` or Roboflow's `_classes.csv`."""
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
            found = _parse_class_lines(path, _sort_numbered_lines(path, lines) if task == "segmentation" else lines)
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


def _sort_numbered_lines(path: Path, lines: list[str]) -> list[str]:
    """If every line starts with a mask value, as in `0: soil`, sort by it and remove it."""
    rows = sorted((int(match[1]), match[2]) for line in lines if (match := _NUMBERED.fullmatch(line)))
    if len(rows) < len(lines):
        return lines
    if [number for number, _ in rows] != list(range(len(rows))):
        raise DatasetError(f"{path}: its numbers must count up from 0. List every class once, the background included.")
    return [rest for _, rest in rows]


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
