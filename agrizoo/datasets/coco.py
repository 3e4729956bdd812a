"""COCO JSON with polygons, run-length masks or boxes, as CVAT, Label Studio and Roboflow write it."""

import re
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from agrizoo.datasets.centres import box
from agrizoo.datasets.examples import Example, for_each, read_typed
from agrizoo.datasets.image_names import ImageIndex
from agrizoo.datasets.shapes import Annotations, Bitmap, LabelledShape, polygon
from agrizoo.datasets.unlabelled import leave_out_if_most, without_shapes
from agrizoo.errors import DatasetError, ImageError

_KEYS = re.compile(rb'"(images|annotations|categories|licenses)"\s*:\s*\[')
_SOME_IMAGES = re.compile(rb'"images"\s*:\s*\[\s*(\{|$)')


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
    bbox: list[Any] | None = None


class _Category(Struct):
    id: int | str
    name: str
    supercategory: str | None = None


class _File(Struct):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


def is_coco(path: Path) -> bool:
    """Return whether a file starts with COCO's keys and lists images. Label Studio's notes.json has only categories."""
    with path.open("rb") as file:
        return bool(_KEYS.search(file.read(8192)) and _SOME_IMAGES.search(path.read_bytes()))


def examples(file: Path, split: str, images: ImageIndex) -> list[Example]:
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
            for geometry in _geometries(file, annotation, image)
        ]
        size = (image.height, image.width) if image.height and image.width else None
        return Example(images.find(image.file_name, file, split), Annotations(file, classes, shapes, size))

    if not content.images:
        raise DatasetError(f"{file} lists no images.")
    found = for_each(content.images, example)
    if file.name == "_annotations.coco.json":  # Roboflow exports an empty image only if it was marked as empty.
        return found
    return leave_out_if_most(found, without_shapes(found))


def _geometries(file: Path, annotation: _Annotation, image: _Image) -> list[Any]:
    if not (segmentation := annotation.segmentation):
        return box(file, annotation.bbox)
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
