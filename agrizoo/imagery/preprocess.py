"""Preparing pixels for a model: the one place where bands are selected and values are scaled and resized.

Pillow does the resizing, as it did for the images that ImageNet weights were made with.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from agrizoo import bands as band_names
from agrizoo.bands import INDICES
from agrizoo.errors import ImageError, UsageError
from agrizoo.imagery.image import Array, RawImage
from agrizoo.imagery.windows import FULL_WINDOW, Shape, Window
from agrizoo.spec import Resize

type Box = tuple[float, float, float, float]


@dataclass(frozen=True)
class PreparedImage:
    """An image with just a model's bands. Its values stay as stored until a window is taken, to save memory."""

    pixels: Array
    bands: tuple[str, ...]
    full_scale: float
    valid: NDArray[np.bool_] | None
    zoom: tuple[float, float] = (1, 1)
    """The factors, down and across, that bring it to a ground resolution that the model holds for."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.pixels.shape[0], self.pixels.shape[1]

    def values(self, window: Window, fill: Sequence[float] | None) -> NDArray[np.float32]:
        """A window as h x w x C values from 0 to 1, with `fill`, or else the window's mean, where there is no data."""
        with np.errstate(over="ignore"):  # nodata may be the lowest float64
            values = self.pixels[window].astype(np.float32, order="C")
        if self.valid is not None:
            valid = self.valid[window]
            values[~valid] = values[valid].mean(0) if fill is None else np.multiply(fill, self.full_scale)
        values *= np.float32(1 / self.full_scale)
        return values

    def for_engine(self, window: Window, fill: Sequence[float] | None) -> Array:
        """A batch of one window: its `values`, or its bytes themselves where they say the same."""
        plain = self.pixels.dtype == np.uint8 and self.full_scale == 255
        in_bytes = plain and (self.valid is None or self.valid[window].all())
        return (self.pixels[window] if in_bytes else self.values(window, fill))[None]


def prepare(picture: RawImage, bands: tuple[str, ...], full_scale: float | None = None) -> PreparedImage:
    """Select or derive `bands` by name, find the pixels that have data, and settle the value of full brightness."""
    derived = {band: INDICES[band] for band in bands if band in INDICES and band not in picture.bands}
    stored = tuple(dict.fromkeys(part for band in bands for part in derived.get(band, [band])))
    pixels, valid = _stored(picture, stored)
    full_scale = full_scale or picture.full_scale
    sample, sample_valid = _stored(picture.sample, stored) if picture.sample else (pixels, valid)
    if not INDICES.keys() & bands:
        return PreparedImage(pixels, bands, _scale(picture.name, sample, sample_valid, full_scale), valid)

    lit = [stored.index(band) for band in bands if band not in INDICES]  # An index alone needs no scale.
    scale = _scale(picture.name, sample[..., lit], sample_valid, full_scale) if lit else 1
    values = np.empty((*pixels.shape[:2], len(bands)), np.float32)
    with np.errstate(all="ignore"):  # Pixels without data may hold anything.
        for index, band in enumerate(bands):
            first, *second = (pixels[..., stored.index(part)].astype(np.float32) for part in derived.get(band, [band]))
            if second:
                values[..., index] = np.nan_to_num((first - second[0]) / (first + second[0])).clip(-1, 1)
            else:
                values[..., index] = _as_index(picture.name, band, first, valid) if band in INDICES else first / scale
    return PreparedImage(values, bands, 1, valid)


def _stored(picture: RawImage, bands: tuple[str, ...]) -> tuple[Array, NDArray[np.bool_] | None]:
    pixels = _select(picture, bands)
    if pixels.dtype.kind not in "uif":
        raise ImageError(f"{picture.name}: its values are {pixels.dtype}. Pass integers or floats.")
    valid: Any = picture.valid
    if picture.nodata is not None:
        valid = (pixels != picture.nodata).any(2) & (True if valid is None else valid)
    if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
        valid = np.isfinite(pixels).all(2) & (True if valid is None else valid)
    return pixels, None if valid is None or valid.all() else valid


def _scale(name: str, pixels: Array, valid: NDArray[np.bool_] | None, given: float | None) -> float:
    if pixels.dtype == np.uint8:  # so that a scale given for a folder's 12-bit files does not darken its JPEGs
        return min(given or 255, 255)
    return given or _full_scale(name, pixels, valid)


def _as_index(name: str, band: str, values: Array, valid: NDArray[np.bool_] | None) -> Array:
    if (peak := np.abs(values if valid is None else values[valid]).max(initial=0)) > 1.5:
        raise ImageError(
            f"{name}: its {band} reaches {peak:g}, and an index runs from -1 to 1. "
            f"Save it as floats in that range, or give the bands {' and '.join(INDICES[band])} in its place."
        )
    return values


def require_full_scale(full_scale: float | None) -> None:
    if full_scale is not None and not 0 < full_scale < np.inf:
        raise UsageError(f"--full-scale is the value of full brightness, so it must be above 0, not {full_scale}.")


def _select(picture: RawImage, bands: tuple[str, ...]) -> Array:
    if bands in (picture.bands, band_names.numbered(len(picture.bands))):
        return picture.pixels
    if not set(bands) <= set(picture.bands):
        raise ImageError(
            f"{picture.name}: the model needs the bands {', '.join(bands)}, and this has {', '.join(picture.bands)}. "
            "If it holds them under other names, name all its bands in order with --bands (bands= in Python)."
        )
    return picture.pixels[..., [picture.bands.index(band) for band in bands]]


def _full_scale(name: str, pixels: Array, valid: NDArray[np.bool_] | None) -> float:
    """The scale that the type implies. The values can only cast doubt on it, never set it."""
    data = pixels if valid is None else pixels[valid]
    low, high = (data.min(), data.max()) if data.size else (0, 0)
    if pixels.dtype.kind == "u" and pixels.itemsize == 2 and not 0 < high < 2**14:
        return 65535
    if pixels.dtype.kind == "f" and low >= -0.25 and high <= 1.5:  # resampling and glare overshoot a little
        return 1
    raise ImageError(
        f"{name}: its {pixels.dtype.name} values run from {low:g} to {high:g}, so their scale is in doubt. Give the "
        "value of full brightness with --full-scale (full_scale= in Python), such as 255, or 4095 for 12 bits."
    )


def resample(pixels: Array, shape: Shape, method: str = "bicubic", box: Box | None = None) -> Array:
    """H x W x C uint8 or float32 pixels at another height and width, smoothed where they shrink."""
    parts = [pixels] if pixels.dtype == np.uint8 and pixels.shape[2] == 3 else np.moveaxis(pixels, 2, 0)
    filter_ = Image.Resampling[method.upper()]
    return np.dstack([np.asarray(Image.fromarray(part).resize(shape[::-1], filter_, box)) for part in parts])


def resampled(
    scene: PreparedImage,
    shape: Shape,
    fill: Sequence[float] | None,
    method: str = "bicubic",
    window: Window = FULL_WINDOW,
    box: Box | None = None,
) -> NDArray[np.float32]:
    """`PreparedImage.values` at another height and width."""
    if scene.pixels.dtype == np.uint8 and scene.valid is None:  # Floats take more time and memory.
        return np.divide(resample(scene.pixels[window], shape, method, box), scene.full_scale, dtype=np.float32)
    values = scene.values(window, fill)
    return resample(values, shape, method, box).clip(values.min(initial=0), values.max(initial=1))


def resized(scene: PreparedImage, resize: Resize, fill: Sequence[float]) -> NDArray[np.float32]:
    """A classifier's square input."""
    (top, bottom), (left, right) = (_kept(side, min(scene.shape), resize) for side in scene.shape)
    return resampled(scene, (resize.size, resize.size), fill, resize.interpolation, box=(left, top, right, bottom))


def _kept(side: int, shorter: int, resize: Resize) -> tuple[float, float]:
    """The span of a side that survives resizing the shorter side to size / crop, and cutting out the centre."""
    if resize.crop is None:
        return 0, side
    scaled = int(resize.size / resize.crop) * side // shorter
    start = round((scaled - resize.size) / 2)
    return start * side / scaled, (start + resize.size) * side / scaled


def with_longer_side(shape: Shape, longer: int) -> Shape:
    height, width = (max(1, round(side * longer / max(shape))) for side in shape)
    return height, width
