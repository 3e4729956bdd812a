"""Keep decoded pixels in a temporary file, because they may not fit in memory."""

import tempfile
import weakref
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from agrizoo.errors import OutputError
from agrizoo.imagery.image import Array
from agrizoo.imagery.windows import Window


class Slot(NamedTuple):
    """Where an array is in an `ArrayCache`."""

    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


class ArrayCache:
    """Stores arrays in one temporary file, on the same disk as `near`. Call every `put` before the first `get`.

    The file has no name, so it disappears even if the process is killed.
    """

    def __init__(self, near: Path) -> None:
        self._folder = next(folder for folder in (near, *near.absolute().parents) if folder.is_dir())
        try:
            self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
        except OSError as error:
            raise self._write_error(error) from error
        weakref.finalize(self, self._file.close)

    def put(self, array: Array) -> Slot:
        slot = Slot(self._file.tell(), array.shape, array.dtype)
        try:
            self._file.write(np.ascontiguousarray(array).data)
            self._file.write(bytes(-array.nbytes % 8))
            self._file.flush()
        except OSError as error:
            raise self._write_error(error) from error
        return slot

    def get(self, slot: Slot) -> Array:
        return np.ndarray(slot.shape, slot.dtype, self._mapped, slot.offset)

    def copy(self, slot: Slot, window: Window) -> Array:
        """Return a window of an array. Unlike `get`, this may come before a `put`, and leaves nothing in memory."""
        return np.array(np.memmap(self._file, slot.dtype, "r", slot.offset, slot.shape)[window])

    @cached_property
    def _mapped(self) -> Array:
        return np.memmap(self._file, mode="r")

    def _write_error(self, error: OSError) -> OutputError:
        return OutputError(
            f"{self._folder}: cannot keep the decoded images there ({error.strerror}). Choose another --out."
        )
