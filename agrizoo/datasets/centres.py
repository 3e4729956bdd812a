"""Labels for counting. Each box, point or outline becomes a small disc, which a segmentation model learns to draw.

The discs do not touch, even where the plants do, so `count` finds one plant in each.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from agrizoo.datasets.class_lists import IGNORED
from agrizoo.datasets.examples import Example
from agrizoo.datasets.shapes import Annotations, Bitmap, LabelledShape, polygon
from agrizoo.errors import DatasetError, ImageError
from agrizoo.imagery.colours import named_background
from agrizoo.imagery.image import Array
from agrizoo.imagery.masks import CENTRE_SUFFIX
from agrizoo.log import log

RADIUS = 0.3
"""The radius of a disc, as a fraction of the width of a typical plant in its image."""
MIN_WIDTH, MAX_POINT_WIDTH = 8, 40
"""The least width of a plant in pixels, and the greatest that is assumed where there are only points."""


class Box(NamedTuple):
    """A bounding box. It says where an object is, but not which pixels are its own."""

    outline: shapely.Polygon


def box(file: Path, numbers: Any, centred: bool = False) -> list[Box]:
    """Build a box from x, y, width and height. x and y are its top left corner, or its centre."""
    try:
        start, size = np.array(numbers, float).reshape(2, 2)
    except ValueError, TypeError:
        raise ImageError(f"{file}: a box is not four numbers. Export the labels again.") from None
    corners = start + size * (np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) - (0.5 if centred else 0))
    return [Box(outline) for outline in polygon(file, corners)]


def are_centres(classes: Iterable[str]) -> bool:
    """Return whether these are the classes of labels for counting, or of a model that was trained on them."""
    return any(name.endswith(CENTRE_SUFFIX) for name in classes)


def list_for_counting(listing: Callable[[], list[Example]], count: bool) -> list[Example]:
    """Return the examples of a split. With `count`, or if their labels are boxes, each shape becomes a disc."""
    examples = listing()
    labels = {example.label for example in examples if isinstance(example.label, Annotations)}
    if not count:
        files = {isinstance(shape.geometry, Box): label.file for label in labels for shape in label.shapes}
        if True not in files:
            return examples
        if False in files:
            raise DatasetError(
                f"{files[True]}: it has a box, but {files[False].name} has another kind of shape. To measure cover, "
                "outline every object. To count them, pass --count to train."
            )
        log.info("The labels are boxes, so they mark the centre of each object, for `agrizoo count`.")
    discs = {label: _as_discs(label) for label in labels}
    return [
        replace(each, label=discs[each.label]) if isinstance(each.label, Annotations) else each for each in examples
    ]


def _as_discs(label: Annotations) -> Annotations:
    from scipy.spatial import KDTree

    names = {name: name.removesuffix(CENTRE_SUFFIX) + CENTRE_SUFFIX for name in label.names if _is_object(name)}
    shapes = [shape for shape in label.shapes if shape.name == IGNORED and not isinstance(shape.geometry, Box)]
    plants = [(name, bounds) for name, geometry, _ in label.shapes if name in names for bounds in _bounds(geometry)]
    if not plants:
        return replace(label, names=list(names.values()), shapes=shapes)
    starts, stops = np.array([bounds for _, bounds in plants]).reshape(-1, 2, 2).swapaxes(0, 1)
    centres, size = (starts + stops) / 2, np.median(stops - starts, 0)

    def to_nearest(points: Array) -> Array:
        return KDTree(points).query(points, 2)[0][:, 1]

    if label.normalised:  # The image's shape is not known yet, but a typical plant is about as wide as it is high.
        size = np.maximum(size, 1e-3)
    elif size.any():
        size = np.full(2, max(MIN_WIDTH, np.sqrt(size.prod())))
    else:
        size = np.full(2, np.clip(0.65 * np.median(to_nearest(centres)), MIN_WIDTH, MAX_POINT_WIDTH))
    radii = np.clip(0.4 * to_nearest(centres / size), RADIUS / 2, RADIUS)
    turns = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    circle = np.column_stack([np.cos(turns), np.sin(turns)]) * size
    discs = shapely.polygons(centres[:, None] + radii[:, None, None] * circle)
    shapes += [LabelledShape(names[name], disc) for (name, _), disc in zip(plants, discs, strict=True)]
    extent = label.extent
    if extent:  # Plants outside the part that was marked must not be taught as background.
        left, top, right, bottom = shapely.total_bounds(discs)
        rows, columns = (
            slice(max(span.start, int(start)), min(span.stop, int(stop) + 1))
            for span, start, stop in zip(extent, (top, left), (bottom, right), strict=True)
        )
        extent = rows, columns
    return replace(label, names=list(names.values()), shapes=shapes, extent=extent)


def _is_object(name: str) -> bool:
    return name != IGNORED and named_background([name]) is None


def _bounds(geometry: Any) -> list[Any]:
    """Return the left, top, right and bottom of each plant in a shape. Only a set of points holds several."""
    if isinstance(geometry, Bitmap):
        rows, columns = np.nonzero(geometry.decode())
        return [(columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)] if len(rows) else []
    if isinstance(geometry, shapely.MultiPoint):
        return [point.bounds for point in geometry.geoms]
    return [geometry.outline.bounds if isinstance(geometry, Box) else geometry.bounds]
