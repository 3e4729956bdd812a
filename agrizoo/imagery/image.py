"""An image in memory, as every reader returns it, and the naming of its bands and nodata pixels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from agrizoo import bands as band_names
from agrizoo.errors import ImageError
from agrizoo.imagery.windows import Shape, Window
from agrizoo.spec import MAX_BANDS

type Array = NDArray[Any]
MAX_PIXELS = 400_000_000
MAX_BYTES = 4_000_000_000
COLLAR_FRACTION = 0.005


class Grid(NamedTuple):
    """Where a raster's pixels lie on the ground."""

    shape: Shape
    crs: Any
    transform: Any


@dataclass(frozen=True)
class RawImage:
    name: str
    """What to call it in a message."""
    pixels: Array
    """H x W x C, upright, with the values as they were stored."""
    bands: tuple[str, ...]
    valid: NDArray[np.bool_] | None = None
    """H x W, False where the file masks a pixel out. None where it masks none."""
    nodata: float | None = None
    grid: Grid | None = None
    """Of its whole raster, if that is georeferenced."""
    palette: Array | None = None
    """256 x 3, for a label mask whose values are places in a palette."""
    sample: RawImage | None = None
    """For a window, pixels from all over its raster, so that every window's alpha and scale are judged alike."""
    full_scale: float | None = None
    """The value of full brightness, where the file states it."""
    assumptions: tuple[str, ...] = ()
    """What was assumed in reading it."""

    def part(self, window: Window) -> Self:
        return replace(self, pixels=self.pixels[window], valid=None if self.valid is None else self.valid[window])


def require_size(name: str, height: int, width: int, bytes_per_pixel: int = 1, bands: int = 1) -> None:
    """Refuse, before it is decoded, an image that is too large to hold."""
    if bands > MAX_BANDS:
        raise ImageError(f"{name}: it has more than the limit of {MAX_BANDS} bands. Export those that the model needs.")
    if height * width > MAX_PIXELS or height * width * bytes_per_pixel > MAX_BYTES:
        raise ImageError(
            f"{name}: {width} x {height} is past the limit of {MAX_PIXELS // 10**6} megapixels "
            f"and {MAX_BYTES // 10**9} GB decoded. Cut it into parts."
        )


def name_bands(picture: RawImage, given: Sequence[str] | None, nodata: float | None = None) -> RawImage:
    """With its bands named and its alpha turned into `valid`. `given` and `nodata` overrule the file's own."""
    pixels, names, valid = picture.pixels, picture.bands, picture.valid
    last_band = (picture.sample or picture).pixels[..., -1]
    if given is not None and len(given) == len(names):
        names = tuple(given)
    elif len(names) > 3 and names[-1] == band_names.numbered(len(names))[-1] and _looks_like_alpha(last_band):
        names = (*names[:-1], band_names.ALPHA)

    if band_names.ALPHA in names and len(names) > 1:
        index = names.index(band_names.ALPHA)
        valid = (pixels[..., index] > 0) & (True if valid is None else valid)
        pixels = pixels[..., :-1] if index == len(names) - 1 else np.delete(pixels, index, 2)
        names = names[:index] + names[index + 1 :]

    if given is not None:
        listed = tuple(name for name in given if name != band_names.ALPHA)
        if len(listed) != len(names):
            raise ImageError(f"{picture.name}: it has {len(names)} bands, but --bands names {len(listed)}.")
        names = listed
    guessed = given is None and names == band_names.numbered(len(names))
    names = band_names.by_count(len(names)) if guessed else names
    assumptions = ("Its three bands have no names, and are read as red, green and blue. --bands changes that.",) * (
        guessed and len(names) == 3
    )
    sample = picture.sample and name_bands(picture.sample, given, nodata)
    if nodata is None:
        nodata = sample.nodata if sample else picture.nodata
    if nodata is None and not sample and picture.grid and (valid is None or valid.all()):
        nodata = _collar(pixels)
        assumptions += (f"Its plain border of {nodata} is read as nodata. --nodata nan keeps it.",) * (
            nodata is not None
        )
    assumptions = sample.assumptions if sample else assumptions
    return replace(
        picture, pixels=pixels, bands=names, valid=valid, nodata=nodata, sample=sample, assumptions=assumptions
    )


def _looks_like_alpha(band: Array) -> bool:
    """Files mistag both ways, so the values decide: an alpha band is opaque or clear, but for its edges."""
    top = band.max()
    return bool(top in (1, 255, 65535) and np.count_nonzero(band == top) > 0.8 * np.count_nonzero(band))


def _collar(pixels: Array) -> int | None:
    """The pure black or white with which stitchers fill a mosaic's corners, where nothing tags it."""
    for value in (0, np.iinfo(pixels.dtype).max) if pixels.dtype.kind == "u" else (0, -9999, -10000, -32767):
        in_corners = (pixels[[0, 0, -1, -1], [0, -1, 0, -1]] == value).all(1)
        if in_corners.any() and (pixels == value).all(2).mean() >= COLLAR_FRACTION:
            return int(value)
    return None
