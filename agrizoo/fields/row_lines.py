"""Follow the centre lines of crop rows through a mask, block by block.

A Gabor filter that is long along the rows and narrow across them gives each cell a phase, which is its distance from
the nearest centre line. So the lines follow gentle curves, and the odd gap between two passes of the planter.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from agrizoo.fields.plant_mask import OVERVIEW_CELLS, WORKERS, Cover, PlantMask, grown, power_of_two_above
from agrizoo.fields.row_waves import MAX_COVER, MIN_CELLS, SAME_SPACING, Wave, find_waves
from agrizoo.imagery.image import Array
from agrizoo.imagery.windows import Window, blocks, full_window, window_shape
from agrizoo.prefetch import in_parallel

# Lengths are in row spacings.
ALONG, ACROSS = 2.5, 0.7
"""The standard deviations of the filter."""
NEIGHBOURHOOD = 4
"""The side of the square in which the evidence for rows is averaged."""
CONTEXT = 5
BLOCK, MIN_BLOCK_PIXELS = 20, 512
MIN_STRENGTH = 0.08
MIN_CORRELATION = 0.6
"""Where there are rows, they explain most of the variation in cover that has their spacing, in any direction."""
MIN_ENERGY = 0.015
"""The faintest rows, as a fraction of the typical energy in their block. The filter reaches past the end of a row."""
MIN_AREA = 12
"""The smallest patch of rows, in square spacings. Grass can look like rows by chance, but only in a small patch."""
NO_ROWS = -1


@dataclass(frozen=True)
class RowLines:
    """The rows in one block and its context."""

    waves: list[Wave]
    choice: Array
    """The index of each cell's wave, or `NO_ROWS`."""
    shift: Array
    """How far each cell's rows are from where its wave alone puts them, in 256ths of a spacing."""
    weights: list[float]
    """The plant area in the block that follows each wave, in cells."""
    cells: Window
    step: int
    pixel: tuple[float, float]

    def distances(self, window: Window) -> tuple[Array, Array]:
        """Return each pixel's distance from a centre line in 256ths of a spacing, and whether it is among rows."""
        choice, shift = self._in_pixels(self.choice, window), self._in_pixels(self.shift, window)
        phase = np.zeros(window_shape(window), np.uint8)
        for index, wave in enumerate(self.waves):
            if (chosen := choice == index).any():
                rows, columns = (np.arange(span.start, span.stop) + 0.5 for span in window)
                down, across = self._phases(wave, rows, columns)
                np.copyto(phase, down[:, None] + across, where=chosen)
        phase += shift  # These sums wrap round at one spacing.
        return np.minimum(phase, -phase), choice != NO_ROWS

    def at(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        """Return the distance of points from a centre line in spacings, and the direction of their rows.

        Both are NaN for a point that is not among rows.
        """
        cell = tuple(
            (at // self.step - span.start).astype(int) for at, span in zip((rows, columns), self.cells, strict=True)
        )
        distances, directions = np.full((2, len(rows)), np.nan)
        for index, wave in enumerate(self.waves):
            chosen = self.choice[cell] == index
            down, across = self._phases(wave, rows[chosen], columns[chosen])
            phase = down + across + self.shift[cell][chosen]
            distances[chosen], directions[chosen] = np.minimum(phase, -phase) / 256, wave.direction
        return distances, directions

    def _phases(self, wave: Wave, rows: Array, columns: Array) -> tuple[Array, Array]:
        top, left = (span.start * self.step for span in self.cells)
        return (
            _in_256ths((rows - top) * self.pixel[0] * wave.down),
            _in_256ths((columns - left) * self.pixel[1] * wave.across),
        )

    def _in_pixels(self, values: Array, window: Window) -> Array:
        rows, columns = (
            np.arange(span.start, span.stop) // self.step - cells.start
            for span, cells in zip(window, self.cells, strict=True)
        )
        return values[rows[0] : rows[-1] + 1].take(columns, 1)[rows - rows[0]]


def _in_256ths(cycles: Array) -> Array:
    return np.rint(256 * cycles).astype(np.int64).astype(np.uint8)


class RowTracer:
    """Finds the rows in each block of a mask, near the spacing of the `main` rows."""

    def __init__(self, mask: PlantMask, main: Wave) -> None:
        self.mask, self.main = mask, main
        self.step = power_of_two_above(main.spacing / max(mask.pixel) / MIN_CELLS / 2 * 1.001)
        self.spacing_px = main.spacing / min(mask.pixel)
        self.block = max(MIN_BLOCK_PIXELS, power_of_two_above(BLOCK * self.spacing_px))
        """The side of a block, in pixels."""
        self._cell = mask.pixel[0] * self.step, mask.pixel[1] * self.step
        self._margin = math.ceil(CONTEXT * self.spacing_px / self.step)
        self._mapped: dict[Window, RowLines] = {}

    def trace(self, windows: Iterable[Window]) -> Iterator[RowLines]:
        """Yield the rows in each of these blocks."""
        if self._mapped:
            return (self._mapped[window] for window in windows)
        return in_parallel(lambda block: self._trace(*block), map(self._read, windows), WORKERS)

    def map_rows(self) -> tuple[Array, int]:
        """Return a coarse map of where there are rows, and the side of its cells in pixels.

        If the rows of all blocks take little memory, they are kept for `trace`.
        """
        side = MIN_CELLS * self.step
        among_rows = np.zeros(self.mask.cells(side), bool)
        windows = list(blocks(full_window(self.mask.shape), self.block))
        if math.prod(self.mask.cells(self.step)) <= OVERVIEW_CELLS:
            self._mapped = dict(zip(windows, self.trace(windows), strict=True))
        middle = self._margin + MIN_CELLS // 2
        for (rows, columns), lines in zip(windows, self.trace(windows), strict=True):
            part = among_rows[
                rows.start // side : math.ceil(rows.stop / side), columns.start // side : math.ceil(columns.stop / side)
            ]
            part[:] = lines.choice[middle::MIN_CELLS, middle::MIN_CELLS][: len(part), : part.shape[1]] != NO_ROWS
        return among_rows, side

    def _read(self, block: Window) -> tuple[Window, Cover]:
        rows, columns = (slice(span.start // self.step, math.ceil(span.stop / self.step)) for span in block)
        cells = grown((rows, columns), self._margin)
        return cells, self.mask.cover(cells, self.step)

    def _trace(self, cells: Window, cover: Cover) -> RowLines:
        choice, shift = np.full(cover.plant.shape, NO_ROWS, np.int8), np.zeros(cover.plant.shape, np.uint8)
        if not cover.plant.any():
            return RowLines([], choice, shift, [], cells, self.step, self.mask.pixel)
        spacing = self.main.spacing
        waves = find_waves(cover, self._cell, spacing / SAME_SPACING, spacing * SAME_SPACING, MIN_STRENGTH)
        if not any(wave.degrees_from(self.main) < 3 for wave in waves):  # A corner of a field is too small to show it.
            waves.append(self.main._replace(strength=0))
        # In square planting, both directions are rows. The main one is preferred, so that all blocks agree.
        waves.sort(key=lambda wave: wave.degrees_from(self.main) > 15)

        filters = _Filters(cover, self._cell)
        energy, carrier = np.zeros((2, *cover.plant.shape), np.float32)
        for index, wave in enumerate(waves):
            response = filters.gabor(wave)
            amplitude = np.abs(response)
            its_energy = self._mean(amplitude**2, NEIGHBOURHOOD)
            better = its_energy > (1.2 if wave.degrees_from(self.main) <= 15 else 2) * energy
            rows, columns = (
                (np.arange(length) + 0.5) * side for length, side in zip(choice.shape, self._cell, strict=True)
            )
            its_shift = _in_256ths(np.angle(response) / np.float32(2 * np.pi))
            its_shift -= _in_256ths(rows * wave.down)[:, None] + _in_256ths(columns * wave.across)
            choice[better] = index
            for values, new in ((shift, its_shift), (energy, its_energy), (carrier, response.real)):
                np.copyto(values, new, where=better)

        ring, carrier = filters.ring(spacing), carrier * cover.valid
        product, first, second = (
            self._mean(a * b, NEIGHBOURHOOD)
            for a, b in ((ring, carrier), (ring, ring * cover.valid), (carrier, carrier))
        )
        has_rows = product > MIN_CORRELATION * np.sqrt(np.abs(first * second))
        seen = self._mean(cover.valid, 2)
        # All of a square that is closed has no rows, or the straight edge of a verge would be taken for one.
        if (is_closed := (seen > 0.25) & (self._mean(cover.plant, 2) >= MAX_COVER * seen)).any():
            has_rows &= self._mean(is_closed.astype(np.float32), 2) < 1e-3
        if (planted := energy[has_rows & (cover.plant > 0)]).size:
            has_rows &= energy > MIN_ENERGY * np.median(planted)
        patches, _ = ndimage.label(has_rows)
        is_small = np.bincount(patches.ravel()) * math.prod(self._cell) < MIN_AREA * spacing**2
        choice[~has_rows | is_small[patches]] = NO_ROWS
        inner = np.s_[self._margin : -self._margin, self._margin : -self._margin]
        weights = [float(cover.plant[inner][choice[inner] == index].sum()) for index in range(len(waves))]
        return RowLines(waves, choice, shift, weights, cells, self.step, self.mask.pixel)

    def _mean(self, values: Array, spacings: float) -> Array:
        """Return the mean in a square round each cell."""
        sides = [2 * round(spacings * self.main.spacing / side / 2) + 1 for side in self._cell]
        return ndimage.uniform_filter(values, sides, mode="constant")


class _Filters:
    """Filters the plant cover of a block, through its Fourier transform."""

    def __init__(self, cover: Cover, cell: tuple[float, float]) -> None:
        self._inside = tuple(slice(length) for length in cover.plant.shape)
        shape = [fft.next_fast_len(length) for length in cover.plant.shape]
        self._spectrum = fft.fft2(cover.plant - cover.plant.sum() / cover.valid.sum() * cover.valid, shape)
        self._down = fft.fftfreq(shape[0], cell[0]).astype(np.float32)[:, None]
        self._across = fft.fftfreq(shape[1], cell[1]).astype(np.float32)

    def gabor(self, wave: Wave) -> Array:
        """Return the complex response to rows like these. Its angle is 0 on their centre lines."""
        scale = wave.spacing**2
        across_rows = (self._down * wave.down + self._across * wave.across) * scale - 1
        along_rows = (self._down * wave.across - self._across * wave.down) * scale
        return self._filtered((ACROSS * across_rows) ** 2 + (ALONG * along_rows) ** 2)

    def ring(self, spacing: float) -> Array:
        """Return the response to this spacing in every direction."""
        return self._filtered((ACROSS * (np.sqrt(self._down**2 + self._across**2) * spacing - 1)) ** 2).real

    def _filtered(self, exponent: Array) -> Array:
        # The limit avoids subnormal numbers, which are slow.
        return fft.ifft2(self._spectrum * np.exp(-2 * math.pi**2 * np.minimum(exponent, 1)))[self._inside]


def mean_wave(waves: list[Wave], weights: list[float]) -> Wave | None:
    """Return the mean of the waves round the direction that most plants follow, or None if no plant follows one."""
    # A wave without strength was not measured in its block, and counts only if no other was.
    votes = np.array([weight * (1 if wave.strength else 1e-6) for wave, weight in zip(waves, weights, strict=True)])
    if not votes.any():
        return None
    directions = np.array([wave.direction for wave in waves])
    by_degree = np.bincount(np.rint(directions).astype(int) % 180, votes, 180)
    commonest = ndimage.convolve1d(by_degree, [1, 2, 3, 2, 1], mode="wrap").argmax()
    turns = (directions - commonest + 90) % 180 - 90
    votes[np.abs(turns) > 3] = 0
    direction = math.radians(commonest + np.average(turns, weights=votes))
    spacing = float(np.average([wave.spacing for wave in waves], weights=votes))
    strength = float(np.average([wave.strength for wave in waves], weights=votes))
    return Wave(math.sin(direction) / spacing, math.cos(direction) / spacing, strength)
