"""Polygons and their attributes, from GeoJSON, GeoPackage, shapefile and KML."""

import re
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from agrizoo.errors import ImageError, first_line
from agrizoo.imagery.picture import Array

_JSON, _XML = rb"(\xef\xbb\xbf)?\s*\{(?!.*gdal_streamed_alg)", rb"(?!.*<OGR).*<kml"
_OPENINGS = {".geojson": _JSON, ".json": _JSON, ".gpkg": b"SQLite format 3", ".shp": b"\0\0\x27\x0a", ".kml": _XML}
"""GDAL goes by a file's contents, and some formats point it at other files or hosts. So the contents are checked."""
VECTOR_SUFFIXES = {*_OPENINGS, ".zip"}


class Features(NamedTuple):
    geometries: Array
    attributes: dict[str, list[Any]]
    """A value for each geometry, or None."""


def read_polygons(path: Path, crs: Any) -> Features:
    """The features of a file's one layer of polygons, in `crs`."""
    import pyogrio  # A second GDAL, which is slow to load.
    from pyogrio.errors import DataLayerError, DataSourceError

    try:
        source = _source(path)
        kinds = {name: kind for name, kind in pyogrio.list_layers(source) if kind}
        layers = [name for name, kind in kinds.items() if "Polygon" in kind] or list(kinds)
        if len(layers) != 1:
            raise ImageError(f"{path}: it has {len(layers)} layers ({', '.join(layers)}). Export one of polygons.")
        about, _, shapes, columns = pyogrio.raw.read(source, layer=layers[0], force_2d=True)
        geometries = shapely.from_wkb(shapes, on_invalid="fix")
    except (DataSourceError, DataLayerError, OSError, zipfile.BadZipFile, UnicodeError, shapely.GEOSException) as error:
        raise ImageError(
            f"{path}: cannot read it ({first_line(error)}). Export it again, with all its files."
        ) from error
    kept = ~(shapely.is_missing(geometries) | shapely.is_empty(geometries))
    if not kept.any() or (shapely.get_dimensions(geometries[kept]) != 2).any():
        raise ImageError(f"{path}: it must hold polygons, and no points or lines. Buffer those, or delete them.")
    attributes = {
        name: [None if value != value else value for value in column[kept].tolist()]
        for name, column in zip(about["fields"], columns, strict=True)
    }
    return Features(_projected(path, geometries[kept], about["crs"], crs), attributes)


def _source(path: Path) -> str:
    suffix, source = path.suffix.lower(), str(path.absolute())
    if suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            inside = [name for name in archive.namelist() if name.lower().endswith(".shp") and "__MACOSX" not in name]
            if len(inside) != 1:
                raise ImageError(f"{path}: it holds {len(inside)} shapefiles. Zip one, or unpack it.")
            with archive.open(inside[0]) as file:
                suffix, source, opening = ".shp", f"/vsizip/{source}/{inside[0]}", file.read(4)
    else:
        with path.open("rb") as file:
            opening = file.read(4096)
    if suffix not in _OPENINGS or not re.match(_OPENINGS[suffix], opening, re.DOTALL):
        raise ImageError(f"{path}: it is not GeoJSON, a GeoPackage, a shapefile or KML. Export it as one of those.")
    return source


def _projected(path: Path, geometries: Array, source: str | None, target: Any) -> Array:
    import pyproj

    if not source or (crs := pyproj.CRS(source)).is_engineering or crs.name.startswith("Undefined"):
        raise ImageError(f"{path}: it has no CRS. Set one in a GIS, or add the shapefile's .prj.")
    transformer = pyproj.Transformer.from_crs(crs, target, always_xy=True)
    moved = shapely.transform(geometries, lambda xy: np.column_stack(transformer.transform(*xy.T)))
    beyond = crs.is_geographic and np.abs(shapely.total_bounds(geometries)).max() > 360
    if beyond or not np.isfinite(shapely.get_coordinates(moved)).all():
        raise ImageError(f"{path}: its coordinates are not in {crs.name}, as it says. Export it again with its CRS.")
    return moved
