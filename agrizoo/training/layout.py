"""Finding the parts of a labelled folder: its splits, its pairs of image and mask, and its class names."""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from agrizoo.errors import DatasetError, UsageError
from agrizoo.imagery.search import find_images
from agrizoo.spec import MAX_CLASSES, require_names

_SPLITS = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}
_MASK_SUFFIX = re.compile(r"([_.-](mask|label|gt|seg)|\.(jpe?g|png|tiff?))$")
WHOLE = "all"


class Pair(NamedTuple):
    image: Path
    mask: Path


class Split(NamedTuple):
    images: Path
    masks: Path


def split_name(name: str) -> str:
    return _SPLITS.get(name.lower(), name)


def find_splits(root: Path) -> dict[str, Split]:
    """Splits laid out as `val/images` or as `images/val`. A set without any has the one called `all`."""
    if not root.is_dir():
        raise DatasetError(f"{root}: no such folder.")
    found = [(name, _split(folder)) for name, folder in _folders(root).items() if "images" in _folders(folder)]
    if "images" in _folders(root):
        whole = _split(root)
        inner = _folders(whole.images)
        if inner and inner.keys() <= _SPLITS.keys():
            found += [(name, Split(folder, whole.masks / folder.name)) for name, folder in inner.items()]
        else:
            found.append(("train" if found else WHOLE, whole))
    if not found:
        raise DatasetError(
            f"{root} holds no labelled images. Put them in images/ and masks/, or under train/ and val/."
        )
    splits: dict[str, Split] = {}
    for name, split in found:
        if (first := splits.setdefault(split_name(name), split)) != split:
            raise DatasetError(f"{first.images} and {split.images} are both the {split_name(name)} split. Keep one.")
    return splits


def _split(folder: Path) -> Split:
    folders = _folders(folder)
    return Split(folders["images"], folders.get("masks", folder / "masks"))


def _folders(parent: Path) -> dict[str, Path]:
    return {path.name.lower(): path for path in sorted(parent.iterdir()) if path.is_dir() and path.name[0] != "."}


def find_pairs(split: Split) -> list[Pair]:
    """Pair `images/a/x.jpg` with `masks/a/x.png` or `x_mask.png`, and name every file that has no single partner."""
    if not split.masks.is_dir():
        raise DatasetError(f"{split.masks}: no such folder. Give each image a mask of the same name there.")
    images, masks = _by_stem(split.images), defaultdict[str, list[Path]](list)
    for stem, paths in _by_stem(split.masks).items():
        masks[stem if stem in images else _MASK_SUFFIX.sub("", stem)] += paths
    problems = []
    for stem in sorted(images.keys() | masks.keys()):
        found = images[stem] + masks[stem]
        if len(images[stem]) > 1 or len(masks[stem]) > 1:
            problems.append(f"{', '.join(map(str, found))}: these share a name. Keep one image and one mask.")
        elif len(found) == 1:
            missing = "mask" if images[stem] else "image"
            problems.append(f"{found[0]}: it has no {missing} of the same name. Add one, or remove this file.")
    if problems or not images:
        raise DatasetError("\n".join(problems) or f"{split.images} holds no images.")
    return [Pair(images[stem][0], masks[stem][0]) for stem in sorted(images)]


def _by_stem(folder: Path) -> defaultdict[str, list[Path]]:
    files = defaultdict(list)
    for path in find_images(folder):
        files[path.relative_to(folder).with_suffix("").as_posix().casefold()].append(path)
    return files


def read_classes(root: Path) -> tuple[str, ...] | None:
    """The names in `classes.txt`, one a line. A split that is passed on its own takes its set's."""
    folders = [root, root.resolve().parent] if root.resolve().name.lower() in _SPLITS else [root]
    path = next((path for folder in folders for path in folder.iterdir() if path.name.lower() == "classes.txt"), None)
    if path is None:
        return None
    try:
        names = tuple(line.strip() for line in path.read_text("utf-8-sig").splitlines() if line.strip())
        require_names("classes", names, 2, MAX_CLASSES["segmentation"])
    except UnicodeError:
        raise DatasetError(f"{path}: it is not UTF-8 text. Save it again as UTF-8.") from None
    except UsageError as error:
        raise DatasetError(f"{path}: {error} List one class a line, from index 0, the background included.") from None
    return names
