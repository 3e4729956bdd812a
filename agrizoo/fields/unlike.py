"""The ground that the input check left out of a raster's mask, because it is unlike the model's training data.

In the mask it is nodata, as is the ground that the raster does not cover. A tag of the mask file tells the two apart.
"""

import json
from typing import Any

import numpy as np
import shapely
from affine import Affine
from pyproj.exceptions import CRSError
from rasterio.features import sieve

from agrizoo.errors import ImageError
from agrizoo.fields.polygons import outlines
from agrizoo.imagery.image import Grid, Valid
from agrizoo.imagery.mask_files import MaskFile
from agrizoo.imagery.vectors import Features, transformed
from agrizoo.imagery.windows import Shape, Window

TAG = "unlike"
MIN_HOLE = 64
"""Smaller patches of nodata within a tile count as a part of it, which keeps the tag short."""


def tile_outline(window: Window, valid: Valid) -> Any:
    """Return the outline of the pixels of a tile that have data, in the pixel coordinates of its image."""
    rows, columns = window
    if valid is None:
        return shapely.box(columns.start, rows.start, columns.stop, rows.stop)
    filled = valid | sieve(valid.astype(np.uint8), MIN_HOLE).view(bool)
    patches, _ = outlines(filled.view(np.uint8), filled, Affine.translation(columns.start, rows.start))
    return shapely.multipolygons(shapely.simplify(patches, 0.75))


def as_tags(polygons: list[Any], shape: Shape, grid: Grid) -> dict[str, str]:
    """Return the tags that record outlines which were traced on a raster resampled to `shape`.

    They hold map coordinates, so they stay true if the mask is cropped or reprojected.
    """
    if not polygons:
        return {}
    ground = shapely.union_all(shapely.make_valid(polygons, method="structure", keep_collapsed=False))
    to_source = Affine.scale(grid.shape[1] / shape[1], grid.shape[0] / shape[0])
    wkt = shapely.to_wkt(transformed(ground, grid.transform @ to_source), rounding_precision=-1)
    return {TAG: json.dumps({"crs": grid.crs.to_wkt(), "wkt": wkt})}


def read_unlike(mask: MaskFile) -> Any:
    """Return a mask's unlike ground as one geometry in pixel coordinates. It is empty if there is none."""
    if (tag := mask.dataset.tags().get(TAG)) is None:
        return shapely.Polygon()
    try:
        record = json.loads(tag)
        features = Features(mask.path, shapely.from_wkt([record["wkt"]]), {}, record["crs"])
        [ground] = features.in_pixels(mask.grid)
        return shapely.make_valid(ground, method="structure", keep_collapsed=False)
    except (ValueError, TypeError, KeyError, RecursionError, CRSError, shapely.errors.ShapelyError) as error:
        raise ImageError(f"{mask.path}: its '{TAG}' tag is damaged. Run `agrizoo predict` again.") from error
