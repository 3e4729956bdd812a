"""Decoded images on disk, so that a crop reads only its own pixels, and a set may be larger than memory."""

import tempfile
import weakref
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from agrizoo.errors import OutputError
from agrizoo.imagery.picture import Array


class Slot(NamedTuple):
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


class Shelf:
    """One nameless file on the disk of `beside`, which not even a kill leaves behind. Put all before the first get."""

    def __init__(self, beside: Path) -> None:
        self._folder = next(folder for folder in (beside, *beside.absolute().parents) if folder.is_dir())
        try:
            self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
        except OSError as error:
            raise self._complaint(error) from error
        weakref.finalize(self, self._file.close)

    def put(self, array: Array) -> Slot:
        slot = Slot(self._file.tell(), array.shape, array.dtype)
        try:
            self._file.write(np.ascontiguousarray(array).data)
            self._file.write(bytes(-array.nbytes % 8))
            self._file.flush()
        except OSError as error:
            raise self._complaint(error) from error
        return slot

    def get(self, slot: Slot) -> Array:
        return np.ndarray(slot.shape, slot.dtype, self._mapped, slot.offset)

    @cached_property
    def _mapped(self) -> Array:
        return np.memmap(self._file, mode="r")

    def _complaint(self, error: OSError) -> OutputError:
        return OutputError(
            f"{self._folder}: cannot keep the decoded images there ({error.strerror}). Choose another --out."
        )
