"""CVAT's own XML, which it calls "CVAT for images"."""

import re
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

from agrizoo.datasets.centres import box
from agrizoo.datasets.examples import EVERYTHING, Example, for_each
from agrizoo.datasets.image_names import ImageIndex, as_split
from agrizoo.datasets.shapes import Annotations, Bitmap, LabelledShape, ellipse, line, points, polygon
from agrizoo.datasets.unlabelled import leave_out_if_most, without_shapes
from agrizoo.errors import DatasetError, ImageError


def is_cvat(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix.lower() == ".xml" and b"<annotations>" in file.read(1024)


def splits(file: Path) -> list[str]:
    """Return the splits that a project's subsets make, or none if no subset is named as one."""
    found = list(dict.fromkeys(map(_split_of, _parse(file).iterfind("image"))))
    return [] if found == ["train"] else found


def examples(file: Path, split: str, images: ImageIndex) -> list[Example]:
    content = _parse(file)
    listed = content.findall("image")
    if not listed:
        raise DatasetError(f"{file} lists no images. Export it as 'CVAT for images', not for video.")
    if split != EVERYTHING and any(_split_of(image) != "train" for image in listed):
        listed = [image for image in listed if _split_of(image) == split]
    labels = [label for label in content.iterfind("meta/*/labels/label") if label.findtext("type") != "tag"]
    classes = [label.findtext("name", "").strip() for label in labels]

    def example(image: ElementTree.Element) -> Example:
        name = image.get("name", "")
        try:
            size = int(image.attrib["height"]), int(image.attrib["width"])
            shapes = [
                LabelledShape(shape.attrib["label"].strip(), geometry, int(shape.get("z_order", 0)))
                for shape in image
                for geometry in _geometries(file, shape, size)
            ]
        except (KeyError, ValueError) as error:
            raise ImageError(f"{file}: the labels of {name} are damaged ({error}). Export them again.") from None
        names = list(dict.fromkeys([*classes, *(shape.name for shape in shapes)]))
        path = images.find(f"{image.get('subset', '')}/{name}", file, split)
        return Example(path, Annotations(file, names, shapes, size))

    found = for_each(listed, example)
    return leave_out_if_most(found, without_shapes(found))


def _parse(file: Path) -> ElementTree.Element:
    try:
        return ElementTree.parse(file).getroot()
    except (ElementTree.ParseError, OSError, LookupError, ValueError) as error:
        raise DatasetError(f"{file}: it is not CVAT's XML ({error}). Export it again.") from None


def _split_of(image: ElementTree.Element) -> str:
    return as_split(image.get("subset", "")) or "train"


def _geometries(file: Path, shape: ElementTree.Element, size: tuple[int, int]) -> list[Any]:
    def numbers(*keys: str) -> list[float]:
        return [float(shape.attrib[key]) for key in keys]

    match shape.tag:
        case "tag":
            return []
        case "polygon":
            return polygon(file, re.split("[,;]", shape.attrib["points"]))
        case "points":
            return points(file, re.split("[,;]", shape.attrib["points"]))
        case "polyline":
            return line(file, re.split("[,;]", shape.attrib["points"]))
        case "ellipse":
            return ellipse(file, *numbers("cx", "cy", "rx", "ry"), degrees=float(shape.get("rotation", 0)))
        case "box":
            x, y, right, bottom = numbers("xtl", "ytl", "xbr", "ybr")
            return box(file, [x, y, right - x, bottom - y])
        case "mask":
            top, left, height, width = map(int, numbers("top", "left", "height", "width"))
            runs = [int(run) for run in shape.attrib["rle"].split(",")]
            if min(top, left, *runs) < 0 or height > size[0] + 1 or width > size[1] + 1 or sum(runs) != height * width:
                raise ValueError("a mask does not fit its box")
            return [Bitmap(sum(runs[1::2]), partial(_decode_runs, runs, (top, left), (height, width), size))]
    raise ImageError(f"{file}: its {shape.tag} '{shape.get('label')}' has no area. Draw it as a polygon, or delete it.")


def _decode_runs(
    runs: list[int], corner: tuple[int, int], box: tuple[int, int], size: tuple[int, int]
) -> NDArray[np.bool_]:
    """Decode runs that go row by row through a box of the image, starting with pixels outside the shape."""
    mask = np.zeros(size, bool)
    part = mask[corner[0] : corner[0] + box[0], corner[1] : corner[1] + box[1]]
    part[:] = np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(box)[: part.shape[0], : part.shape[1]]
    return mask
