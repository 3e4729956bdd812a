"""Read and write files of polygons."""

import json
import re
import shutil
import tempfile
import warnings
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import shapely
from affine import Affine

from agrizoo.errors import ImageError, UsageError, first_line
from agrizoo.imagery.antimeridian import as_multipolygons_if_cut, unwrapped
from agrizoo.imagery.attributes import NAMES_SUFFIX, as_stored, free_kml_names, read_layer, require_kept, write_options
from agrizoo.imagery.image import Array, Grid
from agrizoo.imagery.ogr_paths import ogr_path
from agrizoo.log import log
from agrizoo.writing import write_json

WGS84 = "EPSG:4326"
MAX_FEATURES = 1_000_000
MAX_ZIPPED_LAYERS = 20
_JSON, _XML = rb"(\xef\xbb\xbf)?\s*\{(?!.*gdal_streamed_alg)", rb"(?!.*<OGR).*<kml"
_HEADERS = {".geojson": _JSON, ".json": _JSON, ".gpkg": b"SQLite format 3", ".shp": b"\0\0\x27\x0a", ".kml": _XML}
"""How each format starts. GDAL chooses a driver by the contents, and some drivers can read other files or hosts."""
_ZIPPED = {".zip": ".shp", ".kmz": ".kml"}
VECTOR_SUFFIXES = {*_HEADERS, *_ZIPPED}
_DRIVERS = {".geojson": "GeoJSON", ".json": "GeoJSON", ".gpkg": "GPKG", ".shp": "ESRI Shapefile", ".kml": "LIBKML"}
_SHAPEFILE = (".shp", ".shx", ".dbf", ".prj", ".cpg")


class Features(NamedTuple):
    """Polygons with their attributes."""

    path: Path
    geometries: Array
    attributes: Mapping[str, Any]
    """For each attribute, a value or None for each geometry."""
    crs: Any
    """None if the file states none. Its features then fit only a raster in a local CRS."""

    def to(self, crs: Any) -> Self:
        """Return the features in another CRS."""
        import pyproj

        source, target = self.crs and pyproj.CRS(self.crs), pyproj.CRS(crs)
        if target.is_engineering and (scale := self._scale_to_local(source, target)):
            return self._replace(geometries=transformed(self.geometries, Affine.scale(scale)), crs=crs)
        if not source:
            raise ImageError(f"{self.path}: it has no CRS. Set one in a GIS, or add the shapefile's .prj.")
        try:
            transformer = pyproj.Transformer.from_crs(source, target, always_xy=True)
        except pyproj.exceptions.ProjError:
            raise ImageError(
                f"{self.path}: '{source.name}' cannot be transformed to '{target.name}'. Georeference both."
            ) from None
        geometries = shapely.transform(self.geometries, lambda xy: np.column_stack(transformer.transform(*xy.T)))
        out_of_range = source.is_geographic and np.abs(shapely.total_bounds(self.geometries)).max() > 360
        if out_of_range or not np.isfinite(shapely.get_coordinates(geometries)).all():
            raise ImageError(
                f"{self.path}: its coordinates are not in {source.name}, its stated CRS. Export it with the right CRS."
            )
        return self._replace(geometries=unwrapped(geometries) if target.is_geographic else geometries, crs=crs)

    def _scale_to_local(self, source: Any, target: Any) -> float | None:
        """Return the factor that gives coordinates in a local CRS, or None if the features are in another system.

        Each format stores a local CRS in its own way, and GeoJSON cannot store one: it then claims to be in degrees.
        """
        left, bottom, right, top = shapely.total_bounds(self.geometries)
        is_geojson = _DRIVERS.get(self.path.suffix.lower()) == "GeoJSON"
        if not source or (source.is_geographic and is_geojson and min(right - left, top - bottom) > 1):
            return 1
        names = {re.sub(r"[\W_]", "", each.name).lower() for each in (source, target)} - {"unnamed", "unknown"}
        if source.is_engineering and len(names) <= 1:
            return float(source.axis_info[0].unit_conversion_factor / target.axis_info[0].unit_conversion_factor)
        return None

    def in_pixels(self, grid: Grid) -> Array:
        """Return the polygons in the pixel coordinates of a raster, with x as the column and y as the row."""
        geometries = self.to(grid.crs).geometries
        if grid.crs.is_geographic:  # Its longitudes may run past 180.
            geometries = unwrapped(geometries, near=(grid.transform @ (grid.shape[1] / 2, grid.shape[0] / 2))[0])
        return transformed(geometries, ~grid.transform)


def read_polygons(path: Path) -> Features:
    """Read a file's only layer of polygons, or all folders of a KML file."""

    def choose(kinds: Mapping[str, str]) -> list[str]:
        names = [name for name, kind in kinds.items() if "Polygon" in kind] or list(kinds)
        if not names or (len(names) > 1 and not is_kml(path)):
            raise ImageError(f"{path}: it has {len(names)} layers ({', '.join(names)}). Export one of polygons.")
        return names

    layers = list(read_layers(path, choose).values())
    # The pins in a Google Earth file are notes, not plots.
    rows = [
        (shape, {name: values[index] for name, values in layer.attributes.items()})
        for layer in layers
        for index, shape in enumerate(layer.geometries)
        if not (is_kml(path) and shape.geom_type == "Point")
    ]
    geometries = np.array([shape for shape, _ in rows], object)
    if not rows or (shapely.get_dimensions(geometries) != 2).any():
        raise ImageError(f"{path}: it must hold polygons, and no points or lines. Buffer those, or delete them.")
    names = dict.fromkeys(name for _, values in rows for name in values)
    attributes = {name: [values.get(name) for _, values in rows] for name in names}
    if is_kml(path):
        attributes = {name: values for name, values in attributes.items() if set(values) - {None, ""}}
    return Features(path, geometries, attributes, layers[0].crs)


def is_kml(path: Path) -> bool:
    return path.suffix.lower() in (".kml", ".kmz")


def read_layers(path: Path, choose: Callable[[Mapping[str, str]], list[str]] = list) -> dict[str, Features]:
    """Read the layers that have shapes, of any kind. Each shapefile in a zip and each folder of a KML file is one.

    `choose` gets the geometry type of each layer by its name, and returns the names of those to read.
    """
    import pyogrio  # It has its own copy of GDAL, which is slow to load.
    from pyogrio.errors import DataLayerError, DataSourceError

    layers, total = {}, 0
    try:
        with _sources(path) as sources:
            found: dict[str, tuple[str, int, str]] = {}
            for source in sources:
                for index, (name, kind) in enumerate(pyogrio.list_layers(source)):
                    if kind:
                        found[f"{name} {len(found) + 1}" if name in found else name] = source, index, kind
            for name in choose({name: kind for name, (_, _, kind) in found.items()}):
                source, index, _ = found[name]
                total += pyogrio.read_info(source, index, force_feature_count=True)["features"]
                if total > MAX_FEATURES:
                    raise ImageError(f"{path}: it has more than the limit of {MAX_FEATURES:,} features. Split it.")
                if len((layer := _read_layer(path, source, index)).geometries):
                    layers[name] = layer
    except (DataSourceError, DataLayerError, OSError, zipfile.BadZipFile, UnicodeError, shapely.GEOSException) as error:
        raise ImageError(
            f"{path}: cannot read it ({first_line(error)}). Export it again, with all its files."
        ) from error
    return layers


def _read_layer(path: Path, source: str, layer: int) -> Features:
    stored, columns, crs = read_layer(path, source, layer)
    shapes = shapely.from_wkb(stored, on_invalid="fix")
    kept = ~(shapely.is_missing(shapes) | shapely.is_empty(shapes))
    if kept.any() and not kept.all() and not is_kml(path):
        log.warning("%s: %d of its %d features have no shape, and are left out.", path, (~kept).sum(), len(kept))
    attributes = {name: list(compress(cells, kept)) for name, cells in columns.items()}
    return Features(path, shapes[kept], attributes, None if re.search(r'^\w+\["Undefined', crs or "") else crs)


@contextmanager
def _sources(path: Path) -> Iterator[list[str]]:
    """Check that a file has the format that its suffix says, and yield the paths to give to GDAL."""
    suffix = path.suffix.lower()
    with ogr_path(path) as source:
        if suffix not in _ZIPPED:
            with path.open("rb") as file:
                _require_format(path, suffix, file.read(4096))
            yield [source]
            return
        suffix = _ZIPPED[suffix]
        with zipfile.ZipFile(path) as archive:
            inside = [name for name in archive.namelist() if name.lower().endswith(suffix) and "__MACOSX" not in name]
            if not 0 < len(inside) <= MAX_ZIPPED_LAYERS:
                raise ImageError(f"{path}: it holds {len(inside)} {suffix} files. Zip one, or unpack it.")
            for name in inside:
                with archive.open(name) as file:
                    _require_format(path, suffix, file.read(4096))
        yield [f"/vsizip/{source}/{name}" for name in inside]


def _require_format(path: Path, suffix: str, header: bytes) -> None:
    if suffix not in _HEADERS or not re.match(_HEADERS[suffix], header, re.DOTALL):
        raise ImageError(f"{path}: it is not GeoJSON, a GeoPackage, a shapefile or KML. Export it as one of those.")
    if _HEADERS[suffix] is _JSON:
        try:
            json.loads(path.read_bytes().decode("utf-8-sig", "replace"), object_pairs_hook=_refuse_links, strict=False)
        except (ValueError, RecursionError) as error:
            raise ImageError(f"{path}: cannot read it ({first_line(error)}). Export it again.") from error


def _refuse_links(members: list[tuple[str, Any]]) -> bool:
    """Return whether a GeoJSON object is a link, and raise if its CRS is one, because GDAL would fetch that."""
    if any(key.lower() == "crs" and value is True for key, value in members):
        raise ValueError("its CRS is a link to a web page")
    return any(key.lower() == "type" and str(value).lower().startswith(("link", "url")) for key, value in members)


def read_comment(path: Path) -> str | None:
    """Return the `comment` in a GeoPackage's metadata."""
    import pyogrio

    try:
        with _sources(path) as sources:
            return (pyogrio.read_info(sources[0], layer=0)["dataset_metadata"] or {}).get("comment")
    except pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError:
        return None


def files_of(path: Path) -> list[Path]:
    """Return the files that make up a path's format, or raise a UsageError if it cannot be written."""
    if path.suffix.lower() not in (*_DRIVERS, ".zip"):
        raise UsageError(f"{path}: its extension must be one of {', '.join(_DRIVERS)} and .zip.")
    return [path, *map(path.with_suffix, _SHAPEFILE[1:])] if path.suffix.lower() == ".shp" else [path]


def write_features(path: Path, features: Features) -> None:
    """Write a file and its sidecars, at a draft of `new_files`. A `.zip` holds a shapefile.

    A UsageError is raised if the format would change a name or a text.
    """
    files, suffix = files_of(path), path.suffix.lower()
    if suffix in (".geojson", ".json", ".kml"):
        features = features._replace(geometries=as_multipolygons_if_cut(features.to(WGS84).geometries), crs=WGS84)
    with tempfile.TemporaryDirectory() as folder:
        stem = path.stem.encode(errors="replace").decode()
        scratch = Path(folder, stem + (".shp" if suffix == ".zip" else suffix))
        stored, full_names = as_stored(_DRIVERS[scratch.suffix], features.attributes)
        write_layer(scratch, features._replace(attributes=stored))
        written = files_of(scratch)
        if full_names:
            written.append(scratch.with_suffix(NAMES_SUFFIX))
            files.append(path.with_suffix(NAMES_SUFFIX))
            write_json(written[-1], full_names)
        require_kept(path.name, features.attributes, _read_back(scratch, len(features.geometries)).attributes)
        path.parent.mkdir(parents=True, exist_ok=True)
        if suffix == ".zip":
            with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
                for file in written:
                    archive.write(file, file.name)
        else:
            for source, target in zip(written, files, strict=True):
                shutil.copyfile(source, target)
    if full_names:
        changes = ", ".join(f"{full} as {short}" for short, full in full_names.items())
        log.warning("%s: names in a shapefile are short, so a GIS shows %s. agrizoo restores them.", path.name, changes)


def _read_back(path: Path, count: int) -> Features:
    """Read a file that was just written. Raise an OSError if it is incomplete, because GDAL may only log that."""
    with suppress(ImageError):
        if all(file.stat().st_size for file in files_of(path)):
            written = read_polygons(path)
            if len(written.geometries) == count:
                return written
    raise OSError(f"the disk of {path.parent.parent} may be full")


def write_layer(path: Path, features: Features, geometry_type: str = "Polygon", **options: Any) -> None:
    """Write features directly to a path. The options are passed to pyogrio."""
    import pyogrio
    from pyogrio.errors import DataLayerError, DataSourceError

    columns = [np.asarray(values) for values in features.attributes.values()]
    columns = [column.astype(object) if column.dtype.kind == "U" else column for column in columns]
    shapes, names = shapely.to_wkb(shapely.orient_polygons(features.geometries)), list(features.attributes)
    driver = _DRIVERS[path.suffix.lower()]
    options |= {"driver": driver, "geometry_type": geometry_type, "crs": features.crs} | write_options(driver, names)
    try:
        with free_kml_names(), warnings.catch_warnings(), ogr_path(path) as target:
            warnings.filterwarnings("ignore", "(?s)Value .* has been truncated")  # `require_kept` refuses that.
            pyogrio.raw.write(target, shapes, columns, names, **options)
    except (DataSourceError, DataLayerError) as error:
        raise OSError(first_line(error)) from error


def transformed(geometries: Array, transform: Affine) -> Array:
    """Apply an affine transform to geometries."""
    return shapely.transform(geometries, lambda xy: np.column_stack(transform @ tuple(xy.T)))
