"""Shapes that were drawn on an image, and their rasterisation to a mask."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio.features import rasterize

from agrizoo.errors import ImageError
from agrizoo.imagery.masks import Mask
from agrizoo.imagery.windows import Window

MARK_RADIUS = 2.0
"""A point or a line labels the pixels that are at most this far from it."""


class Bitmap(NamedTuple):
    """A shape that is stored as pixels. They are decoded only when the mask is drawn."""

    area: float
    decode: Callable[[], NDArray[np.bool_]]
    """Returns a boolean array with the size of the image."""


class LabelledShape(NamedTuple):
    name: str
    geometry: shapely.Geometry | Bitmap
    level: int = 0
    """A shape on a higher level covers those below it, whatever their sizes are."""


@dataclass(frozen=True, eq=False)
class Annotations:
    """The shapes that one label file gives for one image."""

    file: Path
    names: Sequence[str]
    """The classes that the file lists, in its order."""
    shapes: Sequence[LabelledShape]
    size: tuple[int, int] | None = None
    """The height and width of the image, as the file states them."""
    normalised: bool = False
    """Whether coordinates run from 0 to 1. If not, they are in pixels."""
    extent: Window | None = None
    """For georeferenced shapes, their bounding window in the raster. The rest is not labelled."""

    @cached_property
    def has_marks(self) -> bool:
        """Whether any shape is a point or a line, which shows a class but does not outline it."""
        return any(_is_mark(shape.geometry) for shape in self.shapes)

    def draw(self, size: tuple[int, int], window: Window | None, index: Mapping[str, int], default: int) -> Mask:
        """Return a mask with the class `index` of the shape at each pixel's centre, or `default` if none is.

        On each level, smaller shapes are drawn over larger ones, so a lesion stays on top of its leaf.
        """
        rows, columns = window or (slice(0, size[0]), slice(0, size[1]))
        mask = np.full((rows.stop - rows.start, columns.stop - columns.start), default, np.uint8)
        to_file = Affine.translation(columns.start, rows.start)
        if self.normalised:
            to_file = Affine.scale(1 / size[1], 1 / size[0]) @ to_file
        shapes = sorted(self.near(window), key=lambda shape: (shape.level, -shape.geometry.area))
        polygons: list[tuple[Any, int]] = []
        for name, geometry, _ in [*shapes, ("", None, 0)]:
            if isinstance(geometry, shapely.Geometry):
                outline = geometry.buffer(MARK_RADIUS) if _is_mark(geometry) else geometry
                polygons.append((outline, index[name.casefold()]))
                continue
            if polygons:  # Draw all the polygons under this bitmap in one call.
                rasterize(polygons, out=mask, transform=to_file)
                polygons = []
            if geometry:
                mask[geometry.decode()[rows, columns]] = index[name.casefold()]
        return mask

    def near(self, window: Window | None) -> Sequence[LabelledShape]:
        """Return the shapes that may touch a window."""
        if self.extent is None or window is None:
            return self.shapes
        block = shapely.box(window[1].start, window[0].start, window[1].stop, window[0].stop)
        touching = self._tree.query(block, "dwithin", MARK_RADIUS * self.has_marks)
        return [self.shapes[index] for index in sorted(touching.tolist())]

    @cached_property
    def _tree(self) -> shapely.STRtree:
        return shapely.STRtree([shape.geometry for shape in self.shapes])


def _is_mark(geometry: shapely.Geometry | Bitmap) -> bool:
    return isinstance(geometry, shapely.Geometry) and shapely.get_dimensions(geometry) < 2


def polygon(file: Path, coordinates: Any) -> list[shapely.Polygon]:
    """Build a polygon from x, y, x, y, ... or from pairs. Fewer than three points give an empty list."""
    corners = _pairs(file, coordinates)
    return [shapely.Polygon(corners)] if len(corners) > 2 else []


def points(file: Path, coordinates: Any) -> list[shapely.Point]:
    """Build points from x, y, x, y, ... or from pairs."""
    return [shapely.Point(pair) for pair in _pairs(file, coordinates)]


def line(file: Path, coordinates: Any) -> list[Any]:
    """Build a line from x, y, x, y, ... or from pairs. A single pair gives a point."""
    corners = _pairs(file, coordinates)
    return [shapely.LineString(corners)] if len(corners) > 1 else points(file, corners)


def _pairs(file: Path, coordinates: Any) -> NDArray[np.float64]:
    try:
        corners = np.array(coordinates, float).reshape(-1, 2)
    except ValueError, TypeError:
        corners = np.array([np.nan])
    if not (np.abs(corners) < 1e7).all():
        raise ImageError(f"{file}: a shape's corners are not pairs of numbers. Export the labels again.")
    return corners


def ellipse(file: Path, x: float, y: float, across: float, down: float, *, degrees: float) -> list[shapely.Polygon]:
    """Build an ellipse from its centre and its two radii, turned clockwise in the image."""
    angles = np.linspace(0, 2 * np.pi, 128, endpoint=False)
    place = Affine.translation(x, y) @ Affine.rotation(degrees) @ Affine.scale(across, down)
    return polygon(file, np.array([place @ (np.cos(angle), np.sin(angle)) for angle in angles]))
