"""Check a VRT, which joins other rasters. One that names a host, a raw file or Python code is refused."""

from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from agrizoo.imagery.sidecars import TIFF_MAGIC

MAX_BYTES = 64_000_000
_DRIVERS = dict.fromkeys(TIFF_MAGIC, "GTiff") | {b"\x89PNG\r\n\x1a\n\0": "PNG", b"\xff\xd8\xff\xe0\0": "JPEG"}
_DRIVERS[b"\0\0\0\x0cjP"] = "JP2OpenJPEG"
"""Each start has a null byte, at which GDAL stops looking for the marks of its text formats."""
_ELEMENTS = """VRTDataset SRS GeoTransform GCPList GCP Metadata MDI VRTRasterBand MaskBand Description ColorInterp
NoDataValue HideNoDataValue ColorTable Entry UnitType Offset Scale CategoryNames Category SimpleSource ComplexSource
AveragedSource SourceFilename SourceBand SourceProperties SrcRect DstRect NODATA UseMaskBand ScaleOffset ScaleRatio
Exponent SrcMin SrcMax DstMin DstMax Clip LUT ColorTableComponent"""
_ATTRIBUTES = """rasterXSize rasterYSize RasterXSize RasterYSize dataAxisToSRSAxisMapping coordinateEpoch Projection Id
Info Pixel Line X Y Z key domain dataType DataType band blockXSize blockYSize BlockXSize BlockYSize c1 c2 c3 c4
resampling relativeToVRT shared xOff yOff xSize ySize"""
_ALLOWED_ELEMENTS, _ALLOWED_ATTRIBUTES = set(_ELEMENTS.split()), set(_ATTRIBUTES.split())
_NOT_NEEDED = ("Histograms", "OverviewList", "Overview", "GDALRasterAttributeTable")
_FIX = "Save it as a GeoTIFF, for example with gdal_translate"


class Vrt(NamedTuple):
    xml: str
    """The text to give to GDAL. It has only what was checked, and its paths are absolute."""
    sources: dict[Path, str]
    """The files that it joins, and the driver of each."""


def is_vrt(path: Path) -> bool:
    return path.suffix.lower() == ".vrt"


def read_vrt(path: Path) -> Vrt:
    """Read a mosaic or a stack of local rasters. Raise an OSError for any other VRT."""
    if not path.is_file() or path.stat().st_size > MAX_BYTES:
        raise PermissionError(0, f"it is not a plain file of at most {MAX_BYTES // 10**6} MB")
    try:
        root = ElementTree.parse(path).getroot()
        _drop_unneeded(root)
    except (ElementTree.ParseError, LookupError, ValueError, RecursionError) as error:
        raise OSError(str(error)) from error
    sources = {}
    for element in root.iter():
        if unknown := sorted(({element.tag} - _ALLOWED_ELEMENTS) | (element.attrib.keys() - _ALLOWED_ATTRIBUTES)):
            raise PermissionError(0, f"this VRT has {unknown[0]}, so it is not a plain mosaic or stack. {_FIX}")
        if element.tag == "SourceFilename":
            source = _locate(path, element.text or "")
            sources[source] = _driver_of(source)
            element.clear()
            element.text = str(source)
    for parent in root.findall(".//SourceFilename/.."):  # A GIS does not update overviews after an edit.
        if sources[Path(parent.findtext("SourceFilename", ""))] != "JP2OpenJPEG":
            option = ElementTree.SubElement(ElementTree.SubElement(parent, "OpenOptions"), "OOI", key="OVERVIEW_LEVEL")
            option.text = "NONE"
    return Vrt(ElementTree.tostring(root, "unicode"), sources)


def _drop_unneeded(parent: ElementTree.Element) -> None:
    for child in list(parent):
        if child.tag in _NOT_NEEDED or (child.tag == "Metadata" and child.get("domain", "RPC") != "RPC"):
            parent.remove(child)
        else:
            _drop_unneeded(child)


def _locate(vrt: Path, name: str) -> Path:
    """Return a source's path. If the VRT was moved together with its files, they are found beside it."""
    if name.startswith("/vsi") or "://" in name or "<" in f"{vrt.absolute()}{name}":
        raise PermissionError(0, f"this VRT refers to {name}, which is not a local file. {_FIX}")
    written = Path(name.replace("\\", "/"))
    for source in (vrt.parent / written, vrt.parent / written.name):
        if source.is_file():
            return source.absolute()
    raise FileNotFoundError(0, f"this VRT refers to {name}, which is missing. Put that file beside it")


def _driver_of(source: Path) -> str:
    with source.open("rb") as file:
        header = file.read(16)
    if driver := next((driver for start, driver in _DRIVERS.items() if header.startswith(start)), None):
        return driver
    raise PermissionError(0, f"this VRT refers to {source}, which is not a TIFF, PNG, JPEG or JPEG 2000 file. {_FIX}")
