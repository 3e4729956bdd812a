"""An image in memory, as every reader returns it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agrizoo.errors import ImageError

Array = NDArray[Any]
Window = tuple[slice, slice]
WHOLE = (slice(None), slice(None))
MAX_PIXELS = 400_000_000
MAX_BYTES = 4_000_000_000


@dataclass(frozen=True)
class Picture:
    name: str
    """What to call it in a message."""
    pixels: Array
    """H x W x C, upright, with the values as they were stored."""
    bands: tuple[str, ...]
    valid: NDArray[np.bool_] | None = None
    """H x W, False where the file masks a pixel out. None where it masks none."""
    nodata: float | None = None
    georeferenced: bool = False
    palette: Array | None = None
    """256 x 3, for a label mask whose values are places in a palette."""
    overview: "Picture | None" = None
    """For a window, pixels from all over its raster, so that every window's alpha and scale are judged alike."""


def require_size(name: str, height: int, width: int, bytes_per_pixel: int = 1) -> None:
    """Refuse, before it is decoded, an image that is too large to hold."""
    if height * width > MAX_PIXELS or height * width * bytes_per_pixel > MAX_BYTES:
        raise ImageError(
            f"{name}: {width} x {height} is past the limit of {MAX_PIXELS // 10**6} megapixels "
            f"and {MAX_BYTES // 10**9} GB decoded. Cut it into parts."
        )
