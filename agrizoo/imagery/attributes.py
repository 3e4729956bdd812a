"""Keep the names and the cells of a layer's attributes as they were typed, whatever the file's format does to them."""

import json
import math
import re
import threading
import warnings
import zipfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from html import escape
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from agrizoo.errors import UsageError
from agrizoo.imagery.image import Array
from agrizoo.log import log

type Attributes = dict[str, list[Any]]
NAMES_SUFFIX = ".columns.json"
"""The file beside a shapefile that gives the full names of its columns."""
SHAPEFILE_NAME_BYTES = 10
MAX_EXACT_FLOAT = 2**53
_OPEN_OPTIONS = {"GeoJSON": {"DATE_AS_STRING": "YES"}, "ESRI Shapefile": {"ADJUST_TYPE": "YES"}}
_DEFAULT_KEYS = ("fid", "ogc_fid", "objectid")
_STRING_OR_LONG_INTEGER = re.compile(rb'"(?:[^"\\]|\\.)*+"|(?<![\w.+-])(-?\d{19,})(?![\w.])')

KML_PREFIX = "kml:"
_KML_NOTES = {"name": "Name", "description": "description", "timestamp": "timestamp", "begin": "begin", "end": "end"}
_KML_ELEMENTS = (
    *_KML_NOTES,
    *("id", "snippet", "icon", "altitudemode", "tessellate", "extrude", "visibility", "draworder"),
    *("heading", "tilt", "roll", "model", "networklink", "photooverlay"),
)
"""GDAL takes a column with one of these names for a part of the placemark."""
_NOT_IN_KML = re.compile(r"]]>|[\x00-\x08\x0b\x0c\x0e-\x1f]")
_CONFIG_LOCK = threading.RLock()


def read_layer(path: Path, source: str, layer: int) -> tuple[Array, Attributes, str | None]:
    """Return a layer's shapes as WKB, its attributes as plain Python values, and its CRS.

    The layer's key is an attribute too, unless it only counts the features.
    """
    import pyogrio

    with free_kml_names(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Several features with id")  # A column `id` may repeat its values.
        about = pyogrio.read_info(source, layer)
        options = {"layer": layer, "return_fids": True, **_OPEN_OPTIONS.get(about["driver"], {})}
        metadata, keys, shapes, columns = pyogrio.raw.read(source, force_2d=True, datetime_as_string=True, **options)
        attributes = {}
        for name, dtype, column in zip(metadata["fields"], metadata["dtypes"], columns, strict=True):
            attributes[name] = _cells(column)
            if column.dtype != np.float64 or not (np.abs(column) >= MAX_EXACT_FLOAT).any():
                continue
            if dtype == "int64":  # With a missing value, integers are read as floats, which lose their last digits.
                is_filled = '"{}" IS NOT NULL'.format(name.replace('"', '""'))
                _, filled, _, [exact] = pyogrio.raw.read(source, columns=[name], where=is_filled, **options)
                attributes[name] = list(map(dict(zip(filled, exact.tolist(), strict=True)).get, keys))
            elif about["driver"] == "GeoJSON":
                quoted = _STRING_OR_LONG_INTEGER.sub(_quote, path.read_bytes())
                attributes[name] = _cells(pyogrio.raw.read(quoted, columns=[name], **options)[3][0])
            else:
                log.warning("%s: the numbers in '%s' are too long to be read exactly. Store them as text.", path, name)
    attributes = _with_key(path, about, keys, attributes)
    if about["driver"] == "LIBKML":
        attributes = _without_kml_style(attributes)
    if about["driver"] == "ESRI Shapefile":
        full_names = _read_full_names(path, source)
        attributes = {full_names.get(name, name): cells for name, cells in _as_utf8(attributes).items()}
    return shapes, attributes, metadata["crs"]


def _as_utf8(attributes: Attributes) -> Attributes:
    """Read the texts again as UTF-8, if all of them are. A shapefile that lost its .cpg file is read as Latin-1."""

    def decoded(cell: Any) -> Any:
        return cell.encode("latin-1").decode() if isinstance(cell, str) else cell

    with suppress(UnicodeError):
        return {decoded(name): list(map(decoded, cells)) for name, cells in attributes.items()}
    return attributes


def _quote(match: re.Match[bytes]) -> bytes:
    return b'"%s"' % match[1] if match[1] else match[0]


def _with_key(path: Path, about: dict[str, Any], keys: Array, attributes: Attributes) -> Attributes:
    """Add a layer's key to its attributes. One with a default name comes last, and is left out if it only counts."""
    name, is_geojson = about["fid_column"], about["driver"] == "GeoJSON"
    if name in attributes or not (name or is_geojson):
        return attributes
    if is_geojson:
        if np.array_equal(keys, np.arange(len(keys))):
            return attributes
        # GDAL invents a key where an id is missing or repeated.
        document = json.loads(path.read_bytes().decode("utf-8-sig", "replace"), strict=False)
        ids = [
            _plain(feature.get("id")) for feature in document.get("features", [document]) if isinstance(feature, dict)
        ]
        return {unused_name("id", attributes): ids if len(ids) == len(keys) else keys.tolist()} | attributes
    if name.lower() not in _DEFAULT_KEYS:
        return {name: keys.tolist()} | attributes
    return attributes if np.array_equal(keys, np.arange(len(keys)) + 1) else attributes | {name: keys.tolist()}


def _cells(column: Array) -> list[Any]:
    if column.dtype == np.float32:  # As a Python float, its 0.1 would be 0.10000000149.
        column = column.astype(str).astype(float)
    return list(map(_plain, column.tolist()))


def _plain(value: Any) -> Any:
    """Return an attribute as a plain Python value. An integer column with a missing value is read as floats."""
    if isinstance(value, float):
        return int(value) if value.is_integer() else None if math.isnan(value) else value
    return value if value is None or isinstance(value, int | str) else str(value)


@contextmanager
def free_kml_names() -> Iterator[None]:
    """Make GDAL give the parts of a KML placemark a prefix, and leave the names of the user's columns alone."""
    import pyogrio

    options = {f"LIBKML_{name.upper()}_FIELD": KML_PREFIX + name for name in _KML_ELEMENTS}
    options["LIBKML_LAUNDER_FIELD_NAMES"] = "NO"
    with _CONFIG_LOCK:
        before = {name: pyogrio.get_gdal_config_option(name) for name in options}
        pyogrio.set_gdal_config_options(options)
        try:
            yield
        finally:
            pyogrio.set_gdal_config_options(before)


def _without_kml_style(attributes: Attributes) -> Attributes:
    """Keep the user's columns, and those parts of the placemarks that are notes and do not repeat a column."""
    own = {name: cells for name, cells in attributes.items() if not name.startswith(KML_PREFIX)}
    notes = {}
    for element, title in _KML_NOTES.items():
        cells = attributes.get(KML_PREFIX + element, [])
        if any(cells) and not any(name.casefold() == element and own[name] == cells for name in own):
            notes[unused_name(title, own)] = cells
    return notes | own


def as_stored(driver: str, attributes: Mapping[str, Any]) -> tuple[Mapping[str, Any], dict[str, str]]:
    """Return the columns to give to a driver, and the full name of each that had to be shortened."""
    if driver == "LIBKML":
        return _for_kml(attributes), {}
    if driver != "ESRI Shapefile":
        return attributes, {}
    taken = {name.casefold() for name in attributes if _cut(name) == name}
    full_names = {}
    for name in attributes:
        short = _cut(name)
        if short != name:
            choices = (_cut(name, f"_{number}" if number else "") for number in count())
            short = next(choice for choice in choices if choice.casefold() not in taken)
            taken.add(short.casefold())
        full_names[short] = name
    stored = {short: attributes[name] for short, name in full_names.items()}
    return stored, {short: name for short, name in full_names.items() if short != name}


def _for_kml(attributes: Mapping[str, Any]) -> Attributes:
    """Return columns that give valid XML. libkml does not escape names, and some texts cannot be escaped."""
    columns = {
        escape(name): [_NOT_IN_KML.sub("", cell) if isinstance(cell, str) else cell for cell in cells]
        for name, cells in attributes.items()
    }
    shown = (name for name in columns if name.casefold() in ("name", "description"))  # as a label and its balloon
    return {KML_PREFIX + name.casefold(): columns[name] for name in shown} | columns


def _cut(name: str, ending: str = "") -> str:
    """Return a name that a shapefile keeps as it is."""
    start = re.sub(r"[\s:]", "_", name).encode()[: SHAPEFILE_NAME_BYTES - len(ending)]
    return start.decode(errors="ignore") + ending


def require_kept(file_name: str, wanted: Mapping[str, Any], found: Mapping[str, list[Any]]) -> None:
    """Raise a UsageError unless each text that was written has been read back under its column's name."""
    for name, cells in wanted.items():
        for cell, read in zip(cells, found.get(name) or [None] * len(cells), strict=True):
            if isinstance(cell, str) and cell.replace("\r\n", "\n") != str(read or "").replace("\r\n", "\n"):
                raise UsageError(
                    f"{file_name}: this format would change a cell of '{name}', which starts with {cell[:40]!r}. "
                    "Write a .gpkg file, or change that cell."
                )


def write_options(driver: str, names: Collection[str]) -> dict[str, Any]:
    """Return the options for pyogrio with which a format's own columns take none of these names."""
    if driver == "GeoJSON":  # Otherwise a text such as [1,2] becomes a list.
        return {"layer_options": {"AUTODETECT_JSON_STRINGS": "NO"}}
    if driver != "GPKG":
        return {}
    key = next((name for name in _DEFAULT_KEYS if unused_name(name, names) == name), unused_name("fid", names))
    return {"layer_options": {"FID": key, "GEOMETRY_NAME": unused_name("geom", names)}}


def unused_name(name: str, taken: Collection[str]) -> str:
    while name.casefold() in map(str.casefold, taken):
        name += "_"
    return name


def _read_full_names(path: Path, source: str) -> dict[str, str]:
    with suppress(OSError, ValueError, AttributeError, RecursionError):
        if path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as archive:
                [name] = (name for name in archive.namelist() if Path(name).name == Path(source).stem + NAMES_SUFFIX)
                with archive.open(name) as file:
                    text = file.read(10**6)
        else:
            text = path.with_suffix(NAMES_SUFFIX).read_bytes()
        return {short: str(full) for short, full in json.loads(text).items()}
    return {}
