"""Keep count of the tiles of a raster that the input check leaves out, and refuse a raster that is mostly such."""

import math
from typing import Any

import numpy as np

from agrizoo.imagery.image import Array
from agrizoo.imagery.windows import window_shape
from agrizoo.inference.tiled import Prediction, TiledPredictor
from agrizoo.log import log
from agrizoo.spec import NODATA

MAX_UNLIKE_FRACTION = 0.5


class UnlikeGround:
    """Collects the unlike tiles from the rows of one image."""

    def __init__(self, tiled: TiledPredictor) -> None:
        self._tiled, self._image = tiled, tiled.image
        self.pixels = 0
        """The number of their pixels that have data, at the model's ground resolution."""
        self._outlines: list[Any] = []

    def add(self, row: Prediction) -> Prediction:
        """Record the unlike tiles of a row, and return the row."""
        for window, valid in row.unlike:
            from agrizoo.fields.unlike import tile_outline  # It loads GDAL, and only a raster has such tiles.

            self.pixels += math.prod(window_shape(window)) if valid is None else int(np.count_nonzero(valid))
            self._outlines.append(tile_outline(window, valid))
        return row

    def require_minority(self, counts: Array) -> float:
        """Return the fraction of the raster's data that is unlike, or raise an error if that is most of it.

        `counts` is the number of pixels with each value in the finished mask.
        """
        source, check = self._image.source, self._tiled.check
        if not (check and self.pixels):
            return 0.0
        unlike = self.pixels * math.prod(source.shape) / math.prod(self._image.shape)
        fraction = unlike / (unlike + float(counts[:NODATA].sum()))
        if fraction > MAX_UNLIKE_FRACTION:
            raise check.refusal(
                f"{source.name}: {100 * fraction:.0f} % of it" if fraction < 1 else f"{source.name}: it"
            )
        log.warning(
            "%s: %.3g %% of it is unlike the training data, and is left as nodata.", source.name, 100 * fraction
        )
        return fraction

    def tags(self) -> dict[str, str]:
        """Return the tags that record this ground in the mask's file."""
        from agrizoo.fields.unlike import as_tags

        assert self._image.source.grid
        return as_tags(self._outlines, self._image.shape, self._image.source.grid)
