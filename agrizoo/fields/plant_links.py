"""Link each plant to the next in its row. Lengths are in the units of `PlantMask.pixel`."""

import numpy as np
from scipy.spatial import KDTree

from agrizoo.fields.row_waves import Wave
from agrizoo.fields.stand import CHUNK, NO_PLANT
from agrizoo.imagery.image import Array
from agrizoo.imagery.windows import spans

MAX_GAP = 20
"""After this many row spacings without a plant, a row has ended."""


class Linker:
    """Finds the next plant in each plant's row.

    Args:
        positions: N x 2, down and across the image.
        directions: the direction of each plant's row in degrees, or NaN.
        rows: the main rows.
        max_aside: how far the next plant may be to one side, in row spacings.
    """

    def __init__(self, positions: Array, directions: Array, rows: Wave, max_aside: float) -> None:
        self._max_aside = max_aside * rows.spacing
        self._positions, self._spacing, self._tree = positions, rows.spacing, KDTree(positions)
        # Blocks must agree on which way is forward, both in the main rows and in headlands at right angles to them.
        self._radians = np.radians((directions - rows.direction + 45) % 180 + rows.direction - 45)

    def link(self) -> tuple[Array, Array]:
        """Return the index of the next plant and the distance to it, or `NO_PLANT` and NaN."""
        count, spacing = len(self._positions), self._spacing
        following, distances = np.full(count, NO_PLANT), np.full(count, np.nan)
        in_rows = np.flatnonzero(~np.isnan(self._radians))
        for chunk in spans(slice(0, len(in_rows)), CHUNK):
            todo = in_rows[chunk]
            for ahead in np.arange(0, MAX_GAP, 0.5) * spacing:  # Walk along the row until a plant is near.
                forward, sideways = self._axes(todo)
                near = self._tree.query(self._positions[todo] + ahead * forward, 6, distance_upper_bound=spacing / 2)[1]
                near = np.where(near < count, near, todo[:, None])
                steps = self._positions[near] - self._positions[todo, None]
                along, aside = ((steps * axis[:, None]).sum(2) for axis in (forward, sideways))
                is_behind = (along < 0) | ((along == 0) & (near <= todo[:, None]))
                along[is_behind | (np.abs(aside) > self._max_aside)] = np.inf
                found = np.flatnonzero(along.min(1) <= ahead + 0.3 * spacing)  # A nearer one cannot be out of reach.
                best = along[found].argmin(1)
                following[todo[found]], distances[todo[found]] = near[found, best], along[found, best]
                if not len(todo := np.delete(todo, found)):
                    break
        return following, distances

    def cross_an_alley(self, plants: Array, following: Array, plant_spacing: float) -> Array:
        """Return whether the ground between two plants is also bare in the two rows on each side."""
        middles = (self._positions[plants] + self._positions[following]) / 2
        lengths = np.linalg.norm(self._positions[plants] - self._positions[following], axis=1)
        beside = np.array([-2, -1, 1, 2])[:, None, None] * self._spacing * self._axes(plants)[1]
        nearest = self._tree.query(middles + beside)[0].min(0, initial=np.inf)
        return nearest > np.maximum(0.7 * plant_spacing, lengths / 4)

    def _axes(self, plants: Array) -> tuple[Array, Array]:
        sine, cosine = np.sin(self._radians[plants]), np.cos(self._radians[plants])
        return np.column_stack([-cosine, sine]), np.column_stack([sine, cosine])
