"""Reading a mask file's values, on the grid of its image if both are georeferenced."""

from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio.crs import CRS
from rasterio.warp import reproject

from agrizoo.bands import ALPHA
from agrizoo.datasets.examples import Example
from agrizoo.errors import ImageError
from agrizoo.imagery.coverage import window_of
from agrizoo.imagery.georeferencing import LOCAL_CRS
from agrizoo.imagery.image import Array, Grid, RawImage, Valid, combine_valid
from agrizoo.imagery.masks import Mask, count_values
from agrizoo.imagery.raster_files import RasterFiles, find_raster
from agrizoo.imagery.sources import read_file
from agrizoo.imagery.strip_cache import StripCache
from agrizoo.imagery.vectors import Features, transformed
from agrizoo.imagery.windows import Shape, Window, blocks, full_window, relative_window, window_shape
from agrizoo.spec import NODATA

_GRAYS = np.arange(256, dtype=np.uint32) * 0x010101
_WARP_BLOCK = 1024
_KEPT_MASKS = 4
"""The blocks of up to this many rasters are shuffled together."""


class MaskPixels(NamedTuple):
    values: Array
    """The uint8 values of a gray, palette or one-bit mask, or each pixel of a colour mask as 0xRRGGBB."""
    valid: Valid = None
    """False where the file has no label."""
    palette: Array = _GRAYS
    """The colour of each uint8 value."""

    def colours_of(self, values: Array) -> Array:
        """Return some of the mask's values as 0xRRGGBB."""
        return self.palette[values] if self.values.dtype == np.uint8 else values

    def present(self) -> Array:
        """Return the values that occur."""
        values = self.values if self.valid is None else self.values[self.valid][None]
        return np.flatnonzero(count_values(values)) if values.dtype == np.uint8 and values.size else np.unique(values)

    def crop(self, window: Window) -> Self:
        return self._replace(values=self.values[window], valid=None if self.valid is None else self.valid[window])


class MaskReader:
    """Reads the masks of examples. A mask that is not a GeoTIFF is decoded once for all its windows."""

    def __init__(self) -> None:
        self._read_full_mask = lru_cache(_KEPT_MASKS)(read_mask_file)
        self._strips: StripCache | None = None
        """Holding the cache keeps its file."""
        self.sizes: dict[Path, Shape] = {}
        """The size of the mask of each image that was read, after it is put on the image's grid."""

    def __reduce__(self) -> tuple[type[Self], tuple[()], dict[str, object]]:
        """Leave out the cache, which cannot be sent to the workers of a `DataLoader`."""
        return type(self), (), {"sizes": self.sizes}

    def read(self, example: Example) -> MaskPixels:
        path, window = example.label, example.window
        assert isinstance(path, Path)
        image = example.raster or _in_crs_of(path, example.image)
        if image and (labels := _as_raster(path, image.grid)):
            self.sizes[example.image] = image.grid.shape
            window = window or full_window(image.grid.shape)
            if labels.grid.coincides_with(image.grid):
                return self._read_window(labels, window)
            return self._read_on_grid(labels, image, window)
        pixels = self._read_full_mask(path)
        self.sizes[example.image] = pixels.values.shape[0], pixels.values.shape[1]
        return pixels.crop(window) if window else pixels

    def _read_window(self, labels: RasterFiles, window: Window) -> MaskPixels:
        [path] = labels.files
        if labels.driver not in ("GTiff", "VRT"):
            return self._read_full_mask(path).crop(window)
        if cache := labels.for_any_order().cache:
            self._strips = cache
            return _as_mask(path, cache.read(path, labels.driver, window, indices=True))
        return read_mask_file(path, window)

    def _read_on_grid(self, labels: RasterFiles, image: RasterFiles, window: Window) -> MaskPixels:
        """Give each pixel of an image's window the label that lies under its centre."""
        parts = []
        for block in blocks(window, _WARP_BLOCK):  # The labels may be much finer than the image.
            if under := _window_under(image, block, labels.grid):
                part = self._read_window(labels, under)
                # Each value gets a flag above its 24 bits, so that a pixel without a label stays 0.
                flagged = (part.values + np.uint32(1 << 24)) * (True if part.valid is None else part.valid)
                warped = np.zeros(window_shape(block), np.uint32)
                places = _placement("src", labels.grid, under) | _placement("dst", image.grid, block)
                reproject(flagged, warped, **places)
                part = MaskPixels((warped & 0xFFFFFF).astype(part.values.dtype), warped > 0, part.palette)
                parts.append((relative_window(block, window), part))
        in_colour = any(part.values.dtype != np.uint8 for _, part in parts)
        values = np.zeros(window_shape(window), np.uint32 if in_colour else np.uint8)
        valid = np.zeros(values.shape, bool)
        for here, part in parts:
            values[here], valid[here] = part.colours_of(part.values) if in_colour else part.values, part.valid
        return MaskPixels(values, valid, parts[0][1].palette if parts else _GRAYS)


def labelled_window(image: RasterFiles, path: Path) -> Window | None:
    """Return the part of a raster that its mask lies on, or None if the mask is not georeferenced."""
    if not (labels := _as_raster(path, image.grid)):
        return None
    if labels.grid.coincides_with(image.grid):
        return full_window(image.grid.shape)
    if window := _window_under(labels, full_window(labels.grid.shape), image.grid):
        return window
    raise ImageError(f"{path}: it does not lie on {image.name}. Check the CRS of both.")


def _as_raster(path: Path, image: Grid) -> RasterFiles | None:
    return find_raster(path, default_crs=image.crs)


def _in_crs_of(mask: Path, image: Path) -> RasterFiles | None:
    """Place an image that has coordinates but no CRS, if its mask has coordinates too. They are in one system."""
    labels = find_raster(mask, default_crs=CRS.from_wkt(LOCAL_CRS))
    placed = labels and find_raster(image, default_crs=labels.grid.crs)
    return placed if placed and labelled_window(placed, mask) else None


def _window_under(raster: RasterFiles, window: Window, other: Grid) -> Window | None:
    """Return the window of another grid that covers a raster's window."""
    box = shapely.box(window[1].start, window[0].start, window[1].stop, window[0].stop)
    outline = transformed(np.array([shapely.segmentize(box, box.length / 64)]), raster.grid.transform)
    return window_of(Features(raster.files[0], outline, {}, raster.grid.crs).in_pixels(other)[0].bounds, other.shape)


def _placement(side: str, grid: Grid, window: Window) -> dict[str, Any]:
    transform = grid.transform @ Affine.translation(window[1].start, window[0].start)
    return {f"{side}_crs": grid.crs, f"{side}_transform": transform}


def read_mask_file(path: Path, window: Window | None = None) -> MaskPixels:
    """Read a mask, or a window of a TIFF mask."""
    return _as_mask(path, read_file(path, indices=True, window=window))


def _as_mask(path: Path, raw: RawImage) -> MaskPixels:
    pixels, valid = raw.pixels, raw.valid
    fix = "Save it with one band of class indices."
    if raw.bands[-1] == ALPHA or (pixels.shape[2] == 4 and (pixels[..., -1] == 255).all()):
        if not pixels[..., -1].all():
            raise ImageError(f"{path}: it has transparent pixels, which could be background or unlabelled. {fix}")
        pixels = pixels[..., :-1]
    if raw.nodata is not None and raw.nodata not in (0, 1, NODATA):  # GIS programs also call a class nodata.
        valid = combine_valid(valid, ~((pixels == raw.nodata) | np.isnan(pixels)).all(2))
    if valid is not None:
        pixels = np.where(valid[..., None], pixels, 0)
    with np.errstate(invalid="ignore"):
        values = pixels.astype(np.uint8, copy=False)
    if (values != pixels).any():
        raise ImageError(f"{path}: it holds {pixels[values != pixels][0]}, which is not a class index. {fix}")
    if (values != values[..., :1]).any():
        if values.shape[2] != 3:
            raise ImageError(f"{path}: it has {values.shape[2]} bands. {fix}")
        return MaskPixels(_pack_colours(values), valid)
    mask = np.ascontiguousarray(values[..., 0])
    if path.suffix.lower() in (".jpg", ".jpeg") and count_values(mask)[40:216].sum() < 0.02 * mask.size:
        mask = _binarise_jpeg(mask)
    return MaskPixels(mask, valid, _GRAYS if raw.palette is None else _pack_colours(raw.palette))


def _binarise_jpeg(mask: Mask) -> Mask:
    """Remove the compression artefacts from a black and white mask that was saved as JPEG."""
    return np.where(mask >= 128, np.uint8(255), np.uint8(0)) if mask.max() >= 128 else mask


def _pack_colours(colours: Array) -> NDArray[np.uint32]:
    return colours[..., 0].astype(np.uint32) << 16 | colours[..., 1].astype(np.uint32) << 8 | colours[..., 2]
