"""Windows of an image: plain blocks, and tiles that overlap so that no pixel is decided at the edge of one."""

import math
from collections.abc import Iterator
from itertools import pairwise, product
from typing import NamedTuple

type Shape = tuple[int, int]
type Window = tuple[slice, slice]
FULL_WINDOW = (slice(None), slice(None))
MARGIN = 32
"""The context on each inner side of a tile, whose own prediction is thrown away."""
GRID = 32
"""Tiles start at multiples of this, so that a network's strides fall as they would on the whole image."""


def full_window(shape: Shape) -> Window:
    return slice(0, shape[0]), slice(0, shape[1])


def spans(span: slice, longest: int) -> list[slice]:
    return [slice(start, min(span.stop, start + longest)) for start in range(span.start, span.stop, longest)]


def blocks(window: Window, side: int) -> Iterator[Window]:
    return product(spans(window[0], side), spans(window[1], side))


class Tile(NamedTuple):
    read: Window
    """What the network sees, in the image."""
    write: Window
    """What is kept, in the image."""
    keep: Window
    """What is kept, in the tile."""


def tiles(shape: tuple[int, int], size: int) -> Iterator[Tile]:
    """The fewest tiles, under `size + GRID` a side, whose kept parts cover `shape` once. All have one shape."""
    for rows, columns in product(_spans(shape[0], size), _spans(shape[1], size)):
        yield Tile(*zip(rows, columns, strict=True))


def scale_window(window: Window, scale: int) -> Window:
    """The same window in an image that is `scale` times as large."""
    rows, columns = (slice(part.start * scale, part.stop * scale) for part in window)
    return rows, columns


def _spans(length: int, size: int) -> Iterator[tuple[slice, slice, slice]]:
    """Counted in cells of the grid. Each span has the same rest as `length`, so that the last ends where that does."""
    (cells, rest), overlap = divmod(length, GRID), 2 * MARGIN // GRID
    count = 1 if length <= size else math.ceil((cells - overlap) / (size // GRID - overlap))
    each = math.ceil((cells + (count - 1) * overlap) / count)
    starts = [index * (cells - each) // max(1, count - 1) * GRID for index in range(count)]
    cuts = [0, *(start + MARGIN for start in starts[1:]), length]
    for start, (first, last) in zip(starts, pairwise(cuts), strict=True):
        yield slice(start, start + each * GRID + rest), slice(first, last), slice(first - start, last - start)
