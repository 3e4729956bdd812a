"""An image in memory, as every reader returns it, and the rules that name its bands and find its nodata pixels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from agrizoo import bands as band_names
from agrizoo.errors import ImageError
from agrizoo.imagery.windows import Shape, Window
from agrizoo.spec import MAX_BANDS

type Array = NDArray[Any]
type Valid = NDArray[np.bool_] | None
"""An H x W array that is False where a pixel has no data, or None if every pixel has data."""
MAX_PIXELS = 400_000_000
LARGE_PHOTO_PIXELS = 70_000_000
"""A photo with more pixels is never held in memory twice."""
MAX_BYTES = 4_000_000_000
MIN_BORDER_FRACTION = 0.005
"""An untagged border counts as nodata if it fills at least this fraction of a raster."""


class Grid(NamedTuple):
    """The size and georeferencing of a raster."""

    shape: Shape
    crs: Any
    transform: Any

    def coincides_with(self, other: Grid) -> bool:
        """Return whether two grids have the same pixels, to a hundredth of one."""
        height, width = self.shape
        corners = np.array([[0, width, 0], [0, 0, height]])
        shifts = np.subtract(~other.transform @ self.transform @ tuple(corners), corners)
        return (self.shape, self.crs) == (other.shape, other.crs) and bool(np.abs(shifts).max() <= 0.01)

    def upscaled(self, scale: int) -> Self:
        """Return the grid of the same area with `scale` times as many rows and columns."""
        height, width = self.shape
        transform = self.transform @ self.transform.scale(1 / scale)
        return self._replace(shape=(height * scale, width * scale), transform=transform)


@dataclass(frozen=True)
class RawImage:
    """An image, or a window of one, with all its bands and its stored values."""

    name: str
    """The name to use in messages."""
    pixels: Array
    """The H x W x C values, with any EXIF rotation applied."""
    bands: tuple[str, ...]
    valid: Valid = None
    """The file's own mask. It does not yet include the pixels that hold `nodata` or NaN."""
    nodata: float | None = None
    grid: Grid | None = None
    """The grid of the full raster, if it is georeferenced."""
    palette: Array | None = None
    """The 256 x 3 colours of a label mask whose values are palette indices."""
    sample: RawImage | None = None
    """For a window, pixels from all over its raster, so that all windows get the same scale."""
    full_scale: float | None = None
    """The value of full brightness, if the file states it."""
    unplaced: str = ""
    """Why the image has no grid, if the file is georeferenced in a way that cannot be used."""
    is_raw_band: bool = False
    """Whether it is one band of a multispectral camera's capture, as the camera wrote it."""

    def bands_advice(self, usual: str) -> str:
        """Return what to do if the image lacks the bands that are needed."""
        fix = "Stitch the flight into an orthomosaic, or align the bands into one file."
        if self.is_raw_band:
            return f"It is one band of a raw multispectral capture, and each band has its own lens. {fix}"
        if len(self.bands) == 1 and self.pixels.dtype == np.uint16 and not self.grid:  # Its metadata may be lost.
            return f"{usual} Is it one band of a raw multispectral capture? {fix}"
        return usual

    def crop(self, window: Window) -> Self:
        """Return a view of a window."""
        return replace(self, pixels=self.pixels[window], valid=None if self.valid is None else self.valid[window])


def combine_valid(*masks: Valid) -> Valid:
    """Return the pixels that are valid in every mask."""
    given = [mask for mask in masks if mask is not None]
    return reduce(np.logical_and, given) if given else None


def differs_from_nodata(pixels: Array, nodata: float | None, bands: Sequence[str] = ()) -> Valid:
    """Return the pixels that have data. `bands` are those of the whole image, of which `pixels` may have only some.

    The bands of a multispectral mosaic end at different pixels, so one band with the nodata value makes a gap. In a
    picture that value is also a shade, and a leaf without any blue is still a leaf.
    """
    if nodata is None:
        return None
    combine = np.logical_or if is_also_a_shade(nodata, pixels, bands) else np.logical_and
    return reduce(combine, (band != nodata for band in np.moveaxis(pixels, 2, 0)))


def is_also_a_shade(nodata: float, pixels: Array, bands: Sequence[str]) -> bool:
    """Return whether a real pixel could have the nodata value in one of its bands."""
    is_picture = pixels.dtype == np.uint8 or set(bands) <= {*band_names.RGB, band_names.ALPHA}
    return is_picture and 0 <= nodata <= 65535


def join_strips(strips: Sequence[RawImage], axis: int = 0) -> RawImage:
    """Join strips of one image from the top down or, along axis 1, from left to right."""
    valid = None if strips[0].valid is None else np.concatenate([strip.valid for strip in strips], axis)
    return replace(strips[0], pixels=np.concatenate([strip.pixels for strip in strips], axis), valid=valid)


def require_size(name: str, height: int, width: int, bytes_per_pixel: int = 1, bands: int = 1) -> None:
    """Raise an ImageError if an image is too large to hold in memory. Call this before decoding it."""
    if bands > MAX_BANDS:
        raise ImageError(f"{name}: it has more than the limit of {MAX_BANDS} bands. Export those that the model needs.")
    if height * width > MAX_PIXELS or height * width * bytes_per_pixel > MAX_BYTES:
        raise ImageError(
            f"{name}: {width} x {height} exceeds the limit of {MAX_PIXELS // 10**6} megapixels "
            f"and {MAX_BYTES // 10**9} GB decoded. Cut it into parts."
        )


class BandLayout(NamedTuple):
    """The meaning of a file's bands. It is decided once, and applied to every window."""

    names: tuple[str, ...]
    """The names of the bands, without the alpha band."""
    alpha: int | None
    """The index of the alpha band, if there is one."""
    nodata: float | None
    assumptions: tuple[str, ...] = ()
    """Messages that tell the user what was assumed because the file does not state it."""

    def apply(self, image: RawImage) -> RawImage:
        """Return the image with its bands named, and with its alpha band moved into `valid`."""
        pixels, valid = image.pixels, image.valid
        if self.alpha is not None:
            valid = combine_valid(valid, pixels[..., self.alpha] > 0)
            pixels = pixels[..., :-1] if self.alpha == len(self.names) else np.delete(pixels, self.alpha, 2)
        return replace(image, pixels=pixels, bands=self.names, valid=valid, nodata=self.nodata)


def find_band_layout(sample: RawImage, given: Sequence[str] | None, nodata: float | None) -> BandLayout:
    """Decide the meaning of an image's bands. The `given` names and `nodata` override the file's own."""
    names, assumptions = sample.bands, []
    if given is not None and len(given) == len(names):
        names = tuple(given)
    elif len(names) > 3 and names[-1] == band_names.numbered(len(names))[-1] and is_alpha(sample.pixels[..., -1]):
        names = (*names[:-1], band_names.ALPHA)

    alpha = None
    if band_names.ALPHA in names and len(names) > 1:
        alpha = names.index(band_names.ALPHA)
        names = names[:alpha] + names[alpha + 1 :]

    if given is not None:
        listed = tuple(name for name in given if name != band_names.ALPHA)
        if len(listed) != len(names):
            advice = sample.bands_advice("Name each band once.")
            raise ImageError(f"{sample.name}: it has {len(names)} bands, but --bands names {len(listed)}. {advice}")
        names = listed
    elif names == band_names.numbered(len(names)):
        names = band_names.by_count(len(names))
        if names == band_names.RGB:
            assumptions.append("Its three bands have no names, and are read as red, green and blue. See --bands.")

    if nodata is None:
        nodata = sample.nodata
    if nodata is None and sample.grid:
        nodata = _find_border_value(BandLayout(names, alpha, None).apply(sample))
        if nodata is not None:
            assumptions.append(f"The border value {nodata} is treated as nodata. Pass --nodata nan to keep it.")
    return BandLayout(names, alpha, nodata, tuple(assumptions))


def is_alpha(band: Array) -> bool:
    """Return whether a band is mostly opaque or transparent. Its tag is not used, because tags are often wrong."""
    peak = band.max()
    return bool(peak in (1, 255, 65535) and np.count_nonzero(band == peak) > 0.8 * np.count_nonzero(band))


def _find_border_value(image: RawImage) -> int | None:
    """Return the value, such as pure black or white, that fills the corners of an orthomosaic that has no mask."""
    if image.valid is not None and not image.valid.all():
        return None
    pixels = image.pixels
    for value in (0, np.iinfo(pixels.dtype).max) if pixels.dtype.kind == "u" else (0, -9999, -10000, -32767):
        filled = (pixels == value).any(2) if value < 0 else (pixels == value).all(2)
        if filled[[0, 0, -1, -1], [0, -1, 0, -1]].any() and filled.mean() >= MIN_BORDER_FRACTION:
            return int(value)
    return None
