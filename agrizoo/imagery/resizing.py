"""Resizing pixels and masks. Pillow does it, as it did for the images that ImageNet weights were made with."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from agrizoo.imagery.masks import Mask, count_values
from agrizoo.imagery.picture import WHOLE, Array, Shape, Window
from agrizoo.imagery.scene import Scene
from agrizoo.spec import Resize

Box = tuple[float, float, float, float]


def resample(pixels: Array, shape: Shape, method: str = "bicubic", box: Box | None = None) -> Array:
    """H x W x C uint8 or float32 pixels at another height and width, smoothed where they shrink."""
    parts = [pixels] if pixels.dtype == np.uint8 and pixels.shape[2] == 3 else np.moveaxis(pixels, 2, 0)
    filter_ = Image.Resampling[method.upper()]
    return np.dstack([np.asarray(Image.fromarray(part).resize(shape[::-1], filter_, box)) for part in parts])


def resampled(
    scene: Scene,
    shape: Shape,
    fill: Sequence[float] | None,
    method: str = "bicubic",
    window: Window = WHOLE,
    box: Box | None = None,
) -> NDArray[np.float32]:
    """`Scene.values` at another height and width."""
    if scene.pixels.dtype == np.uint8 and scene.valid is None:  # Floats take more time and memory.
        return np.divide(resample(scene.pixels[window], shape, method, box), scene.full_scale, dtype=np.float32)
    values = scene.values(window, fill)
    return resample(values, shape, method, box).clip(min(0, values.min()), max(1, values.max()))


def resized(scene: Scene, resize: Resize, fill: Sequence[float]) -> NDArray[np.float32]:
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


def resize_mask(mask: Mask, shape: Shape) -> Mask:
    """Resize each class as an image, which keeps thin leaves smoother than nearest neighbours do."""
    if mask.shape == shape:
        return mask
    result, best = np.zeros((2, *shape), np.uint8)
    for value in np.flatnonzero(count_values(mask)).tolist():
        share = resample((mask == value)[..., None] * np.uint8(255), shape, "bilinear")[..., 0]
        np.putmask(result, share > best, value)
        np.maximum(best, share, out=best)
    return result
