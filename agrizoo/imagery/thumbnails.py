"""Small square RGB views of an image, which the input check compares with those of the training images."""

import math
from itertools import product

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from agrizoo.bands import INDICES, RGB
from agrizoo.imagery.preprocess import PreparedImage
from agrizoo.imagery.windows import Shape, Window

type Thumbnail = NDArray[np.uint8]

_SAMPLES = 4
"""A thumbnail's pixel is the mean of at least this many pixels each way, where the window has them."""


def sample_windows(image: PreparedImage, side: int, counts: Shape) -> list[Window]:
    """Return square windows spread over the pixels that have data, at most `counts` of them down and across.

    A window is cut short where the image is smaller than `side`.
    """
    if image.valid is None:
        return list(product(_spread(0, image.shape[0], side, counts[0]), _spread(0, image.shape[1], side, counts[1])))
    spans = []
    for axis in (1, 0):
        start, last = np.flatnonzero(image.valid.any(axis))[[0, -1]].tolist()
        spans.append(_spread(start, last + 1, side, 2 * math.ceil((last + 1 - start) / side) - 1))
    candidates = list(product(spans[0], spans[1]))
    areas = np.array([np.count_nonzero(image.valid[window]) for window in candidates])
    fullest = np.flatnonzero(areas >= 0.9 * areas.max())
    return [candidates[fullest[part.start]] for part in _spread(0, len(fullest), 1, math.prod(counts))]


def _spread(start: int, stop: int, side: int, count: int) -> list[slice]:
    """Return up to `count` different spans of `side`, spread evenly between `start` and `stop`."""
    room = max(0, stop - start - side)
    centres = ((stop - start) * (index + 0.5) / count for index in range(count))
    offsets = sorted({min(max(0, math.floor(centre - side / 2)), room) for centre in centres})
    return [slice(start + offset, min(stop, start + offset + side)) for offset in offsets]


def thumbnail(image: PreparedImage, window: Window, size: int, side: int | None = None) -> Thumbnail:
    """Shrink a window to size x size x 3 bytes, and fill what has no data with copies of the rest.

    Args:
        side: the number of pixels that become `size`. If it is None, the window is squeezed to a square.
    """
    lengths = [part.stop - part.start for part in window]
    height, width = (size if side is None else max(1, round(length * size / side)) for length in lengths)
    step = max(1, min(lengths[0] // height, lengths[1] // width) // _SAMPLES)
    if image.valid is not None:
        step = 1  # A larger step might miss every pixel that has data.
    rows, columns = (slice(part.start, part.stop, step) for part in window)
    pixels = _as_rgb_bytes(image, (rows, columns))
    if image.valid is not None and not (valid := image.valid[window]).all():
        pixels = np.dstack([pixels, valid * np.uint8(255)])  # Pillow leaves transparent pixels out of its means.
    small = _shrink(pixels, height, width)
    if small.shape[2] == 4:
        small = _fill_with_copies(small[..., :3], small[..., 3] > 0)
    if (height, width) != (size, size):
        small = np.pad(small, ((0, size - height), (0, size - width), (0, 0)), "symmetric")
    return small


def _as_rgb_bytes(image: PreparedImage, window: Window) -> NDArray[np.uint8]:
    """Take red, green and blue if the image has them, and otherwise its first three bands, repeated if need be."""
    if image.bands == RGB and image.pixels.dtype == np.uint8 and image.full_scale == 255:
        return image.pixels[window]
    names = RGB if set(RGB) <= set(image.bands) else (image.bands * 3)[:3]
    values = image.values(window, [0] * len(image.bands))[..., [image.bands.index(name) for name in names]]
    for channel, name in enumerate(names):
        if name in INDICES:
            values[..., channel] = (values[..., channel] + 1) / 2
    return (values * 255 + 0.5).clip(0, 255).astype(np.uint8)


def _shrink(pixels: NDArray[np.uint8], height: int, width: int) -> NDArray[np.uint8]:
    image = Image.fromarray(pixels)
    if image.width % width == 0 and image.height % height == 0:
        return np.asarray(image.reduce((image.width // width, image.height // height)))  # It is much faster.
    shrinks = image.width >= width and image.height >= height
    return np.asarray(image.resize((width, height), Image.Resampling.BOX if shrinks else Image.Resampling.BILINEAR))


def _fill_with_copies(pixels: NDArray[np.uint8], valid: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """Fill the gaps with shifted copies of the data. A flat fill would look like another subject."""
    pixels, valid = pixels.copy(), valid.copy()
    while valid.any() and not valid.all():
        # This correlation is the number of gaps that each shift would fill.
        filled = np.fft.irfft2(np.fft.rfft2(~valid) * np.fft.rfft2(valid).conj(), valid.shape, (0, 1)).round()
        shift = np.unravel_index(filled.argmax(), valid.shape)
        gaps = np.roll(valid, shift, (0, 1)) & ~valid
        pixels[gaps] = np.roll(pixels, shift, (0, 1))[gaps]
        valid |= gaps
    return pixels


def canonical_orientation(view: Thumbnail) -> Thumbnail:
    """Flip and transpose a thumbnail so that all eight of its quarter turns and mirror images give the same one."""
    green, ramp = view[..., 1], np.arange(1 - len(view), len(view), 2)
    down, across = green.sum(1, np.int64) @ ramp, green.sum(0, np.int64) @ ramp
    if down < 0:
        view = view[::-1]
    if across < 0:
        view = view[:, ::-1]
    return view.transpose(1, 0, 2) if abs(down) < abs(across) else view
