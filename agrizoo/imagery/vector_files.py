"""Writing polygons and their attributes."""

import tempfile
import warnings
import zipfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from agrizoo.errors import ImageError, UsageError, first_line
from agrizoo.imagery.vectors import WGS84, Features, read_polygons
from agrizoo.writing import remove_abandoned, replacing, require_new, require_unclaimed

_DRIVERS = {".geojson": "GeoJSON", ".json": "GeoJSON", ".gpkg": "GPKG", ".shp": "ESRI Shapefile", ".kml": "LIBKML"}
_SHAPEFILE = (".shp", ".shx", ".dbf", ".prj", ".cpg")
_DATED = 4
"""The first bytes of a .dbf give the day on which it was written."""


def files_of(path: Path) -> list[Path]:
    """All that `write_features` writes."""
    if path.suffix.lower() not in (*_DRIVERS, ".zip"):
        raise UsageError(f"{path}: its ending must be one of {', '.join(_DRIVERS)} and .zip.")
    return [path, *map(path.with_suffix, _SHAPEFILE[1:])] if path.suffix.lower() == ".shp" else [path]


def write_features(path: Path, features: Features) -> None:
    """A new file, whole or not at all. A `.zip` holds a shapefile."""
    files, suffix = files_of(path), path.suffix.lower()
    require_new(path)
    remove_abandoned(path.parent)
    features = features.to(WGS84) if suffix in (".geojson", ".json", ".kml") else features
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:  # The .shp is the last to get its name.
        partials = [stack.enter_context(replacing(file)) for file in files]
        draft = Path(folder, path.stem + (".shp" if suffix == ".zip" else suffix))
        write_layer(draft, features)
        _require_whole(draft, features)
        if suffix == ".zip":
            with zipfile.ZipFile(partials[0], "w", zipfile.ZIP_DEFLATED) as archive:
                for file in files_of(draft):
                    archive.write(file, file.name)
        else:
            for file, partial in zip(files_of(draft), partials, strict=True):
                require_unclaimed(path.with_name(file.name), file.read_bytes(), _DATED * (file.suffix == ".dbf"))
                partial.write_bytes(file.read_bytes())


def _require_whole(draft: Path, features: Features) -> None:
    """GDAL may only log a failure to write."""
    with suppress(ImageError):
        whole = all(file.stat().st_size for file in files_of(draft))
        if whole and len(read_polygons(draft).geometries) == len(features.geometries):
            return
    raise OSError(f"the disk of {draft.parent.parent} may be full")


def write_layer(path: Path, features: Features, **options: Any) -> None:
    import pyogrio
    from pyogrio.errors import DataLayerError, DataSourceError

    columns = [np.asarray(values) for values in features.attributes.values()]
    columns = [column.astype(object) if column.dtype.kind == "U" else column for column in columns]
    shapes = shapely.to_wkb(shapely.orient_polygons(features.geometries))
    options |= {"driver": _DRIVERS[path.suffix.lower()], "geometry_type": "Polygon", "crs": features.crs}
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Normalized/laundered field name")  # A shapefile's have ten letters.
            pyogrio.raw.write(str(path.absolute()), shapes, columns, list(features.attributes), **options)
    except (DataSourceError, DataLayerError) as error:
        raise OSError(first_line(error)) from error
