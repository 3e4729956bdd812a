"""Files that hold the labels of many images: COCO JSON, Label Studio's JSON and CVAT's XML."""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

from agrizoo.datasets import coco, cvat, label_studio
from agrizoo.datasets.examples import EVERYTHING, Example
from agrizoo.datasets.image_names import ImageIndex, as_split
from agrizoo.datasets.layout import subfolders
from agrizoo.errors import DatasetError
from agrizoo.imagery.search import find_images

SUFFIXES = (".json", ".xml")
type Reader = Callable[[Path, str, ImageIndex], list[Example]]
"""It takes a file, the name of a split, and the dataset's images."""


def find_files(root: Path, is_wanted: Callable[[Path], bool]) -> list[Path]:
    """Return such files in a folder and its direct subfolders, except COCO's caption and keypoint files."""
    return [
        path
        for folder in (root, *subfolders(root).values())
        for path in sorted(folder.iterdir())
        if path.suffix.lower() in SUFFIXES
        and not path.name.startswith((".", "captions_", "person_keypoints_"))
        and path.is_file()
        and is_wanted(path)
    ]


def is_a_tools_own_format(path: Path) -> bool:
    return cvat.is_cvat(path) or label_studio.is_label_studio(path)


def find_splits(root: Path, files: list[Path]) -> dict[str, Callable[[], list[Example]]]:
    """Group the files by split, which is read from the name of each file or of its folder, or from CVAT's subsets."""
    by_split = defaultdict(list)
    for path in files:
        words = [*re.split(r"[\W_]", path.stem), *([path.parent.name] if path.parent != root else [])]
        named = next(filter(None, map(as_split, words)), EVERYTHING)
        for split in (cvat.is_cvat(path) and cvat.splits(path)) or [named]:
            by_split[split].append(path)
    # A file with no split in its name is the source of the other splits. It is used only if train is missing.
    if EVERYTHING in by_split and len(by_split) > 1:
        by_split.setdefault("train", by_split.pop(EVERYTHING))
    for paths in by_split.values():
        if len({path.parent for path in paths}) < len(paths):
            raise DatasetError(f"{', '.join(map(str, paths))}: which holds the labels? Name it with --labels.")
    return {name: partial(examples, root, name, paths) for name, paths in by_split.items()}


def examples(root: Path, split: str, files: list[Path]) -> list[Example]:
    images = ImageIndex(root, find_images(root))
    return [example for file in files for example in _reader(file)(file, split, images)]


def _reader(file: Path) -> Reader:
    if file.suffix.lower() == ".xml":
        return cvat.examples
    return label_studio.examples if label_studio.is_label_studio(file) else coco.examples
