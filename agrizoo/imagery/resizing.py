"""A whole scene, resized for a classifier."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from agrizoo.imagery.scene import WHOLE, Scene
from agrizoo.spec import Resize


def resized(scene: Scene, resize: Resize, fill: Sequence[float]) -> NDArray[np.float32]:
    """size x size x C values from 0 to 1. Pillow resizes them, as it did those that ImageNet weights were made with."""
    as_stored = scene.pixels.dtype == np.uint8 and scene.valid is None  # Floats take more time and memory.
    pixels = scene.pixels if as_stored else scene.values(WHOLE, fill)
    size, method = (resize.size, resize.size), Image.Resampling[resize.interpolation.upper()]
    (top, bottom), (left, right) = (_kept(side, min(scene.shape), resize) for side in scene.shape)
    parts = [pixels] if as_stored and pixels.shape[2] == 3 else np.moveaxis(pixels, 2, 0)
    box = (left, top, right, bottom)
    values = np.dstack([np.asarray(Image.fromarray(part).resize(size, method, box)) for part in parts])
    return values / np.float32(scene.full_scale) if as_stored else values.clip(0, max(1, pixels.max()))


def _kept(side: int, shorter: int, resize: Resize) -> tuple[float, float]:
    """The span of a side that survives resizing the shorter side to size / crop, and cutting out the centre."""
    if resize.crop is None:
        return 0, side
    scaled = int(resize.size / resize.crop) * side // shorter
    start = round((scaled - resize.size) / 2)
    return start * side / scaled, (start + resize.size) * side / scaled
