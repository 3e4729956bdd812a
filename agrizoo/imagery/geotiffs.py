"""Writing TIFFs of any size, a band of rows at a time, and opening the masks among them."""

import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import rasterio
from rasterio.enums import Resampling

from agrizoo.bands import RGB
from agrizoo.errors import ImageError
from agrizoo.imagery.image import Array, Grid
from agrizoo.imagery.masks import PALETTE, Mask
from agrizoo.imagery.photos import decoding
from agrizoo.imagery.rasters import as_os_errors, grid_of, opened
from agrizoo.imagery.render import SIGNATURE
from agrizoo.imagery.windows import Window
from agrizoo.spec import NODATA, ModelSpec
from agrizoo.writing import replacing

BLOCK = 256
CACHE = 32 * 2**20
"""GDAL's own choice is a twentieth of the memory, which it fills."""


@contextmanager
def small_cache() -> Iterator[None]:
    with rasterio.Env(GDAL_CACHEMAX=CACHE, GDAL_TIFF_INTERNAL_MASK=True):
        yield


def write_mask_rows(path: Path, rows: Iterable[Mask], grid: Grid, spec: ModelSpec) -> None:
    """With a colour table, the classes' names and the model's spec."""
    with _writing(path, grid, Resampling.nearest, count=1, dtype="uint8", nodata=NODATA) as target:
        target.write_colormap(1, {value: tuple(PALETTE[3 * value : 3 * value + 3]) for value in range(256)})
        target.update_tags(classes=json.dumps(spec.classes), model=spec.to_json())
        target.update_tags(1, **{f"CLASS_{index}": name for index, name in enumerate(spec.classes)})
        target.descriptions = ("class",)
        for window, mask in _in_whole_blocks(rows):
            target.write(mask, 1, window=window)


def write_image_rows(path: Path, rows: Iterable[Array], grid: Grid, bands: tuple[str, ...]) -> None:
    """Each of `rows` has the bands, and then one more that is 0 where there is no data."""
    rows = iter(rows)
    first = next(rows)
    layout = {"count": len(bands), "dtype": first.dtype.name, "photometric": "RGB" if bands == RGB else "MINISBLACK"}
    with _writing(path, grid, Resampling.average, predictor=3 if first.dtype.kind == "f" else 2, **layout) as target:
        target.descriptions = bands
        for window, pixels in _in_whole_blocks(chain([first], rows)):
            target.write(np.moveaxis(pixels[..., :-1], 2, 0), window=window)
            target.write_mask(pixels[..., -1] > 0, window=window)


@contextmanager
def _writing(path: Path, grid: Grid, shrinking: Resampling, **layout: Any) -> Iterator[Any]:
    height, width = grid.shape
    layout |= {"height": height, "width": width, "crs": grid.crs, "transform": grid.transform, "bigtiff": "IF_SAFER"}
    layout |= {"tiled": True, "blockxsize": BLOCK, "blockysize": BLOCK, "compress": "DEFLATE", "zlevel": 1}
    factors = [2**level for level in range(1, 24) if max(grid.shape) > BLOCK * 2 ** (level - 1)] if grid.crs else []
    with replacing(path) as partial, small_cache():
        with opened(partial, "GTiff", "w", **layout) as target:
            target.update_tags(comment=SIGNATURE)
            yield target
            if factors:
                target.build_overviews(factors, shrinking)
        _require_whole(partial, len(factors))
    path.with_name(f"{path.name}.aux.xml").unlink(missing_ok=True)  # A GIS's statistics of the file that this replaces.


def _require_whole(path: Path, levels: int) -> None:
    """GDAL only logs a failure to write the last blocks, as on a full disk."""
    size = path.stat().st_size
    for options in [{}, *({"overview_level": level} for level in range(levels))]:
        with _reopened(path, options) as written:
            for (row, column), _ in written.block_windows(1):
                start, length = (
                    written.get_tag_item(f"BLOCK_{key}_{column}_{row}", "TIFF", 1) for key in ("OFFSET", "SIZE")
                )
                if not (start and length and int(start) + int(length) <= size):
                    raise OSError("a block is missing")


@contextmanager
def _reopened(path: Path, options: dict[str, int]) -> Iterator[Any]:
    try:
        with opened(path, "GTiff", "r", **options) as written:
            yield written
    except OSError as error:
        raise OSError("the disk may be full") from error


def _in_whole_blocks(rows: Iterable[Array]) -> Iterator[tuple[Any, Array]]:
    """A compressed block that is written in parts takes its room in the file again for each."""
    top = 0
    waiting: list[Array] = []
    for band in rows:
        while len(band):
            room = BLOCK - sum(map(len, waiting))
            waiting.append(band[:room].copy())  # so that a remainder does not keep its whole band in memory
            if len(band) >= room:
                yield ((top, top + BLOCK), (0, band.shape[1])), np.concatenate(waiting)
                top, waiting = top + BLOCK, []
            band = band[room:]
    if waiting:
        yield ((top, top + sum(map(len, waiting))), (0, waiting[0].shape[1])), np.concatenate(waiting)


class MaskFile(NamedTuple):
    path: Path
    source: Any
    grid: Grid
    classes: tuple[str, ...]
    """Empty, if another program wrote it."""

    def read(self, window: Window, **options: Any) -> Mask:
        with decoding(str(self.path)), as_os_errors():
            mask = self.source.read(
                1, window=tuple((span.start, span.stop) for span in window), masked=not self.classes, **options
            )
        return mask if self.classes else mask.filled(NODATA)


@contextmanager
def open_mask(path: Path) -> Iterator[MaskFile]:
    with small_cache(), ExitStack() as stack:
        with decoding(str(path)):
            source = stack.enter_context(opened(path))
            classes = tuple(json.loads(source.tags().get("classes", "[]")))
        if not (grid := grid_of(source)) or source.count != 1 or source.dtypes[0] != "uint8":
            raise ImageError(f"{path}: it is not a georeferenced mask of classes. Pass the .tif that `predict` wrote.")
        yield MaskFile(path, source, grid, classes)
