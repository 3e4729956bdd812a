"""Cutting a large image into tiles that overlap, so that no pixel is decided at the edge of one."""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from agrizoo.imagery.picture import Window

MARGIN = 32
"""The context on each inner side of a tile, whose own prediction is thrown away."""
GRID = 32
"""Tiles start at multiples of this, so that a network's strides fall as they would on the whole image."""


class Tile(NamedTuple):
    read: Window
    """What the network sees, in the image."""
    write: Window
    """What is kept, in the image."""
    keep: Window
    """What is kept, in the tile."""


def tiles(shape: tuple[int, int], size: int) -> Iterator[Tile]:
    """The fewest tiles, of about equal size and at most `size` a side, whose kept parts cover `shape` once."""
    for rows, columns in product(_spans(shape[0], size), _spans(shape[1], size)):
        yield Tile(*zip(rows, columns, strict=True))


def enlarged(window: Window, scale: int) -> Window:
    """The same window in an image that is `scale` times as large."""
    rows, columns = (slice(part.start * scale, part.stop * scale) for part in window)
    return rows, columns


def _spans(length: int, size: int) -> Iterator[tuple[slice, slice, slice]]:
    inner = length - 2 * MARGIN
    count = 1 if length <= size else math.ceil(inner / ((size - 2 * MARGIN) // GRID * GRID))
    step = max(1, math.ceil(inner / count / GRID)) * GRID
    for index in range(count):
        start = index * step
        first = start + MARGIN if index else 0
        last = start + step + MARGIN if index < count - 1 else length
        yield slice(start, min(length, last + MARGIN)), slice(first, last), slice(first - start, last - start)
