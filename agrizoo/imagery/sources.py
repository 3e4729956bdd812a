"""Finding and reading images: photos, arrays, rasters, and rasters with a file for each band."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import numpy as np
from PIL import Image, UnidentifiedImageError

from agrizoo import bands as band_names
from agrizoo.errors import ImageError
from agrizoo.files import FilePath, as_path
from agrizoo.imagery.image import Array, Grid, RawImage, name_bands
from agrizoo.imagery.photos import decoding, from_pillow, open_photo, orientation
from agrizoo.imagery.sidecars import TIFF_MAGIC
from agrizoo.imagery.windows import Shape, Window, full_window
from agrizoo.spec import MAX_BANDS

type ImageLike = FilePath | Image.Image | Array
_GIS_TAGS = {34735, 42112, 42113}  # a CRS, band names, nodata
_PNG_DEPTH = 24  # the offset of the bit depth in a PNG file
_ALWAYS = dict.fromkeys((".tif", ".tiff", ".gtif", ".gtiff", ".geotiff"), "GTiff") | {".jp2": "JP2OpenJPEG"}
_WITH_SIDECARS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG", ".bmp": "BMP"}
_BAND_FILE = re.compile(r"(?:(.*?)[_ .-]+)?(red[_ -]?edge|blue|green|red|nir|g?ndvi|ndre|lci|osavi)", re.IGNORECASE)
_READABLE = "jpg jpeg jpe jfif mpo png tif tiff webp avif bmp gif jp2 ppm pgm pnm heic heif hif gtif gtiff geotiff"
_OTHERS = "jxl ecw sid img"  # found too, so that they are named and not skipped
RAW_SUFFIXES = {
    f".{suffix}" for suffix in ["dng", "cr2", "cr3", "nef", "nrw", "arw", "raf", "orf", "rw2", "pef", "iiq", "3fr"]
}
_SUFFIXES = {f".{suffix}" for suffix in f"{_READABLE} {_OTHERS}".split()} | RAW_SUFFIXES
_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}


def read_image(image: ImageLike, bands: Sequence[str] | None = None, nodata: float | None = None) -> RawImage:
    """A whole image, with its bands named and its alpha turned into `valid`. The options overrule the file's own."""
    if isinstance(image, str | os.PathLike):
        if mosaic := find_mosaic(as_path(image)):
            with mosaic.open(bands, nodata) as read:
                return read(full_window(mosaic.grid.shape))
        picture = read_file(as_path(image))
    elif isinstance(image, Image.Image):
        name = str(getattr(image, "filename", "") or "The image")
        with decoding(name):
            picture = from_pillow(image, name)
    else:
        picture = _from_array(image)
    return name_bands(picture, bands, nodata)


def expected_pixels(image: ImageLike) -> int:
    """About how many pixels reading it will hold in memory, from its header."""
    if not isinstance(image, str | os.PathLike):
        return 0
    path = as_path(image)
    with suppress(ImageError), decoding(str(path)):
        if not path.is_file():
            return 0
        with suppress(UnidentifiedImageError), open_photo(path) as photo:
            return photo.width * photo.height
        return path.stat().st_size
    return 0


def read_file(path: Path, indices: bool = False, window: Window | None = None) -> RawImage:
    """A file's pixels, whatever its extension says. See `from_pillow` for `indices`. A `window` is of a TIFF."""
    with decoding(str(path)):
        if window:
            from agrizoo.imagery.rasters import opened, read_part

            with opened(path) as source:
                return read_part(path, source, window, indices=indices)
        if path.exists() and not (path.is_file() or path.is_dir()):
            raise ImageError(f"{path}: it is a pipe or a device. Save the image in a file.")
        with path.open("rb") as file:
            header = file.read(_PNG_DEPTH + 1)
        if path.suffix.lower() in RAW_SUFFIXES:  # Most are TIFFs, whose first picture is a thumbnail.
            raise ImageError(f"{path}: it is a camera's raw file, which has no colours yet. Export it as JPEG or TIFF.")
        driver = None
        if header.startswith(TIFF_MAGIC):
            driver = "GTiff"
        elif header.startswith(b"\x89PNG") and header[_PNG_DEPTH:] == b"\x10":
            driver = "PNG"
        turn = 1
        try:
            with open_photo(path) as image:
                # Only Pillow applies palettes and colour profiles.
                profiled = image.info.get("icc_profile") and not _GIS_TAGS & set(getattr(image, "tag_v2", ()))
                if not driver or profiled or image.mode in ("1", "P", "CMYK"):
                    return from_pillow(image, str(path), indices)
                turn = orientation(image)
        except UnidentifiedImageError:
            if not driver:
                cause = "it is damaged, or in a format that is not read" if header else "the file is empty"
                raise ImageError(f"{path}: {cause}. Save it again as JPEG, PNG or TIFF.") from None

        from agrizoo.imagery.rasters import read_raster  # GDAL takes longer to load than a photo to predict

        return read_raster(path, driver, turn, indices)


def _from_array(array: object) -> RawImage:
    if not isinstance(array, np.ndarray):
        raise ImageError(f"An image is a path, a PIL image or an H x W x C array, not {type(array).__name__}.")
    channels_first = array.ndim == 3 and array.shape[0] <= 4 and array.shape[2] > 32
    if array.ndim not in (2, 3) or not array.size or channels_first or np.atleast_3d(array).shape[2] > MAX_BANDS:
        raise ImageError(f"The array has shape {array.shape}. Pass one image as H x W x C, or a list of them.")
    pixels = np.atleast_3d(np.ma.getdata(array))
    valid = np.asarray(~np.atleast_3d(np.ma.getmaskarray(array)).any(2)) if np.ma.is_masked(array) else None
    return RawImage("The array", pixels, band_names.numbered(pixels.shape[2]), valid)


class Reader(Protocol):
    def __call__(self, window: Window, shape: Shape | None = None) -> RawImage:
        """A window, with its bands named, perhaps resampled to `shape`."""


@dataclass(frozen=True)
class RasterSource:
    """It holds no open file, so it can go to another thread or machine."""

    files: tuple[Path, ...]
    driver: str
    grid: Grid
    striped: bool
    """Whether any window costs the decoding of its whole rows."""
    file_bands: tuple[str, ...] = ()
    """The band that each file's name gives."""

    @property
    def name(self) -> str:
        return "; ".join(map(str, self.files))

    @contextmanager
    def open(self, bands: Sequence[str] | None = None, nodata: float | None = None) -> Iterator[Reader]:
        """For one thread. `bands` and `nodata` overrule the file's own."""
        from agrizoo.imagery import rasters

        def part_reader(path: Path) -> Callable[[Window, Shape | None], RawImage]:
            with decoding(str(path)):
                source = stack.enter_context(rasters.opened(path, self.driver))
                sample = rasters.read_sample(path, self.driver)

            def read(window: Window, shape: Shape | None) -> RawImage:
                with decoding(str(path)), rasters.as_os_errors():
                    return replace(rasters.read_part(path, source, window, shape), sample=sample)

            return read

        def read(window: Window, shape: Shape | None = None) -> RawImage:
            pictures = [part(window, shape) for part in parts]
            by_name = self.file_bands and (len(parts) > 1 or bands is None)
            return (
                name_bands(self._stacked(pictures), None, nodata) if by_name else name_bands(pictures[0], bands, nodata)
            )

        with ExitStack() as stack:
            parts = [part_reader(path) for path in self.files]
            yield read

    def _stacked(self, parts: list[RawImage]) -> RawImage:
        """A pixel has data only where each file has. A file's second band is its alpha."""
        valid = np.ones(parts[0].pixels.shape[:2], bool)
        for part in parts:
            valid &= (part.pixels[..., 1:] > 0).all(2) & (True if part.valid is None else part.valid)
            valid &= True if part.nodata is None else part.pixels[..., 0] != part.nodata
        pixels = np.dstack([part.pixels[..., 0] for part in parts])
        sample = parts[0].sample and self._stacked([part.sample for part in parts if part.sample])
        return replace(
            parts[0], name=self.name, pixels=pixels, bands=self.file_bands, valid=valid, nodata=None, sample=sample
        )


def find_mosaic(path: Path) -> RasterSource | None:
    """None for a photo, and for a file that cannot be opened, whose reading then names the cause."""
    suffix = path.suffix.lower()
    if not (driver := _ALWAYS.get(suffix) or (_WITH_SIDECARS.get(suffix) if _has_sidecar(path) else None)):
        return None
    from agrizoo.imagery import rasters  # GDAL takes longer to load than a photo to predict

    try:
        with rasters.opened(path, driver) as source:
            grid, count, striped = rasters.grid_of(source), source.count, source.block_shapes[0][1] == source.width
    except OSError:
        return None
    match = _BAND_FILE.fullmatch(path.stem) if count <= 2 else None
    return grid and RasterSource((path,), driver, grid, striped, (band_names.canonical(match[2]),) if match else ())


def _has_sidecar(path: Path) -> bool:
    return any(path.with_suffix(ending).exists() for ending in (".prj", ".PRJ", f"{path.suffix}.aux.xml"))


def flight_of(path: Path) -> Path:
    """What the files of one flight's bands have in common: `a/result` for `a/result_NIR.tif`."""
    match = _BAND_FILE.fullmatch(path.stem)
    return path.with_name((match[1] or "bands") if match else path.stem)


def stack(parts: Sequence[RasterSource]) -> RasterSource:
    """One raster from a file for each band, as Pix4D and DJI Terra write them."""
    first, files = parts[0], tuple(part.files[0] for part in parts)
    stacked = replace(first, files=files, file_bands=tuple(part.file_bands[0] for part in parts))
    for part in parts:
        shift = ~first.grid.transform @ part.grid.transform
        if (part.grid.shape, part.grid.crs) != (first.grid.shape, first.grid.crs) or not shift.almost_equals(
            shift.identity(), 0.01
        ):
            raise ImageError(f"{part.name}: it is not on the grid of {first.name}. Export all bands at one resolution.")
    if len(set(stacked.file_bands)) < len(parts):
        raise ImageError(f"{stacked.name}: two of these are the same band. Keep one.")
    return replace(stacked, striped=any(part.striped for part in parts))


def find_images(folder: Path) -> list[Path]:
    """A camera's raw file is passed over where its JPEG lies beside it."""
    found = find_files(folder, _SUFFIXES)
    raw = {path for path in found if path.suffix.lower() in RAW_SUFFIXES}
    developed = {path.with_suffix("") for path in found if path not in raw} if raw else set()
    return [path for path in found if path not in raw or path.with_suffix("") not in developed]


def find_files(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """Those under `folder` that have a suffix in any case, in order, without hidden ones. A link is followed once."""
    found: list[Path] = []
    seen = set()

    def keep_unreadable(error: OSError) -> None:
        found.append(Path(error.filename))  # reading it then names the cause

    for parent, folders, files in os.walk(folder, onerror=keep_unreadable, followlinks=True):
        real = os.path.realpath(parent)
        if real in seen or ("model.safetensors" in files and parent != str(folder)):  # A run's charts are no data.
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in _SYSTEM_FOLDERS)
        paths = (Path(parent, name) for name in files if not name.startswith("."))
        found += (path for path in paths if path.suffix.lower() in suffixes)
    return sorted(found)
