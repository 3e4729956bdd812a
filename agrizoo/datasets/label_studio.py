"""Label Studio's JSON and JSON-MIN exports, with polygons, ellipses and brush strokes."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import shapely
from msgspec import Struct
from numpy.typing import NDArray

from agrizoo.datasets.centres import box
from agrizoo.datasets.examples import Example, for_each
from agrizoo.datasets.image_names import ImageIndex
from agrizoo.datasets.shapes import Annotations, Bitmap, LabelledShape, ellipse, polygon
from agrizoo.datasets.unlabelled import leave_out
from agrizoo.errors import DatasetError, ImageError
from agrizoo.files import read_text
from agrizoo.imagery.image import require_size

_LIST_OF_TASKS = re.compile(rb"(\xef\xbb\xbf)?\s*\[\s*\{")
_EXPORTED_MASK = re.compile(r"task-\d+-annotation-\d+-by-.+")
_LABEL_KEYS = ("polygonlabels", "brushlabels", "ellipselabels", "rectanglelabels", "keypointlabels", "labels")


class _Result(Struct):
    value: dict[str, Any] = {}
    id: str | None = None
    original_height: int | None = None
    original_width: int | None = None


class _Annotation(Struct):
    result: list[_Result]
    was_cancelled: bool = False
    ground_truth: bool = False


class _Task(Struct):
    data: dict[str, Any]
    annotations: list[_Annotation] = []


def is_label_studio(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(_LIST_OF_TASKS.match(file.read(256))) and b'"original_width"' in path.read_bytes()


def is_exported_mask(path: Path) -> bool:
    """Return whether an image is from "Brush labels to PNG", which names it after its task and not after its photo."""
    return bool(_EXPORTED_MASK.fullmatch(path.stem))


def examples(file: Path, split: str, images: ImageIndex) -> list[Example]:
    """Return the tasks that were submitted. One that was submitted without any shape is all background."""
    try:
        content = msgspec.json.decode(read_text(file), type=list[dict[str, Any]])
        tasks = msgspec.convert([_in_full(task) for task in content], list[_Task], strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise DatasetError(f"{file}: it is not Label Studio's JSON ({error}). Export it again.") from None

    def example(task: _Task) -> Example:
        texts = [value for value in task.data.values() if isinstance(value, str)]
        name = str(task.data.get("image") or next(filter(images.candidates, texts), next(iter(texts), "")))
        submitted = [annotation for annotation in task.annotations if not annotation.was_cancelled]
        if not submitted:
            return Example(Path(name))
        latest = sorted(submitted, key=lambda annotation: annotation.ground_truth)[-1]
        try:
            return Example(images.find(name, file, split), _annotations(file, latest.result))
        except (KeyError, TypeError, ValueError) as error:
            raise ImageError(f"{file}: the labels of {name} are damaged ({error}). Export them again.") from None

    found = for_each(tasks, example)
    return leave_out(found, [example for example in found if example.label is None])


def _in_full(task: dict[str, Any]) -> dict[str, Any]:
    """Return a task of JSON-MIN, which has its data and its regions at the top, as the full export writes it."""
    if "data" in task:
        return task
    regions = [each for value in task.values() if isinstance(value, list) for each in value if isinstance(each, dict)]
    results = [region | {"value": region} for region in regions]
    return {"data": task, "annotations": [{"result": results}] if results or task.get("annotation_id") else []}


def _annotations(file: Path, results: list[_Result]) -> Annotations:
    # The shape and the label of a region are two results with one id, if they come from two controls.
    regions: dict[object, dict[str, Any]] = {}
    size = None
    for number, result in enumerate(results):
        if result.original_height and result.original_width:
            size = result.original_height, result.original_width
            regions.setdefault(result.id or number, {}).update(result.value)
    shapes = []
    for region in regions.values():
        assert size
        names: list[str] = next((region[key] for key in _LABEL_KEYS if region.get(key)), [])
        if len(names) != 1:
            raise ImageError(f"{file}: a region has {len(names)} labels. Give each region one.")
        shapes += [LabelledShape(str(names[0]).strip(), geometry) for geometry in _geometries(file, region, size)]
    return Annotations(file, sorted({shape.name for shape in shapes}), shapes, size)


def _geometries(file: Path, region: dict[str, Any], size: tuple[int, int]) -> list[Any]:
    to_pixels = np.divide(size[::-1], 100)  # Coordinates are percentages of the width and the height.
    if "rle" in region:
        require_size(str(file), *size)
        decode = partial(_decode_brush, bytes(list(region["rle"])), size)
        return [Bitmap(int(decode().sum()), decode)]
    if "points" in region:
        return polygon(file, np.array(region["points"], float).reshape(-1, 2) * to_pixels)
    if "radiusX" in region:
        centre, radii = ([region[x], region[y]] * to_pixels for x, y in (("x", "y"), ("radiusX", "radiusY")))
        return ellipse(file, *centre, *radii, degrees=region.get("rotation", 0))
    if "height" in region:
        start, sides = ([region[x], region[y]] * to_pixels for x, y in (("x", "y"), ("width", "height")))
        turned = complex(*sides) * np.exp(1j * np.radians(region.get("rotation", 0)))  # It turns about its corner.
        return box(file, [start + np.array([turned.real, turned.imag]) / 2, sides], centred=True)
    if "x" in region:
        return [shapely.Point([region["x"], region["y"]] * to_pixels)]
    raise ImageError(f"{file}: it has a region without an area. Draw it as a polygon, or delete it.")


def _decode_brush(data: bytes, size: tuple[int, int]) -> NDArray[np.bool_]:
    """Decode a brush's RGBA canvas, and return where it is mostly opaque.

    The header gives the number of values, the bits of a value, and four sizes for the lengths of runs. Each run then
    repeats one value, or lists its values.
    """
    bits, position = "".join(f"{byte:08b}" for byte in data), 0

    def read(count: int) -> int:
        nonlocal position
        position += count
        return int(bits[position - count : position], 2)

    total, value_bits, length_bits = read(32), read(5) + 1, [read(4) + 1 for _ in range(4)]
    if total != 4 * size[0] * size[1]:
        raise ValueError("a brush mask does not fit its image")
    opaque, start = np.zeros(total, bool), 0
    while start < total:
        repeats, length = read(1), read(length_bits[read(2)]) + 1
        opaque[start : start + length] = [read(value_bits) > 127 for _ in range(1 if repeats else length)]
        start += length
    return opaque.reshape(*size, 4)[..., 3]
