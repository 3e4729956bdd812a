"""Labels for a georeferenced raster that are polygons, lines or points in any CRS."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from agrizoo.datasets.examples import Example
from agrizoo.datasets.shapes import Annotations, LabelledShape
from agrizoo.errors import ImageError, suggest
from agrizoo.imagery.coverage import window_of
from agrizoo.imagery.raster_files import find_raster
from agrizoo.imagery.sources import read_image
from agrizoo.imagery.vectors import Features, is_kml, read_layers, read_polygons
from agrizoo.imagery.windows import Window, full_window
from agrizoo.log import log
from agrizoo.spec import numbered_classes

_CLASS_FIELDS = ("class", "classname", "class_name", "label", "category", "class_id", "classvalue")
_NOT_CLASSES = ("id", "fid", "objectid", "area", "shape_area", "shape_leng", "shape_length")


def example(raster: Path, file: Path, class_field: str | None) -> Example:
    """Return the raster with its shapes converted to pixel coordinates."""
    if not (found := find_raster(raster)):
        read_image(raster)  # If the file is damaged, this raises the more useful error.
        raise ImageError(f"{raster}: it has no CRS, so the labels cannot be placed on it. Georeference it first.")
    grid, layers = found.grid, _label_layers(file, class_field)
    in_pixels = np.concatenate([layer.in_pixels(grid) for layer in layers])
    names = [name for layer in layers for name in _classes(file, layer.attributes, class_field, len(layer.geometries))]
    inside = shapely.intersects(in_pixels, shapely.box(0, 0, *grid.shape[::-1]))
    if (shapely.get_dimensions(in_pixels[inside]) < 2).any():  # Points and lines are samples of the whole raster.
        extent: Window | None = full_window(grid.shape)
    else:
        extent = window_of(shapely.total_bounds(in_pixels[inside]), grid.shape) if inside.any() else None
    if not extent:
        kind = "polygons" if (shapely.get_dimensions(in_pixels) == 2).all() else "marks"
        raise ImageError(f"{file}: none of its {kind} lies on {raster.name}. Check the CRS of both.")
    shapes = [LabelledShape(names[index], in_pixels[index]) for index in np.flatnonzero(inside)]
    return Example(raster, Annotations(file, sorted({shape.name for shape in shapes}), shapes, extent=extent))


def _label_layers(file: Path, class_field: str | None) -> list[Features]:
    """Return the only layer, or else all that have the class attribute. A GIS keeps points and lines in two layers."""
    if is_kml(file):  # Its pins are notes, and its folders are all one layer.
        return [read_polygons(file)]
    layers = read_layers(file)
    if not layers:
        raise ImageError(f"{file}: it has no shapes. Draw some, and save the edits of the layer.")
    if len(layers) == 1:
        return list(layers.values())
    fields = {class_field.lower()} if class_field else set(_CLASS_FIELDS)
    labelled = {name: layer for name, layer in layers.items() if fields & set(map(str.lower, layer.attributes))}
    if labelled:
        log.info("%s: the labels are those of the layers %s.", file, ", ".join(labelled))
    return list(labelled.values()) or [read_polygons(file)]


def _classes(file: Path, attributes: Mapping[str, list[Any]], field: str | None, count: int) -> list[str]:
    """Return the class of each shape. If no attribute could hold a class, all shapes have the same one."""
    fields = {name.lower(): name for name in attributes}
    if field is None:
        field = next((name for name in _CLASS_FIELDS if name in fields), None)
    if field is None:
        filled = [name for key, name in fields.items() if key not in _NOT_CLASSES and any(attributes[name])]
        if not filled:
            return [numbered_classes(2)[1]] * count
        if len(filled) > 1 or len(set(map(str, attributes[filled[0]]))) > max(1, count / 2):
            raise ImageError(
                f"{file}: which attribute is the class? Pass --class-field with one of {', '.join(filled)}, "
                "or with 'none' if all shapes are of one class."
            )
        field = filled[0]
    if field.lower() not in fields:
        if field.lower() == "none":
            return [numbered_classes(2)[1]] * count
        raise ImageError(f"{file}: it has no attribute '{field}'. {suggest(field, attributes)}")
    names = [
        "" if value is None else str(value).strip().removesuffix(".0") for value in attributes[fields[field.lower()]]
    ]
    if not all(names):
        raise ImageError(f"{file}: shape {names.index('') + 1} has no {field}. Give it one, or delete it.")
    return names
