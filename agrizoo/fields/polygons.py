"""Convert a mask's classes to polygons, and write them as a GeoPackage."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import shapely
from affine import Affine
from rasterio.features import shapes

from agrizoo.fields.areas import PixelAreas
from agrizoo.imagery.colours import background_class
from agrizoo.imagery.image import Array
from agrizoo.imagery.mask_files import MaskFile
from agrizoo.imagery.render import SIGNATURE
from agrizoo.imagery.vectors import Features, transformed, write_layer
from agrizoo.imagery.windows import blocks, full_window
from agrizoo.spec import NODATA
from agrizoo.writing import replacing

BLOCK = 2048


def outlines(values: Array, where: Array, transform: Affine) -> tuple[Array, Array]:
    """Return a polygon for each connected patch of one value, and the values of the patches."""
    found = [(shapely.geometry.shape(shape), value) for shape, value in shapes(values, where, transform=transform)]
    return np.array([shape for shape, _ in found], object), np.array([value for _, value in found], int)


def write_polygons(path: Path, mask: MaskFile, areas: PixelAreas) -> None:
    """Write the polygons of every class except the background."""
    with replacing(path, keep_suffix=True) as partial:
        for polygons, values in _patches(mask):
            columns = {"class": np.array(mask.classes, object)[values], "area_m2": areas.areas_of(polygons)}
            features = Features(path, transformed(polygons, mask.grid.transform), columns, mask.grid.crs.to_wkt())
            write_layer(
                partial, features, layer="classes", append=partial.exists(), dataset_metadata={"comment": SIGNATURE}
            )


def _patches(mask: MaskFile) -> Iterator[tuple[Array, Array]]:
    """Yield polygons in pixel coordinates, block by block. Those that touch a block's edge are joined at the end."""
    at_edges, background = defaultdict(list), background_class(mask.classes)
    for rows, columns in blocks(full_window(mask.grid.shape), BLOCK):
        classes = mask.read((rows, columns))
        polygons, values = outlines(
            classes, (classes != background) & (classes != NODATA), Affine.translation(columns.start, rows.start)
        )
        at_edge = (shapely.bounds(polygons) == [columns.start, rows.start, columns.stop, rows.stop]).any(1)
        for polygon, value in zip(polygons[at_edge], values[at_edge], strict=True):
            at_edges[value].append(polygon)
        yield polygons[~at_edge], values[~at_edge]
    for value, pieces in at_edges.items():
        polygons = shapely.get_parts(shapely.union_all(pieces))
        yield polygons, np.full(len(polygons), value)
