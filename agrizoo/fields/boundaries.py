"""Read a field's boundary as terminals and farm programs write it: with obstacles, guidance lines and flags."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from agrizoo.errors import ImageError
from agrizoo.imagery.image import Array, Grid
from agrizoo.imagery.vectors import Features, is_kml, read_layers
from agrizoo.log import log

_OBSTACLE = re.compile(
    r"(obstacle|obstruction|exclusion|excluded?|interior|impassable|no.?spray|no.?go|keep.?out|hindernis(se)?)s?"
    r"(.?(zone|area|boundary|boundarie)s?)?[\W\d_]*",
    re.IGNORECASE,
)
_HEADLAND = re.compile(r"(headland|vorgewende)s?(.?(line|boundary|boundarie)s?)?[\W\d_]*", re.IGNORECASE)
_COVERAGE = re.compile(r"sections|coverage|(as.?)?applied", re.IGNORECASE)
"""The layers in which a terminal records the ground that it has worked."""
MAX_OBSTACLE_FRACTION = 0.5
"""Unnamed polygons that fill more of the polygon around them are more likely its headland line or its zones."""


def read_boundary(path: Path, grid: Grid) -> Any:
    """Return the field without its obstacles, as one geometry in a raster's pixel coordinates."""
    layers = read_layers(path, lambda kinds: [name for name in kinds if not _COVERAGE.fullmatch(name)] or list(kinds))
    fields = [
        name
        for name, layer in layers.items()
        if (shapely.get_dimensions(layer.geometries) == 2).any()
        and not (_OBSTACLE.fullmatch(name) or _HEADLAND.fullmatch(name))
    ]
    if len(fields) > 1 and not is_kml(path):
        raise ImageError(
            f"{path}: it has {len(fields)} layers of polygons ({', '.join(fields)}). Keep only the boundary's, and "
            "put any obstacles in a layer called 'obstacles'."
        )
    found = [each for name, layer in layers.items() for each in _parts(name if len(layers) > 1 else "", layer, grid)]
    outlines = [(shape, names) for shape, names in found if shape.geom_type == "Polygon"]
    if all(any(map(_OBSTACLE.fullmatch, names)) for _, names in outlines):  # The boundary may be a driven line.
        outlines += [(shapely.Polygon(shape.coords), names) for shape, names in found if _is_loop(shape)]
    if not outlines:
        raise ImageError(f"{path}: it holds only points and open lines. Draw the field's boundary as a polygon.")
    polygons = shapely.make_valid([shape for shape, _ in outlines], method="structure", keep_collapsed=False)
    is_obstacle, is_headland = (
        np.array([any(map(pattern.fullmatch, names)) for _, names in outlines]) for pattern in (_OBSTACLE, _HEADLAND)
    )
    is_obstacle[~is_obstacle] = _nested_obstacles(path, polygons[~is_obstacle], is_headland[~is_obstacle])
    if is_obstacle.all():
        raise ImageError(f"{path}: all its polygons are named as obstacles. Add the field's boundary to it.")
    if is_obstacle.any():
        log.warning("%s: obstacles inside the boundary are not treated. It has %d.", path, is_obstacle.sum())
    return shapely.union_all(polygons[~is_obstacle]).difference(shapely.union_all(polygons[is_obstacle]))


def _parts(layer_name: str, layer: Features, grid: Grid) -> list[tuple[Any, list[str]]]:
    """Return each single shape of a layer, with the texts that could say what it is."""
    parts, owners = shapely.get_parts(layer.in_pixels(grid), return_index=True)
    parts, inner = shapely.get_parts(parts, return_index=True)  # A collection can hold multipolygons.
    return [
        (part, [layer_name, *(str(values[owner]).strip() for values in layer.attributes.values())])
        for part, owner in zip(parts, owners[inner].tolist(), strict=True)
    ]


def _is_loop(shape: Any) -> bool:
    return bool(shape.geom_type == "LineString" and shape.is_closed and len(shape.coords) > 3)


def _nested_obstacles(path: Path, polygons: Array, is_headland: Array) -> Array:
    """Return which polygons lie mostly inside a larger one. A copy of a polygon is not inside it."""
    areas = shapely.area(polygons)
    inner, outer = shapely.STRtree(polygons).query(polygons, "intersects")
    is_smaller = (areas[inner] < 0.99 * areas[outer]) & ~is_headland[inner]
    inner, outer = inner[is_smaller], outer[is_smaller]
    shared = shapely.area(shapely.intersection(polygons[inner], polygons[outer])) / areas[inner]
    if np.setdiff1d(inner[shared > 0.05], inner[shared > 0.5]).size:
        log.warning(
            "%s: a polygon overlaps the edge of a larger one, and is treated as a part of the field. "
            "If it is an obstacle, name it 'obstacle' in an attribute.",
            path,
        )
    inner, outer = inner[shared > 0.5], outer[shared > 0.5]
    for around in np.setdiff1d(outer, inner):
        if shapely.union_all(polygons[inner[outer == around]]).area > MAX_OBSTACLE_FRACTION * areas[around]:
            raise ImageError(
                f"{path}: polygons inside another one cover most of it, so they could be obstacles or parts of the "
                "field. Delete them, or name each 'obstacle' or 'headland' in an attribute."
            )
    return np.isin(np.arange(len(polygons)), inner)
