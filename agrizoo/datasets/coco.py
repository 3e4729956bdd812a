"""COCO JSON with polygons and run-length masks, as CVAT, Label Studio and Roboflow write it."""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from agrizoo.datasets.examples import EVERYTHING, Example, for_each, read_typed
from agrizoo.datasets.layout import as_split, subfolders
from agrizoo.datasets.shapes import Annotations, Bitmap, LabelledShape, boxes_only_error, polygon
from agrizoo.errors import DatasetError, ImageError
from agrizoo.imagery.sources import find_images

_KEYS = re.compile(rb'"(images|annotations|categories|licenses)"\s*:\s*\[')


class _Image(Struct):
    id: int | str
    file_name: str
    height: int | None = None
    width: int | None = None


class _RunLengths(Struct):
    size: tuple[int, int]
    counts: list[int] | str


class _Annotation(Struct):
    image_id: int | str
    category_id: int | str
    segmentation: list[Any] | _RunLengths | None = None


class _Category(Struct):
    id: int | str
    name: str
    supercategory: str | None = None


class _File(Struct):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


def find_files(root: Path) -> list[Path]:
    """Return the COCO files in a folder and its direct subfolders, except COCO's caption and keypoint files."""
    files = [
        path for folder in (root, *subfolders(root).values()) for path in sorted(folder.glob("*.[jJ][sS][oO][nN]"))
    ]
    return [
        path for path in files if not path.name.startswith((".", "captions_", "person_keypoints_")) and is_coco(path)
    ]


def is_coco(path: Path) -> bool:
    """Return whether the start of a file has one of COCO's top-level keys."""
    with path.open("rb") as file:
        return bool(_KEYS.search(file.read(8192)))


def find_splits(root: Path, files: list[Path]) -> dict[str, Callable[[], list[Example]]]:
    """Group the files by split, which is read from the name of each file or of its folder."""
    by_split = defaultdict(list)
    for path in files:
        words = [*re.split(r"[\W_]", path.stem), *([path.parent.name] if path.parent != root else [])]
        by_split[next(filter(None, map(as_split, words)), EVERYTHING)].append(path)
    # A file with no split in its name is the source of the other splits. It is used only if train is missing.
    if EVERYTHING in by_split and len(by_split) > 1:
        by_split.setdefault("train", by_split.pop(EVERYTHING))
    for paths in by_split.values():
        if len({path.parent for path in paths}) < len(paths):
            raise DatasetError(f"{', '.join(map(str, paths))}: which holds the labels? Name it with --labels.")
    return {name: partial(_examples, root, name, paths) for name, paths in by_split.items()}


def _examples(root: Path, split: str, files: list[Path]) -> list[Example]:
    by_name = defaultdict(list)
    for path in find_images(root):
        by_name[path.name.casefold()].append(path)
    return [example for file in files for example in _read(root, file, split, by_name)]


def _read(root: Path, file: Path, split: str, by_name: dict[str, list[Path]]) -> list[Example]:
    [content] = for_each([file], partial(read_typed, kind=_File, title="COCO JSON"))
    by_image = defaultdict(list)
    for annotation in content.annotations:
        by_image[str(annotation.image_id)].append(annotation)
    used = {str(annotation.category_id) for annotation in content.annotations}
    # Roboflow lists the project itself, as a parent of the classes.
    parents = {each.supercategory for each in content.categories}
    roots = [each for each in content.categories if each.name in parents and each.supercategory == "none"]
    names = {
        str(each.id): each.name.strip() for each in content.categories if str(each.id) in used or each not in roots
    }
    if used - names.keys() or by_image.keys() - {str(image.id) for image in content.images}:
        raise DatasetError(f"{file}: an annotation has a category or an image that it does not list. Export it again.")
    classes = list(names.values())

    def example(image: _Image) -> Example:
        shapes = [
            LabelledShape(names[str(annotation.category_id)], geometry)
            for annotation in by_image[str(image.id)]
            for geometry in _geometries(file, annotation.segmentation, image)
        ]
        size = (image.height, image.width) if image.height and image.width else None
        return Example(_locate(root, file, split, image.file_name, by_name), Annotations(file, classes, shapes, size))

    if not content.images:
        raise DatasetError(f"{file} lists no images.")
    return for_each(content.images, example)


def _locate(root: Path, file: Path, split: str, name: str, by_name: dict[str, list[Path]]) -> Path:
    """Find an image inside the dataset by the end of its path, because tools write paths from other machines."""
    parts = re.split(r"[\\/]", name.casefold())

    def match_quality(path: Path) -> tuple[int, bool, bool, int]:
        path_parts = [part.casefold() for part in path.relative_to(root).parts]
        shared = max(count for count in range(1, len(path_parts) + 1) if path_parts[-count:] == parts[-count:])
        return shared, split in map(as_split, path_parts), path.is_relative_to(file.parent), "images" in path_parts

    best, *others = sorted(by_name.get(parts[-1], []), key=match_quality, reverse=True) or [root]
    if best == root:
        raise ImageError(f"{file}: its image {name} is not under {root}. Add it, or remove it from the labels.")
    if others and match_quality(others[0]) == match_quality(best):
        raise ImageError(f"{file}: its image {name} could be {best} or {others[0]}. Keep one.")
    return best


def _geometries(file: Path, segmentation: list[Any] | _RunLengths | None, image: _Image) -> list[Any]:
    if not segmentation:
        raise boxes_only_error(file)
    if isinstance(segmentation, list):
        parts = segmentation if isinstance(segmentation[0], list) else [segmentation]
        return [shape for part in parts for shape in polygon(file, part)]
    counts, size = segmentation.counts, segmentation.size
    runs = _decompress_counts(counts) if isinstance(counts, str) else counts
    if size != (image.height, image.width) or min(runs, default=-1) < 0 or sum(runs) != size[0] * size[1]:
        raise ImageError(f"{file}: a run-length mask does not fit {image.file_name}. Export the labels again.")
    return [Bitmap(sum(runs[1::2]), partial(_decode_runs, runs, size))]


def _decompress_counts(text: str) -> list[int]:
    """Decode COCO's compressed run lengths.

    Each character holds five bits, lowest first. From the fourth run on, the value is the difference from the run two
    places earlier.
    """
    runs: list[int] = []
    value = shift = 0
    for code in (ord(character) - 48 for character in text):
        value, shift = value | (code & 0x1F) << shift, min(shift + 5, 64)
        if not code & 0x20:
            if code & 0x10:  # The value is negative.
                value -= 1 << shift
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs


def _decode_runs(runs: list[int], size: tuple[int, int]) -> NDArray[np.bool_]:
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(size, order="F")
