"""Find where a raster lies on the map, from its own tags, its control points or the files beside it."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from affine import Affine
from rasterio.crs import CRS

from agrizoo.imagery.image import Grid
from agrizoo.imagery.sidecars import projection_files

LOCAL_CRS = 'LOCAL_CS["unknown",UNIT["metre",1]]'
"""Flat coordinates that have no place on the Earth. Having no name, it matches any local CRS."""
MAX_RESIDUAL = 1
"""Control points count as a transform if one fits them all within this many pixels."""


def grid_of(dataset: Any, default_crs: Any = None) -> Grid | None:
    """Return a dataset's grid, or None unless it has both a CRS and a transform."""
    crs, transform = dataset.crs, dataset.transform
    if transform.is_identity:
        points, crs = dataset.gcps
        transform = _fit(points)
    if transform is None or transform.is_degenerate:
        return None
    if dataset.driver != "VRT" and not (crs and (crs.is_geographic or crs.is_projected)):
        crs = _crs_beside(Path(dataset.name)) or crs
    crs = crs or default_crs
    return Grid(dataset.shape, crs, transform) if crs else None


def why_unplaced(dataset: Any) -> str:
    """For a dataset without a grid, say what keeps its georeferencing from being used, if it has any."""
    result = "so it is read as a photo, and its result has no place on the map"
    points = dataset.gcps[0]
    if not dataset.transform.is_identity or _fit(points):
        return f"It has coordinates but no CRS, {result}. Assign its CRS in a GIS, or add a .prj file."
    if points or dataset.tags(ns="RPC"):
        cause = "control points that fit no regular grid" if points else "RPCs, which need a terrain model"
        return f"It is placed by {cause}, {result}. Warp it to a grid first, for example with gdalwarp."
    return ""


def _fit(points: list[Any]) -> Affine | None:
    """Return the transform that control points describe, or None if they need more than an affine one."""
    pixels = np.array([(point.col, point.row, 1) for point in points], float)
    places = np.array([(point.x, point.y) for point in points], float)
    if len(points) < 3 or not (np.isfinite(pixels).all() and np.isfinite(places).all()):
        return None
    solution, _, rank, _ = np.linalg.lstsq(pixels, places - places[0])
    transform = Affine.translation(*places[0]) @ Affine(*solution.T.ravel())
    if rank < 3 or transform.is_degenerate:
        return None
    residuals = np.transpose(~transform @ tuple(places.T)) - pixels[:, :2]
    return transform if np.hypot(*residuals.T).max() <= MAX_RESIDUAL else None


def _crs_beside(path: Path) -> CRS | None:
    """Read a .prj file, which GDAL does not do for a raster. It may hold WKT, a PROJ string or an EPSG code."""
    for file in projection_files(path):
        with suppress(OSError, ValueError):
            text = file.read_text("utf-8-sig", "replace").strip()
            if code := re.fullmatch(r"(?:EPSG:)?(\d{4,6})", text, re.IGNORECASE):
                return CRS.from_epsg(code[1])
            return CRS.from_proj4(text) if text.startswith("+") else CRS.from_wkt(text)
    return None
