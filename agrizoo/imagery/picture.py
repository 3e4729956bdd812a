"""An image in memory, as every reader returns it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from agrizoo.errors import ImageError
from agrizoo.spec import MAX_BANDS

Array = NDArray[Any]
Shape = tuple[int, int]
Window = tuple[slice, slice]
WHOLE = (slice(None), slice(None))
MAX_PIXELS = 400_000_000
MAX_BYTES = 4_000_000_000


class Grid(NamedTuple):
    """Where a raster's pixels lie on the ground."""

    shape: Shape
    crs: Any
    transform: Any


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
    grid: Grid | None = None
    """Of its whole raster, if that is georeferenced."""
    palette: Array | None = None
    """256 x 3, for a label mask whose values are places in a palette."""
    overview: "Picture | None" = None
    """For a window, pixels from all over its raster, so that every window's alpha and scale are judged alike."""
    full_scale: float | None = None
    """The value of full brightness, where the file states it."""
    guesses: tuple[str, ...] = ()
    """What was assumed in reading it."""

    def part(self, window: Window) -> Self:
        return replace(self, pixels=self.pixels[window], valid=None if self.valid is None else self.valid[window])


def whole(shape: Shape) -> Window:
    return slice(0, shape[0]), slice(0, shape[1])


def spans(span: slice, longest: int) -> list[slice]:
    return [slice(start, min(span.stop, start + longest)) for start in range(span.start, span.stop, longest)]


def blocks(window: Window, side: int) -> Iterator[Window]:
    return product(spans(window[0], side), spans(window[1], side))


def require_size(name: str, height: int, width: int, bytes_per_pixel: int = 1, bands: int = 1) -> None:
    """Refuse, before it is decoded, an image that is too large to hold."""
    if bands > MAX_BANDS:
        raise ImageError(f"{name}: it has more than the limit of {MAX_BANDS} bands. Export those that the model needs.")
    if height * width > MAX_PIXELS or height * width * bytes_per_pixel > MAX_BYTES:
        raise ImageError(
            f"{name}: {width} x {height} is past the limit of {MAX_PIXELS // 10**6} megapixels "
            f"and {MAX_BYTES // 10**9} GB decoded. Cut it into parts."
        )
