"""Comparing an export with torch before it is kept."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agrizoo.engines.conversion import is_close
from agrizoo.errors import ConversionError, first_line
from agrizoo.imagery.sample import draw_field
from agrizoo.models.base import Network

Run = Callable[[Any], NDArray[Any]]
FREE_SHAPES = ((1, 96, 128), (2, 173, 75))
"""Neither is the traced one, and the second needs padding."""


def pictures(network: Network, side: int | None = None) -> list[NDArray[np.uint8]]:
    """Two batches of drawn fields, N x H x W x C: at two sizes, or both squares of `side`."""
    bands = np.arange(len(network.spec.bands)) % 3
    shrink = network.inner_scale
    shapes = [(count, side or height // shrink, side or width // shrink) for count, height, width in FREE_SHAPES]
    field = draw_field(*np.add(np.max(shapes, 0)[1:], 64))[0][..., bands]
    return [np.stack([field[-h:, 32 * index : 32 * index + w] for index in range(n)]) for n, h, w in shapes]


def require_same(title: str, exported: Run, original: Run, batches: list[Any]) -> None:
    for batch in batches:
        expected = original(batch)
        try:
            found = exported(batch)
        except Exception as error:  # The runtimes' errors have no class in common.
            raise ConversionError(f"{title} fails ({first_line(error)}), so it was not kept.") from error
        # Rounding may tip a pixel that lies between two classes.
        masks = found.dtype == np.uint8 and found.shape == expected.shape
        if not ((found == expected).mean() >= 0.998 if masks else is_close(found, expected)):
            raise ConversionError(
                f"{title} differs from torch on a batch of shape {batch.shape}, so it was not kept. "
                "A network must not branch on the size or the values of its input."
            )
