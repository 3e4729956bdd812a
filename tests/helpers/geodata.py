"""Rasters and polygons for tests, and an independent measure of area."""

import csv

import numpy as np
import pyogrio
import rasterio
import shapely
from affine import Affine
from rasterio import warp

UTM = "EPSG:32632"
SOIL, PLANT = (120, 100, 80), (40, 160, 40)


def grid(crs=UTM, width=0.05, height=None, lon=8.682, lat=47.449):
    (x,), (y,) = warp.transform("EPSG:4326", crs, [lon], [lat])
    return {"crs": crs, "transform": Affine(width, 0, x, 0, -(height or width), y)}


def painted(plants):
    """Colours that `threshold.exg` tells apart exactly."""
    return np.uint8([SOIL, PLANT])[np.uint8(plants)]


def write_raster(path, pixels, names=None, mask=None, scales=None, **options):
    pixels = np.atleast_3d(pixels)
    path.parent.mkdir(parents=True, exist_ok=True)
    layout = dict(zip(("height", "width", "count"), pixels.shape, strict=True)) | {"dtype": pixels.dtype}
    with rasterio.open(path, "w", **layout, **grid() | options) as target:
        target.write(pixels.transpose(2, 0, 1))
        if names:
            target.descriptions = names.split(",")
        if scales:
            target.scales, target.offsets = scales
        if mask is not None:
            target.write_mask(mask)
    return path


def read(path):
    with rasterio.open(path) as source:
        return source.read(1)


def write_polygons(path, shapes, crs="EPSG:4326", on=None, declared=True, **fields):
    """`shapes` are polygons or boxes in the pixels of the grid `on`."""
    on = on or grid()

    def place(xy):
        return np.transpose(warp.transform(on["crs"], crs, *(on["transform"] @ tuple(xy.T))))

    shapes = shapely.transform([shapely.box(*each) if isinstance(each, tuple) else each for each in shapes], place)
    columns = [np.array(values, object if isinstance(values[0], str) else None) for values in fields.values()]
    options = {"geometry_type": "Unknown", "driver": "LIBKML" if path.suffix == ".kml" else None}
    pyogrio.raw.write(path, shapely.to_wkb(shapes), columns, list(fields), crs=crs if declared else None, **options)
    return path


def read_polygons(path, crs=UTM):
    about, _, shapes, columns = pyogrio.raw.read(path)
    shapes = shapely.transform(
        shapely.from_wkb(shapes), lambda xy: np.transpose(warp.transform(about["crs"], crs, *xy.T))
    )
    return shapes, dict(zip(about["fields"], columns, strict=True)), about["crs"]


def true_area(box, on):
    """Of a box of pixels, in an equal-area projection."""
    xy = shapely.get_coordinates(shapely.segmentize(shapely.box(*box), 1))
    return shapely.Polygon(np.transpose(warp.transform(on["crs"], "EPSG:6933", *(on["transform"] @ tuple(xy.T))))).area


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))
