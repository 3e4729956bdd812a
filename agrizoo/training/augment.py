"""Random crops of a scene, as other cameras, heights and skies would have shown it.

It uses NumPy and Pillow alone, so that a thread can work ahead without starting torch's own threads.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from agrizoo.bands import INDICES, RGB
from agrizoo.imagery.image import Array
from agrizoo.imagery.masks import Mask, resize_mask
from agrizoo.imagery.preprocess import PreparedImage, resample, resampled
from agrizoo.spec import NODATA
from agrizoo.training.recipe import Recipe

type Values = NDArray[np.float32]
_ROUND_GRAY = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / math.sqrt(3)  # its exponential turns the hue


class Augmenter:
    """Makes one sample at a time. Images are side x side x C values, with `fill` where there is no data."""

    def __init__(self, recipe: Recipe, side: int, fill: Sequence[float], rng: Generator) -> None:
        self.recipe, self.side, self.fill, self.rng = recipe, side, fill, rng

    def for_segmentation(self, scene: PreparedImage, mask: Mask, showing: int | None = None) -> tuple[Values, Mask]:
        """A crop and its labels, perhaps `showing` a class. Past the edge of a small scene there is no label."""
        low, high = np.log(self.recipe.scale)
        zoom = math.exp(self.rng.triangular(low, np.clip(0, low, high), high) if low < high else low)
        reach = max(1, round(self.side / zoom))
        row, column = (None, None) if showing is None else self._pixel_of(mask, showing)
        window = self._span(scene.shape[0], reach, row), self._span(scene.shape[1], reach, column)
        height, width = (self.side if side >= reach else max(1, int(side * zoom)) for side in scene.shape)
        values = self._degrade(resampled(scene, (height, width), self.fill, self._method(), window), scene.bands)
        label = np.full((self.side, self.side), NODATA, np.uint8)
        label[:height, :width] = resize_mask(np.ascontiguousarray(mask[window]), (height, width))
        image, label = self._turn(self._on_canvas(values, self.side), label)
        return image, label

    def for_classification(self, scene: PreparedImage, label: Array) -> tuple[Values, Array]:
        """A part of the picture, squeezed to a square as the whole one is in prediction."""
        low, high = self.recipe.scale
        zoom = self._log_uniform(low, high)
        stretch = self._log_uniform(0.87, 1.15) if low < high else 1
        rows, columns = (
            self._span(side, max(1, round(side / factor)))
            for side, factor in zip(scene.shape, (zoom * stretch, zoom / stretch), strict=True)
        )
        side = max(1, round(self.side * min(zoom, 1)))
        values = self._degrade(resampled(scene, (side, side), self.fill, "bicubic", (rows, columns)), scene.bands)
        return self._turn(self._on_canvas(values, self.side))[0], label

    def for_superres(self, scene: PreparedImage, scale: int) -> tuple[Values, Values]:
        """A crop reduced bicubically and rounded as a file would be, and the crop. No crop is enlarged or blurred."""
        small = max(1, self.side // scale)
        side = small * scale
        reach = min(round(side / min(1, self._log_uniform(*self.recipe.scale))), *scene.shape)
        window = self._span(scene.shape[0], reach), self._span(scene.shape[1], reach)
        sharp = resampled(scene, (min(side, reach),) * 2, self.fill, "lanczos", window)
        sharp = np.pad(sharp, [(0, side - len(sharp))] * 2 + [(0, 0)], "symmetric")
        [sharp] = self._turn(self._colour_jitter(sharp, scene.bands))
        low = resample(np.ascontiguousarray(sharp), (small, small))
        return ((low * 255).round().clip(0, 255) / 255 if scene.pixels.dtype == np.uint8 else low), sharp

    def _log_uniform(self, low: float, high: float) -> float:
        return math.exp(self.rng.uniform(math.log(low), math.log(high)))

    def _method(self) -> str:
        return ("bilinear", "bicubic")[self.rng.integers(2)]

    def _span(self, length: int, size: int, holding: int | None = None) -> slice:
        first, last = 0, max(0, length - size)
        if holding is not None:
            first, last = max(first, holding - size + 1), min(last, holding)
        start = int(self.rng.integers(first, last + 1))
        return slice(start, start + size)

    def _pixel_of(self, mask: Mask, value: int) -> tuple[int, int] | tuple[None, None]:
        """A large mask is searched on a grid, which may miss the class."""
        step = 1 + math.isqrt(mask.size) // 512
        rows, columns = np.nonzero(mask[::step, ::step] == value)
        if not len(rows):
            return None, None
        index = self.rng.integers(len(rows))
        return step * int(rows[index]), step * int(columns[index])

    def _on_canvas(self, values: Values, side: int) -> Values:
        if values.shape[:2] == (side, side):
            return values
        canvas = np.tile(np.array(self.fill, np.float32), (side, side, 1))
        canvas[: values.shape[0], : values.shape[1]] = values
        return canvas

    def _turn(self, *images: Array) -> list[Array]:
        turns, step = (int(self.rng.integers(4)), self.rng.choice((1, -1))) if self.recipe.turn else (0, 1)
        return [np.rot90(image, turns)[::step] for image in images]

    def _degrade(self, values: Values, bands: tuple[str, ...]) -> Values:
        """Other light, and on some crops lost detail or noise."""
        values, (height, width) = self._colour_jitter(values, bands), values.shape[:2]
        if self.recipe.blur > 1 and self.rng.random() < 0.3:
            loss = self.rng.uniform(1, self.recipe.blur)
            coarse = resample(values, (math.ceil(height / loss), math.ceil(width / loss)))
            values = resample(coarse, (height, width), self._method())
        if self.recipe.light and self.rng.random() < 0.2:
            strength = self.recipe.light * self.rng.uniform(0, 0.1)
            values = values + strength * (self.rng.random(values.shape, np.float32) - 0.5)
        return values

    def _colour_jitter(self, values: Values, bands: tuple[str, ...]) -> Values:
        """Other hue, saturation, white balance, exposure, contrast and gamma. An index does not change with those."""
        lit = [index for index, band in enumerate(bands) if band not in INDICES]
        if not self.recipe.light or not lit:
            return values
        if len(lit) < len(bands):
            values = values.copy()
            values[..., lit] = self._colour_jitter(values[..., lit], tuple(bands[index] for index in lit))
            return values

        def factor(spread: float) -> float:
            return math.exp(self.recipe.light * self.rng.uniform(-spread, spread))

        gray = np.full((len(bands),) * 2, 1 / len(bands))
        colour = np.eye(len(bands)) - gray
        if bands == RGB:
            angle = math.log(factor(0.2))
            colour = math.cos(angle) * colour + math.sin(angle) * _ROUND_GRAY
        gains, contrast = np.array([factor(0.08) for _ in bands]) * factor(0.35), factor(0.25)
        mixing = ((gray + factor(0.35) * colour) * gains * contrast).astype(np.float32)
        lifted = values @ mixing + np.float32((1 - contrast) * values.mean() * gains.mean())
        return np.power(lifted.clip(1e-6, 1, out=lifted), np.float32(factor(0.25)), out=lifted)
