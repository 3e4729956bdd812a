"""LabelMe, and the tools that use its format: one JSON file for each image, or one exported folder."""

import io
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from msgspec import Struct
from numpy.typing import NDArray
from PIL import Image

from agrizoo.datasets.class_lists import IGNORED, read_lines
from agrizoo.datasets.examples import Example, for_each, read_typed
from agrizoo.datasets.mask_reader import read_mask_file
from agrizoo.datasets.shapes import Annotations, Bitmap, LabelledShape, line, points, polygon
from agrizoo.datasets.unlabelled import leave_out
from agrizoo.errors import ImageError
from agrizoo.imagery.masks import count_values
from agrizoo.imagery.photos import decoding
from agrizoo.spec import NODATA

_EXPORTED_IMAGE, _EXPORTED_MASK, _EXPORTED_NAMES = "img.png", "label.png", "label_names.txt"


class _Shape(Struct):
    label: str
    points: list[tuple[float, float]]
    shape_type: str | None = None
    mask: bytes | None = None


class _File(Struct, rename="camel"):
    shapes: list[_Shape]
    image_height: int | None = None
    image_width: int | None = None


def examples(pairs: dict[Path, Path | None]) -> list[Example]:
    """Return the labelled images. An image without a JSON file has not been labelled yet, and is left out."""
    found = for_each(list(pairs.items()), lambda pair: Example(pair[0], pair[1] and _annotations(pair[1])))
    return leave_out(found, [example for example in found if example.label is None])


def is_exported(image: Path) -> bool:
    """Return whether an image is the photo in a folder that `labelme_export_json` wrote."""
    return image.name == _EXPORTED_IMAGE and image.with_name(_EXPORTED_NAMES).is_file()


def exported_example(image: Path) -> Example:
    """Read an exported folder. Each numbers only the classes that it has, so they are matched by name."""
    file = image.with_name(_EXPORTED_MASK)
    names = dict(enumerate(read_lines(image.with_name(_EXPORTED_NAMES)))) | {NODATA: IGNORED}
    mask = read_mask_file(file).values
    if mask.dtype != np.uint8 or not set(np.flatnonzero(count_values(mask))) <= names.keys():
        raise ImageError(f"{file}: its values are not those of {_EXPORTED_NAMES}. Export it again.")
    shapes = [
        LabelledShape(names[value], Bitmap(area, partial(_decode_value, file, value)))
        for value, area in enumerate(count_values(mask).tolist())
        if value and area
    ]
    return Example(image, Annotations(file, sorted({shape.name for shape in shapes}), shapes, mask.shape[:2]))


def _decode_value(file: Path, value: int) -> NDArray[np.bool_]:
    return np.equal(read_mask_file(file).values, value)


def _annotations(file: Path) -> Annotations:
    content = read_typed(file, _File, "a LabelMe file")
    size = (content.image_height, content.image_width) if content.image_height and content.image_width else None
    shapes = [
        LabelledShape(each.label.strip(), part) for each in content.shapes for part in _geometries(file, each, size)
    ]
    return Annotations(file, sorted({shape.name for shape in shapes}), shapes, size)


def _geometries(file: Path, shape: _Shape, size: tuple[int, int] | None) -> list[Any]:
    match shape.shape_type or "polygon", shape.points:
        case "rectangle", [first, second]:
            return [shapely.box(*first, *second)]
        case "polygon" | "rectangle" | "oriented_rectangle" | "rotation", corners:
            return polygon(file, corners)
        case "point" | "points", pairs:
            return points(file, pairs)
        case "line" | "linestrip", corners:
            return line(file, corners)
        case "circle", [centre, rim]:
            return [shapely.Point(centre).buffer(float(np.hypot(*np.subtract(centre, rim))), 32)]
        case "mask", [first, second] if shape.mask and size:
            return [Bitmap(shapely.box(*first, *second).area, partial(_decode_bitmap, file, shape.mask, first, size))]
    raise ImageError(
        f"{file}: its {shape.shape_type} '{shape.label}' cannot be read. Draw it as a polygon, or delete it."
    )


def _decode_bitmap(file: Path, png: bytes, corner: tuple[float, float], size: tuple[int, int]) -> NDArray[np.bool_]:
    canvas = Image.new("L", size[::-1])
    with decoding(str(file)), Image.open(io.BytesIO(png), formats=["PNG"]) as part:
        canvas.paste(part.convert("L"), (int(corner[0]), int(corner[1])))
    return np.asarray(canvas) > 0
