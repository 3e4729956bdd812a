"""Reading and writing files of polygons, and finding the pixels that a polygon covers."""

import json
import math
import re
import tempfile
import warnings
import zipfile
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import shapely
from affine import Affine
from rasterio.features import rasterize

from agrizoo.errors import ImageError, UsageError, first_line
from agrizoo.imagery.image import Array
from agrizoo.imagery.windows import Shape, Window
from agrizoo.writing import remove_abandoned, replacing, require_new, require_unclaimed

WGS84 = "EPSG:4326"
MAX_FEATURES = 1_000_000
_JSON, _XML = rb"(\xef\xbb\xbf)?\s*\{(?!.*gdal_streamed_alg)", rb"(?!.*<OGR).*<kml"
_OPENINGS = {".geojson": _JSON, ".json": _JSON, ".gpkg": b"SQLite format 3", ".shp": b"\0\0\x27\x0a", ".kml": _XML}
"""GDAL goes by a file's contents, and some formats point it at other files or hosts. So the contents are checked."""
_ZIPPED = {".zip": ".shp", ".kmz": ".kml"}
VECTOR_SUFFIXES = {*_OPENINGS, *_ZIPPED}
_KML_STYLE = {"id", "tessellate", "extrude", "visibility", "altitudeMode", "drawOrder", "icon"}
_DRIVERS = {".geojson": "GeoJSON", ".json": "GeoJSON", ".gpkg": "GPKG", ".shp": "ESRI Shapefile", ".kml": "LIBKML"}
_SHAPEFILE = (".shp", ".shx", ".dbf", ".prj", ".cpg")
_DATED = 4
"""The first bytes of a .dbf give the day on which it was written."""


class Features(NamedTuple):
    path: Path
    geometries: Array
    attributes: Mapping[str, Any]
    """A value, or None, for each geometry."""
    crs: Any

    def to(self, crs: Any) -> Self:
        import pyproj

        source, target = pyproj.CRS(self.crs), pyproj.CRS(crs)
        if source == target and source.is_engineering:
            return self
        try:
            transformer = pyproj.Transformer.from_crs(source, target, always_xy=True)
        except pyproj.exceptions.ProjError:
            raise ImageError(
                f"{self.path}: '{source.name}' cannot be turned into '{target.name}'. Georeference both."
            ) from None
        geometries = shapely.transform(self.geometries, lambda xy: np.column_stack(transformer.transform(*xy.T)))
        beyond = source.is_geographic and np.abs(shapely.total_bounds(self.geometries)).max() > 360
        if beyond or not np.isfinite(shapely.get_coordinates(geometries)).all():
            raise ImageError(
                f"{self.path}: its coordinates are not in {source.name}, as it says. Export it again with its CRS."
            )
        return self._replace(geometries=geometries, crs=crs)


def read_polygons(path: Path) -> Features:
    """The features of a file's one layer of polygons, or of all a KML file's folders."""
    import pyogrio  # A second GDAL, which is slow to load.
    from pyogrio.errors import DataLayerError, DataSourceError

    try:
        source = _source(path)
        kinds = {name: kind for name, kind in pyogrio.list_layers(source) if kind}
        layers, is_kml = (
            [name for name, kind in kinds.items() if "Polygon" in kind] or list(kinds),
            source.lower().endswith(".kml"),
        )
        if not layers or (len(layers) > 1 and not is_kml):
            raise ImageError(f"{path}: it has {len(layers)} layers ({', '.join(layers)}). Export one of polygons.")
        rows: list[tuple[Any, dict[str, Any]]] = []
        for layer in layers:
            if len(rows) + pyogrio.read_info(source, layer, force_feature_count=True)["features"] > MAX_FEATURES:
                raise ImageError(f"{path}: it has more than the limit of {MAX_FEATURES:,} features. Split it.")
            about, _, shapes, columns = pyogrio.raw.read(source, layer=layer, force_2d=True, datetime_as_string=True)
            for shape, *values in zip(
                shapely.from_wkb(shapes, on_invalid="fix"), *(each.tolist() for each in columns), strict=True
            ):
                # Google Earth's pins are notes, and no plots.
                if shape is not None and not shape.is_empty and not (is_kml and shape.geom_type == "Point"):
                    rows.append((shape, dict(zip(about["fields"], values, strict=True))))
    except (DataSourceError, DataLayerError, OSError, zipfile.BadZipFile, UnicodeError, shapely.GEOSException) as error:
        raise ImageError(
            f"{path}: cannot read it ({first_line(error)}). Export it again, with all its files."
        ) from error
    geometries = np.array([shape for shape, _ in rows], object)
    if not rows or (shapely.get_dimensions(geometries) != 2).any():
        raise ImageError(f"{path}: it must hold polygons, and no points or lines. Buffer those, or delete them.")
    if not about["crs"] or re.search(r'^\w+\["Undefined', about["crs"]):
        raise ImageError(f"{path}: it has no CRS. Set one in a GIS, or add the shapefile's .prj.")
    names = dict.fromkeys(name for _, values in rows for name in values)
    attributes = {name: [_plain(values.get(name)) for _, values in rows] for name in names}
    if is_kml:
        attributes = {
            name: values
            for name, values in attributes.items()
            if name not in _KML_STYLE and any(v not in (None, "") for v in values)
        }
    return Features(path, geometries, attributes, about["crs"])


def _plain(value: Any) -> Any:
    """A column of whole numbers comes as floats if one is missing."""
    if isinstance(value, float):
        return int(value) if value.is_integer() else None if math.isnan(value) else value
    return value if value is None or isinstance(value, int | str) else str(value)


def _source(path: Path) -> str:
    suffix, source = path.suffix.lower(), str(path.absolute())
    if suffix in _ZIPPED:
        suffix = _ZIPPED[suffix]
        with zipfile.ZipFile(path) as archive:
            inside = [name for name in archive.namelist() if name.lower().endswith(suffix) and "__MACOSX" not in name]
            if len(inside) != 1:
                raise ImageError(f"{path}: it holds {len(inside)} {suffix} files. Zip one, or unpack it.")
            with archive.open(inside[0]) as file:
                source, opening = f"/vsizip/{source}/{inside[0]}", file.read(4096)
    else:
        with path.open("rb") as file:
            opening = file.read(4096)
    if suffix not in _OPENINGS or not re.match(_OPENINGS[suffix], opening, re.DOTALL):
        raise ImageError(f"{path}: it is not GeoJSON, a GeoPackage, a shapefile or KML. Export it as one of those.")
    if _OPENINGS[suffix] is _JSON:
        try:
            json.loads(path.read_bytes().decode("utf-8-sig", "replace"), object_pairs_hook=_refuse_links, strict=False)
        except (ValueError, RecursionError) as error:
            raise ImageError(f"{path}: cannot read it ({first_line(error)}). Export it again.") from error
    return source


def _refuse_links(members: list[tuple[str, Any]]) -> bool:
    """For each object in GeoJSON, whether its type is a link. GDAL would fetch a CRS that is."""
    if any(key.lower() == "crs" and value is True for key, value in members):
        raise ValueError("its CRS is a link to a web page")
    return any(key.lower() == "type" and str(value).lower().startswith(("link", "url")) for key, value in members)


def read_comment(path: Path) -> str | None:
    import pyogrio

    try:
        return (pyogrio.read_info(_source(path), layer=0)["dataset_metadata"] or {}).get("comment")
    except pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError:
        return None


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


def moved(geometries: Array, transform: Affine) -> Array:
    return shapely.transform(geometries, lambda xy: np.column_stack(transform @ tuple(xy.T)))


def span_of(bounds: Any, shape: Shape) -> Window | None:
    """The pixels of a raster that a box in its pixels reaches, if any."""
    left, top, right, bottom = np.round(bounds, 3)
    rows, columns = (
        slice(max(0, math.floor(start)), min(length, math.ceil(stop)))
        for start, stop, length in ((top, bottom, shape[0]), (left, right, shape[1]))
    )
    return (rows, columns) if rows.start < rows.stop and columns.start < columns.stop else None


def covered(polygon: Any, window: Window, to_polygon: Affine | None = None, **options: Any) -> Array:
    """Whether the centre of each pixel of a window is in a polygon."""
    rows, columns = window
    shape, transform = (
        (rows.stop - rows.start, columns.stop - columns.start),
        Affine.translation(columns.start, rows.start),
    )
    transform = to_polygon @ transform if to_polygon else transform
    if polygon.is_empty:
        return np.zeros(shape, bool)
    return rasterize([polygon], shape, transform=transform, dtype=np.uint8, **options).view(bool)
