"""Read evenly spaced strips of a raster, so that it can be checked without decoding all of it."""

import math
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from rasterio import windows

from agrizoo.errors import ImageError
from agrizoo.imagery.image import RawImage, join_strips
from agrizoo.imagery.photos import decoding
from agrizoo.imagery.rasters import decode, modification_times, open_dataset, require_readable_size, small_cache
from agrizoo.imagery.windows import spans

STRIPS, STRIP_HEIGHT, STRIP_WIDTH = 24, 4, 512
"""The number and size of the strips in a raster's sample."""
MAX_SIDE = 500_000
SAMPLED_BLOCKS, MIN_VARIED_FRACTION = 8, 0.1
"""A strip of a tiled file comes from only this many blocks, since each has to be decoded whole. If less than this
fraction of that sample has data, all the blocks along the strips are read."""


def read_sample(path: Path, driver: str) -> RawImage:
    """Return the strips as one image. It is cached until one of the raster's files changes."""
    with decoding(str(path)):
        return _read_sample(path, driver, modification_times(path, driver))


@lru_cache(16)
def _read_sample(path: Path, driver: str, modified: tuple[int, ...]) -> RawImage:
    with small_cache(), open_dataset(path, driver) as dataset:
        if max(dataset.shape) > MAX_SIDE:
            raise ImageError(f"{path}: one of its sides exceeds the limit of {MAX_SIDE:,} pixels. Cut it into parts.")
        require_readable_size(path, dataset, dataset.block_shapes[0])
        columns, block_width = slice(0, dataset.width), dataset.block_shapes[0][1]
        blocks = spans(columns, block_width)
        if len(blocks) > SAMPLED_BLOCKS:
            chosen = np.linspace(0, len(blocks) - 1, SAMPLED_BLOCKS).round().astype(int)
            sample = _read_strips(path, dataset, [blocks[index] for index in chosen])
            if _varied_fraction(sample) >= MIN_VARIED_FRACTION:
                return sample
        return _read_strips(path, dataset, spans(columns, SAMPLED_BLOCKS * block_width))


def _read_strips(path: Path, dataset: Any, columns: list[slice]) -> RawImage:
    """Read each strip within some ranges of columns. Going range by range decodes each block only once."""
    height, total = min(dataset.height, STRIP_HEIGHT), sum(span.stop - span.start for span in columns)
    tops = np.unique(np.linspace(0, dataset.height - height, STRIPS).astype(int))
    parts = []
    for span in columns:
        width = span.stop - span.start
        shape = height, min(width, math.ceil(STRIP_WIDTH * width / total))
        strips = (windows.Window(span.start, top, width, height) for top in tops)
        parts.append(join_strips([decode(path, dataset, False, window=strip, out_shape=shape) for strip in strips]))
    return join_strips(parts, axis=1)


def _varied_fraction(image: RawImage) -> float:
    """Return the fraction of pixels that surely have data, before it is known how the file marks those without."""
    pixels = np.nan_to_num(image.pixels)
    varied = (pixels != np.roll(pixels, 1, axis=1)).any(2) & (pixels[..., -1] != 0)  # The last band may be alpha.
    return float(np.mean(varied if image.valid is None else varied & image.valid))
