"""A mask reduced to plant, soil and nodata, which can be read in windows at any scale."""

import math
import os
from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np
from PIL import Image

from agrizoo.imagery.image import Array
from agrizoo.imagery.masks import Mask
from agrizoo.imagery.windows import (
    Shape,
    Window,
    blocks,
    full_window,
    intersection,
    overlaps,
    relative_window,
    window_shape,
)
from agrizoo.spec import NODATA

SOIL, PLANT = 0, 1
BLOCK = 2048
OVERVIEW_CELLS = 26_000_000
WORKERS = min(4, os.process_cpu_count() or 1)


class Cover(NamedTuple):
    """A mask at a reduced size. Both arrays hold a fraction of each cell, from 0 to 1."""

    plant: Array
    valid: Array


class PlantMask:
    """The plants in a mask of any size.

    Args:
        shape: the height and width of the mask.
        read: returns the class indices in a window.
        plants: the class indices that are plants.
        pixel: the height and width of a pixel, in metres. A photo's are 1, so its lengths are in pixels.
    """

    def __init__(
        self,
        shape: Shape,
        read: Callable[[Window], Mask],
        plants: Collection[int],
        pixel: tuple[float, float] = (1, 1),
    ) -> None:
        self.shape, self.pixel, self._read = shape, pixel, read
        self._table = [PLANT if value in plants else SOIL for value in range(NODATA)] + [NODATA]
        self.overview_step = power_of_two_above(math.sqrt(math.prod(shape) / OVERVIEW_CELLS))
        """The side of a cell of the reduced copy that is kept in memory, in pixels."""
        self._overviews: dict[int, tuple[Mask, Mask]] = {}

    def read(self, window: Window) -> Mask:
        """Return `SOIL`, `PLANT` or `NODATA` for each pixel. The window may reach outside the mask."""
        return _padded(self._read_inside, window, self.shape, NODATA)

    def _read_inside(self, window: Window) -> Mask:
        values = self._read(window)
        if self._table[:2] == [SOIL, PLANT] and (values + np.uint8(1)).max() <= 2:  # It holds only 0, 1 and 255.
            return values
        return np.asarray(Image.fromarray(values).point(self._table))

    def cover(self, cells: Window, step: int) -> Cover:
        """Return a window of the mask after it is reduced by `step`, which is a power of two."""
        if step < self.overview_step:
            plant, valid = self._reduced(cells, step)
        else:
            plant, valid = (_padded(layer.__getitem__, cells, layer.shape, 0) for layer in self._overview(step))
        return Cover(plant / np.float32(255), valid / np.float32(255))

    def cover_round(self, points: Array, side: float) -> Array:
        """Return the plant cover in a square round each point. `side` is in the units of `pixel`."""
        pixels, cover = side / math.sqrt(math.prod(self.pixel)), np.zeros(len(points))
        step = power_of_two_above(pixels / 4)
        cells, margin = points / step, math.ceil(pixels / step)
        nine = (np.indices((3, 3)).reshape(2, 9, 1) - 1) * pixels / step / 3
        for window, members in zip(*by_block(cells, self.cells(step), BLOCK // 4), strict=True):
            rows, columns = outer = grown(window, margin)
            places = (cells[members] - (rows.start, columns.start)).T[:, None] + nine
            cover[members] = self.cover(outer, step).plant[tuple(places.astype(int))].mean(0)
        return cover

    def cells(self, step: int) -> Shape:
        """Return the shape of the mask after it is reduced by `step`."""
        return math.ceil(self.shape[0] / step), math.ceil(self.shape[1] / step)

    def only(self, keep: Array, side: int) -> PlantMask:
        """Return the mask without the plants that are outside `keep`, whose cells are `side` pixels wide."""

        def read(window: Window) -> Mask:
            values = self._read_inside(window)
            rows, columns = (np.arange(span.start, span.stop) // side for span in window)
            kept = keep[rows[0] : rows[-1] + 1].take(columns, 1)[rows - rows[0]]
            return values - ((values == PLANT) & ~kept)

        return PlantMask(self.shape, read, [PLANT], self.pixel)

    def has_data(self) -> bool:
        return bool(self._overview(self.overview_step)[1].any())

    def sample_windows(self, side: int, step: int, count: int) -> list[Window]:
        """Return up to `count` windows of the reduced mask that hold plants, spread evenly over those that do."""
        height, width = self.cells(step)
        coarse = max(self.overview_step, power_of_two_above(side * step / 8))
        plant = self.cover(full_window(self.cells(coarse)), coarse).plant if max(height, width) > side else None
        found = []
        for top in _starts(height, side):
            for left in _starts(width, side):
                window = slice(top, min(top + side, height)), slice(left, min(left + side, width))
                rows, columns = (slice(s.start * step // coarse, math.ceil(s.stop * step / coarse)) for s in window)
                if plant is None or plant[rows, columns].any():
                    found.append(window)
        # The golden ratio spreads the choice over both axes, where a constant stride could follow one column.
        order = np.argsort(np.arange(len(found)) * 0.618034 % 1)
        return [found[index] for index in order[:count]]

    def _overview(self, step: int) -> tuple[Mask, Mask]:
        """Return the plant and valid fractions of the whole mask. Each level is made once, from the one before."""
        if step not in self._overviews:
            if step == self.overview_step:
                plant, valid = self._reduced(full_window(self.cells(step)), step)
            else:
                plant, valid = map(_halved, self._overview(step // 2))
            self._overviews[step] = plant, valid
        return self._overviews[step]

    def _reduced(self, cells: Window, step: int) -> tuple[Mask, Mask]:
        """Read the plant and valid fractions of cells, from 0 to 255."""
        plant, valid = np.zeros((2, *window_shape(cells)), np.uint8)
        for part in blocks(cells, max(1, BLOCK // step)):
            mask, here = self.read(scaled(part, step)), relative_window(part, cells)
            plant[here] = _reduce((mask == PLANT).view(np.uint8) * np.uint8(255), step)
            has_data = mask != NODATA
            valid[here] = 255 if has_data.all() else _reduce(has_data.view(np.uint8) * np.uint8(255), step)
        return plant, valid


def power_of_two_above(value: float) -> int:
    """Return the smallest of 1, 2, 4, ... that is at least `value`."""
    return 2 ** math.ceil(math.log2(max(1, value)))


def scaled(window: Window, factor: int) -> Window:
    """Return a window of cells as a window of the pixels in them."""
    rows, columns = (slice(span.start * factor, span.stop * factor) for span in window)
    return rows, columns


def grown(window: Window, margin: int) -> Window:
    """Return a window with a margin on every side."""
    rows, columns = (slice(span.start - margin, span.stop + margin) for span in window)
    return rows, columns


def by_block(points: Array, shape: Shape, side: int) -> tuple[list[Window], list[Array]]:
    """Return the blocks of an image that hold any of these points, and the indices of the points in each."""
    windows = list(blocks(full_window(shape), side))
    row, column = (points // side).astype(int).T
    numbers = row * math.ceil(shape[1] / side) + column
    order = np.argsort(numbers, kind="stable")
    occupied, starts = np.unique(numbers[order], return_index=True)
    return [windows[number] for number in occupied], np.split(order, starts)[1:]


def _starts(length: int, side: int) -> list[int]:
    return np.linspace(0, max(0, length - side), math.ceil(length / side)).astype(int).tolist()


def _reduce(values: Mask, factor: int) -> Mask:
    return values if factor == 1 else np.asarray(Image.fromarray(values).reduce(factor))


def _halved(values: Mask) -> Mask:
    return _reduce(np.pad(values, [(0, length % 2) for length in values.shape]), 2)


def _padded(read: Callable[[Window], Mask], window: Window, shape: tuple[int, ...], fill: int) -> Mask:
    """Read a window, with `fill` where it is outside an image of this shape."""
    frame = full_window((shape[0], shape[1]))
    inside = intersection(window, frame)
    if inside == window:
        return read(window)
    values = np.full(window_shape(window), fill, np.uint8)
    if overlaps(window, frame):
        values[relative_window(inside, window)] = read(inside)
    return values
