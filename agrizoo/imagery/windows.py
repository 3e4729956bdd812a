"""Cut an image into windows: blocks that do not overlap, and tiles that overlap to give a network context."""

import math
from collections.abc import Iterator
from itertools import pairwise, product
from typing import NamedTuple

type Shape = tuple[int, int]
"""A height and a width, in pixels."""
type Window = tuple[slice, slice]
"""A range of rows and a range of columns."""
FULL_WINDOW = (slice(None), slice(None))
MARGIN = 32
"""The pixels of context on each inner side of a tile. The predictions for them are discarded."""
TILE_ALIGNMENT = 32
"""Tiles start at multiples of this, so that a network's strides fall as they would on the full image."""


def full_window(shape: Shape) -> Window:
    """Return the window that covers an image of this shape."""
    return slice(0, shape[0]), slice(0, shape[1])


def window_shape(window: Window) -> Shape:
    """Return the height and width of a window."""
    rows, columns = window
    return rows.stop - rows.start, columns.stop - columns.start


def scale_window(window: Window, shape: Shape, new_shape: Shape) -> Window:
    """Return the same area after its image is resized to `new_shape`. It may start and end inside a pixel."""
    rows, columns = (
        slice(span.start * new / old, span.stop * new / old)
        for span, old, new in zip(window, shape, new_shape, strict=True)
    )
    return rows, columns


def relative_window(window: Window, outer: Window) -> Window:
    """Return a window in the coordinates of `outer`, which contains it."""
    (rows, columns), top, left = window, outer[0].start, outer[1].start
    return slice(rows.start - top, rows.stop - top), slice(columns.start - left, columns.stop - left)


def overlaps(first: Window, second: Window) -> bool:
    """Return whether two windows have a pixel in common."""
    return all(a.start < b.stop and b.start < a.stop for a, b in zip(first, second, strict=True))


def intersection(first: Window, second: Window) -> Window:
    """Return the common part of two windows that overlap, rounded to whole pixels."""
    rows, columns = (
        slice(round(max(a.start, b.start)), round(min(a.stop, b.stop))) for a, b in zip(first, second, strict=True)
    )
    return rows, columns


def spans(span: slice, step: int) -> list[slice]:
    """Cut a range at each multiple of `step`."""
    starts = range(span.start // step * step, span.stop, step)
    return [slice(max(start, span.start), min(start + step, span.stop)) for start in starts]


def blocks(window: Window, height: int, width: int | None = None) -> Iterator[Window]:
    """Cut a window into blocks at the multiples of `height` and `width`. The blocks are square by default."""
    return product(spans(window[0], height), spans(window[1], width or height))


def equal_blocks(window: Window, max_side: float) -> Iterator[Window]:
    """Cut a window into the fewest blocks of about equal size whose sides are at most `max_side`."""

    def cut(span: slice) -> list[slice]:
        length = span.stop - span.start
        count = math.ceil(length / max_side)
        return [slice(*ends) for ends in pairwise(span.start + length * index // count for index in range(count + 1))]

    return product(cut(window[0]), cut(window[1]))


class Tile(NamedTuple):
    """One input of a network, and the part of its output that is used."""

    read: Window
    """The input, in the image's coordinates."""
    write: Window
    """The part of the output that is used, in the image's coordinates."""
    keep: Window
    """The same part, in the tile's coordinates."""


def tiles(shape: Shape, size: int) -> Iterator[Tile]:
    """Yield the fewest tiles whose `write` windows cover an image exactly once.

    All tiles have the same shape, with sides shorter than `size + TILE_ALIGNMENT`.
    """
    for rows, columns in product(_tile_spans(shape[0], size), _tile_spans(shape[1], size)):
        yield Tile(*zip(rows, columns, strict=True))


def _tile_spans(length: int, size: int) -> Iterator[tuple[slice, slice, slice]]:
    """Yield the `read`, `write` and `keep` ranges of the tiles along one axis.

    Lengths are counted in units of `TILE_ALIGNMENT`. Every tile also gets the remainder of `length`, so that the last
    one ends where the image does.
    """
    units, remainder = divmod(length, TILE_ALIGNMENT)
    overlap = 2 * MARGIN // TILE_ALIGNMENT
    count = 1 if length <= size else math.ceil((units - overlap) / (size // TILE_ALIGNMENT - overlap))
    tile_units = math.ceil((units + (count - 1) * overlap) / count)
    starts = [index * (units - tile_units) // max(1, count - 1) * TILE_ALIGNMENT for index in range(count)]
    edges = [0, *(start + MARGIN for start in starts[1:]), length]
    for start, (first, last) in zip(starts, pairwise(edges), strict=True):
        read = slice(start, start + tile_units * TILE_ALIGNMENT + remainder)
        yield read, slice(first, last), slice(first - start, last - start)
