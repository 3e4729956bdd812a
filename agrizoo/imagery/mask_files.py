"""Read a georeferenced mask of classes as a GIS shows it, whichever program wrote or edited it."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from rasterio.enums import ColorInterp, MaskFlags

from agrizoo.errors import ImageError, UsageError
from agrizoo.imagery.image import Array, Grid
from agrizoo.imagery.masks import Mask, count_values
from agrizoo.imagery.photos import decoding
from agrizoo.imagery.raster_files import find_raster
from agrizoo.imagery.rasters import NO_OVERVIEWS, as_os_errors, open_dataset, small_cache
from agrizoo.imagery.windows import Shape, Window, blocks, full_window
from agrizoo.spec import NODATA, class_order

BLOCK = 2048
SMALL_INDICES = slice(1, 32)
"""A mask with one of these values holds class indices, and not shades such as black and white."""


class MaskFile(NamedTuple):
    """An open raster of class indices."""

    path: Path
    dataset: Any
    grid: Grid
    classes: tuple[str, ...]
    """The class names. They are empty if another program wrote the file."""
    white_is_class: bool = False
    """Whether the file's 255 is a class, as in a black and white mask. It is then read as 1."""

    def read(self, window: Window, out_shape: Shape | None = None) -> Mask:
        """Return a window, with 255 where there is no data. With `out_shape`, take the nearest pixels."""
        values, valid = self._read_stored(window, out_shape)
        if self.white_is_class:
            values[values == NODATA] = 1
        if valid is not None:
            values[~valid] = NODATA
        return values

    def _read_stored(self, window: Window, out_shape: Shape | None = None) -> tuple[Mask, Array | None]:
        """Return the stored values, and where no mask band, alpha band or nodata value hides them."""
        dataset = self.dataset
        options = {"window": tuple((span.start, span.stop) for span in window), "out_shape": out_shape}
        with decoding(str(self.path)), as_os_errors():
            values = dataset.read(1, **options)
            shown = [dataset.read(2, **options) > 0] if dataset.count == 2 else []
            if dataset.mask_flag_enums[0] == [MaskFlags.per_dataset]:
                shown.append(dataset.read_masks(1, **options) > 0)
        if dataset.nodata is not None and not (dataset.nodata == NODATA and values.dtype == np.uint8):
            shown.append(values != dataset.nodata)
        if values.dtype.kind == "f":
            shown.append(~np.isnan(values))
        valid = np.logical_and.reduce(shown) if shown else None
        if valid is not None:
            values[~valid] = 0
        if values.dtype != np.uint8:
            indices = values.clip(0, NODATA).astype(np.uint8)
            if (wrong := values[indices != values]).size:
                raise ImageError(
                    f"{self.path}: it holds the value {wrong[0]:g}, but classes are whole numbers from 0 to 255. "
                    "Classify it in a GIS, or set its nodata value."
                )
            values = indices
        return values, valid


@contextmanager
def open_mask(path: Path) -> Iterator[MaskFile]:
    """Open a mask, or raise an ImageError if the file is not a georeferenced mask.

    Every command opens masks with this. A mask band, an alpha band and any nodata value count, also in a sidecar file.
    Overviews are never read, because a GIS does not update them after an edit. The value 255 is nodata, except in a
    mask from another program that neither says so nor has any of the `SMALL_INDICES`.
    """
    raster = find_raster(path) or find_raster(path, "GTiff")
    with small_cache(), ExitStack() as stack:
        with decoding(str(path)):
            dataset = stack.enter_context(open_dataset(path, raster.driver if raster else "GTiff", **NO_OVERVIEWS))
            classes = tuple(json.loads(dataset.tags().get("classes", "[]")))
        if not raster or dataset.colorinterp[1:] not in ((), (ColorInterp.alpha,)) or "complex" in dataset.dtypes[0]:
            raise ImageError(f"{path}: it is not a georeferenced mask of classes. Pass the .tif that `predict` wrote.")
        mask = MaskFile(path, dataset, raster.grid, classes)
        yield mask._replace(white_is_class=not classes and dataset.nodata != NODATA and not _holds_indices(mask))


def class_values(
    path: Path, known: tuple[str, ...], classes: str | Sequence[str], white_is_class: bool = False
) -> list[int]:
    """Return the values of classes that a user gave by name or by number. `known` are the names in the mask."""
    numbers, values = [str(value) for value in range(len(known) or NODATA)], []
    for name in [classes] if isinstance(classes, str) else classes:
        if found := class_order([name], known) or class_order([name], numbers):
            values += found
        elif name.strip() != str(NODATA):
            choices = f"It has {', '.join(known)}." if known else "It has no class names, so give the class's number."
            raise UsageError(f"{path} has no class '{name}'. {choices}")
        elif white_is_class:
            values.append(1)
        else:
            raise UsageError(f"{path}: in this mask, 255 means no data. If it is a class, give it another value.")
    return values


def _holds_indices(mask: MaskFile) -> bool:
    windows = blocks(full_window(mask.grid.shape), BLOCK)
    return any(count_values(mask.read(window))[SMALL_INDICES].any() for window in windows)
