"""Prepare pixels for a model: select its bands, scale the values and resize. Training and inference share this code.

Pillow does the resizing, because ImageNet weights were trained on images that it resized.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from agrizoo import bands as band_names
from agrizoo.bands import GRAY, INDICES, RGB, normalised_difference
from agrizoo.errors import ImageError, UsageError
from agrizoo.imagery.image import Array, RawImage, Valid, combine_valid, differs_from_nodata
from agrizoo.imagery.windows import FULL_WINDOW, Shape, Window
from agrizoo.spec import Resize

type Box = tuple[float, float, float, float]
"""Left, top, right and bottom, as Pillow takes them."""
MAX_REFLECTANCE, MAX_REFLECTANCE_WITH_NIR = 0.3, 0.45
"""Nearly all of a field reflects less visible light than this. A photo is exposed to be brighter."""


@dataclass(frozen=True)
class PreparedImage:
    """An image with only a model's bands. To save memory, values keep their stored type until `values` is called."""

    pixels: Array
    bands: tuple[str, ...]
    full_scale: float
    valid: Valid

    @property
    def shape(self) -> Shape:
        return self.pixels.shape[0], self.pixels.shape[1]

    def has_data(self, window: Window = FULL_WINDOW) -> bool:
        """Return whether any pixel of a window is valid."""
        return self.valid is None or bool(self.valid[window].any())

    def count_valid(self, window: Window = FULL_WINDOW) -> int:
        """Return the number of valid pixels in a window."""
        return self.pixels[window][..., 0].size if self.valid is None else int(np.count_nonzero(self.valid[window]))

    def crop(self, window: Window) -> Self:
        """Return a view of a window."""
        return replace(self, pixels=self.pixels[window], valid=None if self.valid is None else self.valid[window])

    def values(self, window: Window, fill: Sequence[float] | None) -> NDArray[np.float32]:
        """Return a window as H x W x C values from 0 to 1. Nodata pixels get `fill`, or else the window's mean."""
        with np.errstate(over="ignore"):  # The nodata value may be the lowest float64.
            values = np.multiply(self.pixels[window], np.float32(1 / self.full_scale), dtype=np.float32, order="C")
        if self.valid is not None:
            valid = self.valid[window]
            _fill(values, ~valid, values[valid].mean(0) if fill is None else fill)
        return values

    def as_batch(self, fill: Sequence[float] | None) -> Array:
        """Return a batch of one image for an engine: 8-bit pixels if the image has them, or else `values`."""
        is_8_bit = self.pixels.dtype == np.uint8 and self.full_scale == 255
        if is_8_bit and self.valid is None:
            has_contiguous_rows = self.pixels[0].flags.c_contiguous
            return (self.pixels if has_contiguous_rows else _copy_bands(self.pixels))[None]
        if is_8_bit and self.valid is not None and fill is not None:
            pixels = _copy_bands(self.pixels)
            _fill(pixels, ~self.valid, np.multiply(fill, 255).round().clip(0, 255).astype(np.uint8))
            return pixels[None]
        return self.values(FULL_WINDOW, fill)[None]


def _copy_bands(pixels: Array) -> Array:
    """Return a contiguous copy. For a view such as the RGB of RGBA, this is several times as fast as `np.copy`."""
    copy = np.empty(pixels.shape, pixels.dtype)
    for band in range(pixels.shape[2]):
        copy[..., band] = pixels[..., band]
    return copy


def _fill(pixels: Array, where: NDArray[np.bool_], fill: Iterable[float]) -> None:
    """Give each band its value of `fill` at some pixels, in place."""
    for band, value in enumerate(fill):
        np.copyto(pixels[..., band], value, where=where)


def prepare(image: RawImage, bands: tuple[str, ...], full_scale: float | None = None) -> PreparedImage:
    """Select or compute `bands` by name, and find the valid pixels and the value of full brightness."""
    full_scale = find_full_scale(image.sample or image, bands, full_scale)
    stored = _stored_bands(image, bands)
    pixels, valid = _select(image, stored)
    if not INDICES.keys() & bands:
        return PreparedImage(pixels, bands, full_scale, valid)

    def read(band: str) -> Array:
        return pixels[..., stored.index(band)].astype(np.float32)

    values = np.empty((*pixels.shape[:2], len(bands)), np.float32)
    with np.errstate(all="ignore"):  # Nodata pixels may hold any value.
        for position, band in enumerate(bands):
            if band not in INDICES:
                values[..., position] = read(band) / full_scale
            elif band in stored:
                values[..., position] = _check_index_range(image.name, band, read(band), valid)
            else:
                first, second = map(read, INDICES[band])
                values[..., position] = np.nan_to_num(normalised_difference(first, second)).clip(-1, 1)
    return PreparedImage(values, bands, 1, valid)


def find_full_scale(sample: RawImage, bands: tuple[str, ...], given: float | None) -> float:
    """Return the value of full brightness: the `given` one, the file's own, or the one that the type implies.

    The pixel values never set the scale. They only cause an ImageError if they do not fit the type's scale.
    """
    stored = _stored_bands(sample, bands)
    scaled = [stored.index(band) for band in bands if band not in INDICES]
    given = given or sample.full_scale
    if not scaled:  # A vegetation index is a ratio, and needs no scale.
        return 1
    if sample.pixels.dtype == np.uint8:  # A scale that is given for a folder's 12-bit files must not darken its JPEGs.
        return min(given or 255, 255)
    if given:
        return given

    pixels, valid = _select(sample, stored)
    if len(scaled) < len(stored):
        pixels = pixels[..., scaled]
    data = pixels if valid is None else pixels[valid]
    low, high = (data.min(), data.max()) if data.size else (0, 0)
    if pixels.dtype.kind == "u" and pixels.itemsize == 2 and not 0 < high < 2**14:
        return 65535
    if pixels.dtype.kind == "f" and low >= -0.25 and high <= 1.5:  # Resampling and glare overshoot a little.
        return 1
    raise ImageError(
        f"{sample.name}: its {pixels.dtype.name} values run from {low:g} to {high:g}, so their scale is unknown. Give "
        "the value of full brightness with --full-scale (full_scale= in Python), such as 255, or 4095 for 12 bits."
    )


def is_reflectance(image: RawImage, bands: tuple[str, ...], full_scale: float | None) -> bool:
    """Return whether the visible ones of `bands` are as dark as reflectance. Eight bits are too few to hold it."""
    visible = tuple(band for band in bands if band in (*RGB, *GRAY))
    if not visible or image.pixels.dtype == np.uint8:
        return False
    sample = prepare(image.sample or image, visible, full_scale)
    values = sample.pixels if sample.valid is None else sample.pixels[sample.valid]
    limit = MAX_REFLECTANCE_WITH_NIR if "nir" in image.bands else MAX_REFLECTANCE
    return bool(values.size and np.percentile(values, 99) < limit * sample.full_scale)


def require_full_scale(full_scale: float | None) -> None:
    """Raise a UsageError unless the option is None or a positive, finite number."""
    if full_scale is not None and not 0 < full_scale < np.inf:
        raise UsageError(f"--full-scale is the value of full brightness, so it must be above 0, not {full_scale}.")


def _stored_bands(image: RawImage, bands: tuple[str, ...]) -> tuple[str, ...]:
    """Return the bands to read in order to get `bands`. Raise an ImageError if the image cannot supply them."""
    computed = {band: INDICES[band] for band in bands if band in INDICES and band not in image.bands}
    stored = tuple(dict.fromkeys(part for band in bands for part in computed.get(band, [band])))
    if not set(stored) <= set(image.bands) and stored != band_names.numbered(len(image.bands)):
        raise ImageError(
            f"{image.name}: the model needs the bands {', '.join(stored)}, and this has {', '.join(image.bands)}. "
            + image.bands_advice(
                "If it holds them under other names, name all its bands in order with --bands (bands= in Python)."
            )
        )
    if image.pixels.dtype.kind not in "uif":
        raise ImageError(f"{image.name}: its values are {image.pixels.dtype}. Pass integers or floats.")
    return stored


def _select(image: RawImage, stored: tuple[str, ...]) -> tuple[Array, Valid]:
    """Return some of an image's bands, and the pixels that are valid in them."""
    pixels = image.pixels
    if stored not in (image.bands, band_names.numbered(len(image.bands))):
        pixels = pixels[..., [image.bands.index(band) for band in stored]]
    valid = combine_valid(image.valid, differs_from_nodata(pixels, image.nodata, image.bands))
    if pixels.dtype.kind == "f" and not (finite := np.isfinite(pixels)).all():
        valid = combine_valid(valid, *np.moveaxis(finite, 2, 0))
    return pixels, None if valid is None or valid.all() else valid


def _check_index_range(name: str, band: str, values: Array, valid: Valid) -> Array:
    if (peak := np.abs(values if valid is None else values[valid]).max(initial=0)) > 1.5:
        raise ImageError(
            f"{name}: its {band} reaches {peak:g}, but an index runs from -1 to 1. "
            f"Save it as floats in that range, or give the bands {' and '.join(INDICES[band])} instead."
        )
    return values


def resample(pixels: Array, shape: Shape, method: str = "bicubic", box: Box | None = None) -> Array:
    """Resize H x W x C uint8 or float32 pixels, or a `box` of them, with antialiasing."""
    parts = [pixels] if pixels.dtype == np.uint8 and pixels.shape[2] == 3 else np.moveaxis(pixels, 2, 0)
    filter_ = Image.Resampling[method.upper()]
    return np.dstack([np.asarray(Image.fromarray(part).resize(shape[::-1], filter_, box)) for part in parts])


def resampled(
    image: PreparedImage,
    shape: Shape,
    fill: Sequence[float] | None,
    method: str = "bicubic",
    window: Window = FULL_WINDOW,
    box: Box | None = None,
) -> NDArray[np.float32]:
    """Return `image.values(window, fill)`, resized to `shape`."""
    if image.pixels.dtype == np.uint8 and image.valid is None:  # Resizing bytes takes less time and memory.
        return np.divide(resample(image.pixels[window], shape, method, box), image.full_scale, dtype=np.float32)
    values = image.values(window, fill)
    return resample(values, shape, method, box).clip(values.min(initial=0), values.max(initial=1))


def resized(image: PreparedImage, resize: Resize, fill: Sequence[float]) -> NDArray[np.float32]:
    """Return a classifier's square input, with values from 0 to 1."""
    (top, bottom), (left, right) = (_centre_crop(side, min(image.shape), resize) for side in image.shape)
    return resampled(image, (resize.size, resize.size), fill, resize.interpolation, box=(left, top, right, bottom))


def _centre_crop(side: int, shorter: int, resize: Resize) -> tuple[float, float]:
    """Return the range of one side that is left after torchvision's `Resize(size / crop)` and `CenterCrop(size)`."""
    if resize.crop is None:
        return 0, side
    scaled = int(resize.size / resize.crop) * side // shorter
    start = round((scaled - resize.size) / 2)
    return start * side / scaled, (start + resize.size) * side / scaled


def with_longer_side(shape: Shape, longer: int) -> Shape:
    """Scale a shape so that its longer side is `longer`."""
    height, width = (max(1, round(side * longer / max(shape))) for side in shape)
    return height, width


def resize_longer_side(image: PreparedImage, longer: int, fill: Sequence[float]) -> PreparedImage:
    """Return the input of a segmentation model that takes one object, such as a leaf, at a fixed size."""
    shape = with_longer_side(image.shape, longer)
    return image if shape == image.shape else PreparedImage(resampled(image, shape, fill), image.bands, 1, None)
