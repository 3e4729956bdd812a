"""Find the direction and spacing of crop rows, as a peak in the Fourier transform of plant cover.

Lengths are in the units of `PlantMask.pixel`, and directions are on the image's own axes.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import fft

from agrizoo.fields.plant_mask import Cover, PlantMask
from agrizoo.imagery.image import Array

MIN_CELLS = 4
"""The narrowest spacing that is looked for, in pixels or in cells of a reduced mask."""
MIN_ROWS = 3.5
"""A window must be this many spacings wide."""
MAX_COVER = 0.9
"""Above this plant cover, too little soil shows to find rows."""
MIN_STRENGTH = 0.2
SAME_SPACING = 1.15
"""Two spacings belong to one crop if they differ by less than this factor."""
WINDOW, WINDOWS = 256, 12
"""The side of the windows that are sampled at each scale, in cells, and their number."""
PEAKS = 8


class Wave(NamedTuple):
    """Straight rows at an even spacing, as the cycles per unit of length down and across the image."""

    down: float
    across: float
    strength: float
    """How well the plants follow the rows: 0 if they are scattered, and 1 if they form solid stripes."""

    @property
    def spacing(self) -> float:
        return 1 / math.hypot(self.down, self.across)

    @property
    def direction(self) -> float:
        """The direction of the rows, in degrees clockwise from the top of the image, from 0 to 180."""
        return math.degrees(math.atan2(self.down, self.across)) % 180

    def degrees_from(self, other: Wave) -> float:
        return abs((self.direction - other.direction + 90) % 180 - 90)


def survey(mask: PlantMask, spacing: float | None = None) -> Wave | None:
    """Return the clearest rows in samples of a mask at every scale, or None if it has none."""
    found = _survey(mask, spacing, WINDOWS)
    if found is None and math.prod(mask.shape) > WINDOWS * WINDOW**2:  # The field may be a small part of the mask.
        found = _survey(mask, spacing, 10 * WINDOWS)
    return found


def _survey(mask: PlantMask, spacing: float | None, count: int) -> Wave | None:
    best, best_score, step = None, 0.0, 1
    while True:
        cell = mask.pixel[0] * step, mask.pixel[1] * step
        low, high = MIN_CELLS * max(cell), math.inf
        if spacing is not None:
            low, high = max(low, spacing / SAME_SPACING), spacing * SAME_SPACING
        windows = mask.sample_windows(WINDOW, step, count) if low < min(high, WINDOW * max(cell)) else []
        found = [
            wave
            for window in windows
            for wave in find_waves(mask.cover(window, step), cell, low, high, MIN_STRENGTH)[:1]
        ]
        for wave in found:
            alike = [each for each in found if 1 / SAME_SPACING < each.spacing / wave.spacing < SAME_SPACING]
            score = sum(each.strength for each in alike) / math.sqrt(len(alike) * len(windows))
            if score > best_score:
                best, best_score = max(alike, key=lambda each: each.strength), score
        if max(mask.cells(step)) <= WINDOW:
            return best
        step *= 2


def find_waves(cover: Cover, cell: tuple[float, float], low: float, high: float, min_strength: float) -> list[Wave]:
    """Return the rows in one window whose spacing is from `low` to `high`, the strongest first."""
    taper = np.outer(*map(_taper, cover.plant.shape))
    plant, valid = cover.plant * taper, cover.valid * taper
    total, area = float(plant.sum()), float(valid.sum())
    if not 0 < total < MAX_COVER * area:
        return []
    # Solid rows with this cover would give a peak of 1.
    spectrum = _Spectrum((plant - total / area * valid) / np.float32(total * np.sinc(total / area)), cell)
    widest = max(length * side for length, side in zip(taper.shape, cell, strict=True)) / MIN_ROWS
    waves: list[Wave] = []
    for wave in spectrum.peaks(low, min(high, widest), min_strength):
        is_side_lobe = any(wave.degrees_from(each) < 15 and wave.strength < 0.4 * each.strength for each in waves)
        if not is_side_lobe and spectrum.shows_rows(wave):
            waves.append(wave)
    return waves


def _taper(length: int) -> Array:
    """Return a Tukey window, which falls to zero over the outer quarters."""
    from_edge = 0.5 - np.abs((np.arange(length, dtype=np.float32) + 0.5) / length - 0.5)
    return np.sin(np.pi / 2 * np.minimum(1, 4 * from_edge)) ** 2


class _Spectrum:
    """The amplitudes of a window's Fourier transform, for the half of the plane in which `across` is not negative."""

    def __init__(self, signal: Array, cell: tuple[float, float]) -> None:
        # Padding to twice the size keeps a peak that falls between two bins from looking weak.
        height, width = (fft.next_fast_len(2 * length, real=True) for length in signal.shape)
        self._amplitudes = np.abs(fft.rfft2(signal, (height, width)))
        self._bin = 1 / (height * cell[0]), 1 / (width * cell[1])

    def at(self, down: Array, across: Array) -> Array:
        """Return the amplitudes at these frequencies."""
        sign, (height, width) = np.where(across < 0, -1, 1), self._amplitudes.shape
        rows = np.rint(sign * down / self._bin[0]).astype(int) % height
        return self._amplitudes[rows, np.rint(sign * across / self._bin[1]).astype(int).clip(max=width - 1)]

    def peaks(self, low: float, high: float, min_strength: float) -> list[Wave]:
        """Return the strongest peaks with a spacing from `low` to `high`. Each hides its close neighbours."""
        rows, columns = np.nonzero(self._amplitudes >= min_strength)
        height = len(self._amplitudes)
        down, across = ((rows + height // 2) % height - height // 2) * self._bin[0], columns * self._bin[1]
        frequency = np.hypot(down, across)
        strength = np.where((frequency >= 1 / high) & (frequency <= 1 / low), self._amplitudes[rows, columns], 0)
        for row_step, column_step in ((1, 0), (-1, 0), (0, 1), (0, -1)):
            strength[self.at(down + row_step * self._bin[0], across + column_step * self._bin[1]) > strength] = 0
        waves: list[Wave] = []
        while strength.any() and len(waves) < PEAKS:
            index = strength.argmax()
            wave = self._refined(down[index], across[index])
            waves.append(wave)
            along = np.abs(down * wave.across - across * wave.down) / frequency[index] ** 2
            strength[(along < 0.07) & (np.abs(frequency / frequency[index] - 1) < SAME_SPACING - 1)] = 0
            strength[index] = 0
        return waves

    def _refined(self, down: float, across: float) -> Wave:
        """Return the top of a parabola through a peak and its neighbours, along each axis."""
        steps = np.array([-1, 0, 1])
        shifts = []
        for rows, columns in ((steps, 0 * steps), (0 * steps, steps)):
            before, peak, after = self.at(down + rows * self._bin[0], across + columns * self._bin[1]).tolist()
            shifts.append(0.5 * (after - before) / max(2 * peak - before - after, 1e-9))
        return Wave(float(down + shifts[0] * self._bin[0]), float(across + shifts[1] * self._bin[1]), peak)

    def shows_rows(self, wave: Wave) -> bool:
        """Return whether a peak comes from several long rows, and not from noise, an edge or a harmonic."""
        frequency = complex(wave.down, wave.across)

        def around(factors: Array) -> Array:
            """Return the amplitudes, as fractions of the peak, at frequencies that are scaled and turned from it."""
            return self.at((frequency * factors).real, (frequency * factors).imag) / wave.strength

        ring = np.outer([0.9, 1, 1.1], np.exp(1j * np.linspace(0, np.pi, 48, endpoint=False)))
        beside = np.array([-0.45, -0.4, -0.35, -0.3, -0.25, 0.25, 0.3, 0.35, 0.4, 0.45])
        return bool(
            np.median(around(ring)) < 0.18  # Scattered plants are as strong in every direction.
            and around(1 + 1.5j * beside).mean() < 0.35  # Short rows give a peak that is wide along them.
            and around(1 + beside).mean() < 0.3  # An edge, or one or two rows, give one that is wide across them.
            and around(np.linspace(0.3, 0.75, 46)).max() < 0.8  # A harmonic has a stronger peak below it.
        )
