"""Read many windows of a striped raster in any order, and decode each strip only once.

Otherwise each window decodes rows of the full width. In a file of one strip, such as a PNG or some compressed TIFFs, it
also decodes all the rows above it.
"""

import math
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Hashable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from agrizoo.errors import OutputError
from agrizoo.imagery import rasters
from agrizoo.imagery.array_cache import ArrayCache, Slot
from agrizoo.imagery.image import RawImage, join_strips
from agrizoo.imagery.photos import decoding
from agrizoo.imagery.vrt import read_vrt
from agrizoo.imagery.windows import Window, intersection, overlaps, relative_window, spans, window_shape

MIN_ROWS = 256
"""Lower strips are decoded in groups."""
PART_PIXELS = 2**25
"""The most pixels to hold in memory. GDAL decodes a strip again for each part, if its bands are stored one by one."""
_IN_USE: WeakValueDictionary[str, StripCache] = WeakValueDictionary()


class _Part(NamedTuple):
    window: Window
    description: RawImage
    """The image without its pixels."""
    arrays: ArrayCache
    pixels: Slot
    valid: Slot | None

    def read(self, window: Window) -> RawImage:
        here = relative_window(intersection(window, self.window), self.window)
        valid = self.valid and self.arrays.copy(self.valid, here)
        return replace(self.description, pixels=self.arrays.copy(self.pixels, here), valid=valid)


class StripCache:
    """Decoded strips in a temporary file. Get it from `shared_cache`."""

    def __init__(self) -> None:
        self._groups: dict[Hashable, list[_Part]] = {}
        self._arrays: dict[int, ArrayCache] = {}
        """A file for each process, because the workers of a `DataLoader` may be forked."""
        self._size, self._is_full, self._lock = 0, False, threading.Lock()

    def __reduce__(self) -> tuple[Callable[[], StripCache], tuple[()]]:
        return shared_cache, ()

    def read(
        self, path: Path, driver: str, window: Window, indices: bool = False, meanings: tuple[str, ...] = ()
    ) -> RawImage:
        """Return what `rasters.read_window` does. If the disk has too little room, the window is read directly."""
        with self._lock, decoding(str(path)), rasters.small_cache(), rasters.open_dataset(path, driver) as dataset:

            def decode(part: Window) -> RawImage:
                return rasters.read_window(path, dataset, part, indices=indices, meanings=meanings)

            modified = rasters.modification_times(path, driver)
            strip = _strip_height(path, dataset)
            step, parts = strip * math.ceil(MIN_ROWS / strip), []
            for top in range(window[0].start // step * step, window[0].stop, step):
                key = (path.absolute(), modified, indices, meanings, top)
                group = slice(top, min(top + step, dataset.height)), slice(0, dataset.width)
                if key not in self._groups:
                    if not (stored := self._store(group, rasters.bytes_per_pixel(dataset), decode)):
                        return decode(window)
                    self._groups[key] = stored
                parts += self._groups[key]
            return join_strips([part.read(window) for part in parts if overlaps(part.window, window)])

    def _store(self, group: Window, bytes_per_pixel: int, decode: Callable[[Window], RawImage]) -> list[_Part] | None:
        """Decode some rows into the cache, unless it would then take over half of the disk's free space."""
        folder, (height, width) = Path(tempfile.gettempdir()), window_shape(group)
        size = height * width * bytes_per_pixel
        if self._is_full or self._size + size > shutil.disk_usage(folder).free - size:
            return None
        self._size += size
        try:
            if os.getpid() not in self._arrays:
                self._arrays[os.getpid()] = ArrayCache(folder)
            windows = [(rows, group[1]) for rows in spans(group[0], max(1, PART_PIXELS // width))]
            return [_stored(window, decode(window), self._arrays[os.getpid()]) for window in windows]
        except OutputError:
            self._is_full = True
            return None


def shared_cache() -> StripCache:
    """Return the cache that all rasters share. Its file is deleted once nothing refers to it."""
    return _IN_USE.setdefault("shared", StripCache())


def _stored(window: Window, image: RawImage, arrays: ArrayCache) -> _Part:
    valid = None if image.valid is None else arrays.put(image.valid)
    return _Part(window, replace(image, pixels=np.empty(0), valid=None), arrays, arrays.put(image.pixels), valid)


def _strip_height(path: Path, dataset: Any) -> int:
    """Return the number of rows that are compressed together. A VRT's first source stands for all."""
    if dataset.driver == "VRT":
        for source, driver in read_vrt(path).sources.items():
            with rasters.open_dataset(source, driver) as first:
                return _strip_height(source, first)
    # GDAL presents one large strip as many, but only the first of them has a place in the file.
    has_strips = dataset.driver == "GTiff" and dataset.get_tag_item("BLOCK_OFFSET_0_1", "TIFF", 1)
    return int(dataset.block_shapes[0][0] if has_strips else dataset.height)
