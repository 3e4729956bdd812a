"""The shapes and the numbers of a trial's plots, in a flat plane that is measured in metres."""

from dataclasses import dataclass

import numpy as np
import shapely

from agrizoo.errors import UsageError
from agrizoo.imagery.image import Array

COMPASS = {"nw": (-1, 1), "ne": (1, 1), "se": (1, -1), "sw": (-1, -1)}
STARTS = ("1", "2", "3", "4", *COMPASS)
SIZE_TOLERANCE = 0.03
"""The sizes of the plots and alleys may differ from the distance between the corners by this fraction."""


@dataclass(frozen=True)
class Axis:
    """One direction of a trial: the plots that stand in a line, and the spaces between them."""

    count: int
    """The number of plots, border plots included."""
    size: float | None
    space: float | None
    size_option: str
    """The option that gives `size`, for messages."""

    @property
    def length(self) -> float:
        """The metres from the start of the first plot to the end of the last."""
        if self.size is None:
            raise UsageError(f"With three points, {self.size_option} is needed. Give it, or give four points.")
        return self.count * self.size + (self.count - 1) * (self.space or 0)

    def edges(self, length: float) -> tuple[Array, Array]:
        """Return where each plot starts and ends, as fractions of a side that is `length` metres long."""
        size, space = self.size, self.space or 0
        if size is None:
            size = (length - (self.count - 1) * space) / self.count
            if size <= 0:
                raise UsageError(f"Spaces of {space:.3g} m leave no room for plots on a side of {length:.3g} m.")
        elif self.space is None and self.count > 1 and self.length < length:
            space = (length - self.length) / (self.count - 1)
        elif abs(self.length - length) > SIZE_TOLERANCE * length:
            raise UsageError(
                f"With this {self.size_option}, {self.count} plots and their spaces take {self.length:.4g} m, "
                f"but that side of the trial is {length:.4g} m. Check the sizes, --units, and the order of the corners."
            )
        starts = np.arange(self.count) * (size + space)
        ends = np.append(starts[1:] - space, starts[-1] + size)  # Without a space, neighbours share exactly one edge.
        return starts / ends[-1], ends / ends[-1]


def rectangle(points: Array, down: Axis, across: Axis) -> Array:
    """Return four corners from three points: the first corner, a point along row 1, and one on the trial's side."""
    origin, (along, aside) = points[0], points[1:] - points[0]
    left = np.array([-along[1], along[0]])
    if abs(left @ aside) <= 0.01 * np.linalg.norm(along) * np.linalg.norm(aside):
        raise UsageError("The three points lie on one line. The third must be on the side where the trial is.")
    side = along * across.length / np.linalg.norm(along)
    depth = np.sign(left @ aside) * left * down.length / np.linalg.norm(along)
    return origin + np.array([0 * side, side, side + depth, depth])


def from_start(corners: Array, start: str) -> Array:
    """Reorder the corners so that `start` is the first. The rows stay parallel to the first side."""
    if start in COMPASS:
        unit_sides = [side / np.linalg.norm(side) for side in (corners[1] - corners[0], corners[3] - corners[0])]
        # The corners of a square with the trial's directions. A long trial's own corners would all point one way.
        toward = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) @ unit_sides @ COMPASS[start]
        second, best = np.argsort(toward)[-2:]
        if toward[best] - toward[second] < 0.5:
            raise UsageError(f"The trial is turned, so two corners could be '{start}'. Give --start as 1, 2, 3 or 4.")
        start = str(best + 1)
    return corners[{"1": [0, 1, 2, 3], "2": [1, 0, 3, 2], "3": [2, 3, 0, 1], "4": [3, 2, 1, 0]}[start]]


def plot_shapes(corners: Array, down: Axis, across: Axis) -> Array:
    """Return the polygons, as rows x columns. Row 1 runs from the first corner to the second."""
    sides = np.linalg.norm(corners - np.roll(corners, -1, 0), axis=1)
    (tops, bottoms), (lefts, rights) = down.edges(sides[1::2].mean()), across.edges(sides[::2].mean())

    def place(rows: Array, columns: Array) -> Array:
        v, u = np.meshgrid(rows, columns, indexing="ij")
        return np.stack([(1 - v) * (1 - u), (1 - v) * u, v * u, v * (1 - u)], -1) @ corners

    points = [place(tops, lefts), place(tops, rights), place(bottoms, rights), place(bottoms, lefts)]
    return shapely.polygons(np.stack(points, 2))


def numbering(
    shape: tuple[int, int], *, serpentine: bool, by_column: bool, block_size: int | None, restart: bool
) -> dict[str, Array]:
    """Return `plot`, `row`, `column` and any `block` of each plot, in the order of their numbers."""
    lines, length = shape[::-1] if by_column else shape
    order = np.arange(lines * length)
    if block_size is not None and (block_size < 1 or len(order) % block_size):
        raise UsageError(f"{len(order)} plots do not make whole blocks of {block_size}. Check --block-size.")
    if restart and not (serpentine and block_size and block_size % length == 0):
        raise UsageError(f"--restart needs --serpentine, and a --block-size that is whole lines of {length} plots.")
    line, place = np.divmod(order, length)
    if serpentine:
        turns = order % block_size // length if block_size and restart else line
        place = np.where(turns % 2, length - 1 - place, place)
    row, column = (place, line) if by_column else (line, place)
    table = {"plot": order + 1, "row": row + 1, "column": column + 1}
    if block_size:
        block, within = np.divmod(order, block_size)
        table |= {"plot": (block + 1) * max(100, 10 ** len(str(block_size))) + within + 1, "block": block + 1}
    return table
