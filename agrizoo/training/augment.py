"""Data augmentation: random crops that imitate other cameras, flying heights and lighting.

It uses only NumPy and Pillow, so that a prefetching thread does not start torch's own threads.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from agrizoo.bands import INDICES, RGB
from agrizoo.imagery.degradations import degrade_at_random
from agrizoo.imagery.image import Array
from agrizoo.imagery.masks import Mask, resize_mask
from agrizoo.imagery.preprocess import PreparedImage, resample, resampled
from agrizoo.spec import NODATA
from agrizoo.training.recipe import Recipe

type Values = NDArray[np.float32]
_HUE_ROTATION = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / math.sqrt(3)  # generates rotations about gray


def downscaled(target: Values, scale: int, source: PreparedImage) -> Values:
    """Return the input for a super-resolution target: bicubic, and rounded to 8 bits if its source has 8 bits."""
    low = resample(np.ascontiguousarray(target), (target.shape[0] // scale, target.shape[1] // scale))
    return (low * 255).round().clip(0, 255) / 255 if source.pixels.dtype == np.uint8 else low


class Augmenter:
    """Makes one sample at a time, as side x side x C values with `fill` where there is no data."""

    def __init__(self, recipe: Recipe, side: int, fill: Sequence[float], rng: Generator) -> None:
        self.recipe, self.side, self.fill, self.rng = recipe, side, fill, rng

    def for_segmentation(
        self, image: PreparedImage, mask: Mask, required_class: int | None = None
    ) -> tuple[Values, Mask]:
        """Return a crop and its labels, placed to include `required_class` if that is given.

        If the image is smaller than the crop, the padding is unlabelled.
        """
        low, high = np.log(self.recipe.scale)
        zoom = math.exp(self.rng.triangular(low, np.clip(0, low, high), high) if low < high else low)
        source_side = max(1, round(self.side / zoom))
        row, column = (None, None) if required_class is None else self._random_pixel_of(mask, required_class)
        window = (
            self._random_span(image.shape[0], source_side, row),
            self._random_span(image.shape[1], source_side, column),
        )
        height, width = (self.side if side >= source_side else max(1, int(side * zoom)) for side in image.shape)
        values = self._vary(
            resampled(image, (height, width), self.fill, self._random_interpolation(), window), image.bands
        )
        label = np.full((self.side, self.side), NODATA, np.uint8)
        label[:height, :width] = resize_mask(np.ascontiguousarray(mask[window]), (height, width))
        crop, label = self._flip_and_rotate(self._pad(values, self.side), label)
        return crop, label

    def for_classification(self, image: PreparedImage, label: Array) -> tuple[Values, Array]:
        """Return a part of the image, resized to a square as the whole image is in prediction."""
        low, high = self.recipe.scale
        zoom = self._log_uniform(low, high)
        stretch = self._log_uniform(0.87, 1.15) if low < high else 1
        rows, columns = (
            self._random_span(side, max(1, round(side / factor)))
            for side, factor in zip(image.shape, (zoom * stretch, zoom / stretch), strict=True)
        )
        side = max(1, round(self.side * min(zoom, 1)))
        values = self._vary(resampled(image, (side, side), self.fill, "bicubic", (rows, columns)), image.bands)
        return self._flip_and_rotate(self._pad(values, self.side))[0], label

    def for_superres(self, image: PreparedImage, scale: int) -> tuple[Values, Values]:
        """Return a low-resolution input and its target crop, which is never upscaled or blurred."""
        small = max(1, self.side // scale)
        side = small * scale
        source_side = min(round(side / min(1, self._log_uniform(*self.recipe.scale))), *image.shape)
        window = self._random_span(image.shape[0], source_side), self._random_span(image.shape[1], source_side)
        target = resampled(image, (min(side, source_side),) * 2, self.fill, "lanczos", window)
        target = np.pad(target, [(0, side - len(target))] * 2 + [(0, 0)], "symmetric")
        [target] = self._flip_and_rotate(self._colour_jitter(target, image.bands))
        return self._degrade(downscaled(target, scale, image)), target

    def _log_uniform(self, low: float, high: float) -> float:
        return math.exp(self.rng.uniform(math.log(low), math.log(high)))

    def _random_interpolation(self) -> str:
        return ("bilinear", "bicubic")[self.rng.integers(2)]

    def _random_span(self, length: int, size: int, including: int | None = None) -> slice:
        first, last = 0, max(0, length - size)
        if including is not None:
            first, last = max(first, including - size + 1), min(last, including)
        start = int(self.rng.integers(first, last + 1))
        return slice(start, start + size)

    def _random_pixel_of(self, mask: Mask, value: int) -> tuple[int, int] | tuple[None, None]:
        """Return a random pixel of a class. A large mask is subsampled, so the class may be missed."""
        step = 1 + math.isqrt(mask.size) // 512
        rows, columns = np.nonzero(mask[::step, ::step] == value)
        if not len(rows):
            return None, None
        index = self.rng.integers(len(rows))
        return step * int(rows[index]), step * int(columns[index])

    def _pad(self, values: Values, side: int) -> Values:
        if values.shape[:2] == (side, side):
            return values
        canvas = np.tile(np.array(self.fill, np.float32), (side, side, 1))
        canvas[: values.shape[0], : values.shape[1]] = values
        return canvas

    def _flip_and_rotate(self, *arrays: Array) -> list[Array]:
        turns, step = (int(self.rng.integers(4)), self.rng.choice((1, -1))) if self.recipe.turn else (0, 1)
        return [np.rot90(array, turns)[::step] for array in arrays]

    def _vary(self, values: Values, bands: tuple[str, ...]) -> Values:
        """Apply colour jitter and, to some crops, blur or noise."""
        values, (height, width) = self._colour_jitter(values, bands), values.shape[:2]
        if self.recipe.blur > 1 and self.rng.random() < 0.3:
            factor = self.rng.uniform(1, self.recipe.blur)
            coarse = resample(values, (math.ceil(height / factor), math.ceil(width / factor)))
            values = resample(coarse, (height, width), self._random_interpolation())
        if self.recipe.light and self.rng.random() < 0.2:
            strength = self.recipe.light * self.rng.uniform(0, 0.1)
            values = values + strength * (self.rng.random(values.shape, np.float32) - 0.5)
        return self._degrade(values)

    def _degrade(self, values: Values) -> Values:
        """Apply one of the degradations of `eval --degrade` to some crops."""
        if self.recipe.degrade and self.rng.random() < self.recipe.degrade:
            return degrade_at_random(values.astype(np.float32), self.rng)
        return values

    def _colour_jitter(self, values: Values, bands: tuple[str, ...]) -> Values:
        """Change hue, saturation, white balance, exposure, contrast and gamma. Index bands are kept."""
        jittered = [index for index, band in enumerate(bands) if band not in INDICES]
        if not self.recipe.light or not jittered:
            return values
        if len(jittered) < len(bands):
            values = values.copy()
            values[..., jittered] = self._colour_jitter(
                values[..., jittered], tuple(bands[index] for index in jittered)
            )
            return values

        def factor(spread: float) -> float:
            return math.exp(self.recipe.light * self.rng.uniform(-spread, spread))

        gray = np.full((len(bands),) * 2, 1 / len(bands))
        colour = np.eye(len(bands)) - gray
        if bands == RGB:
            angle = math.log(factor(0.2))
            colour = math.cos(angle) * colour + math.sin(angle) * _HUE_ROTATION
        gains, contrast = np.array([factor(0.08) for _ in bands]) * factor(0.35), factor(0.25)
        mixing = ((gray + factor(0.35) * colour) * gains * contrast).astype(np.float32)
        mixed = values @ mixing + np.float32((1 - contrast) * values.mean() * gains.mean())
        return np.power(mixed.clip(1e-6, 1, out=mixed), np.float32(factor(0.25)), out=mixed)
