"""Write TIFF files of any size, strip by strip."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.enums import Resampling

from agrizoo.bands import RGB
from agrizoo.imagery.colours import Colour
from agrizoo.imagery.image import Array, Grid
from agrizoo.imagery.masks import Mask
from agrizoo.imagery.rasters import open_dataset, small_cache
from agrizoo.imagery.render import SIGNATURE
from agrizoo.imagery.windows import Window
from agrizoo.spec import NODATA, ModelSpec
from agrizoo.writing import remove_gis_caches, replacing

BLOCK = 256


def write_mask_rows(
    path: Path,
    rows: Iterable[Mask],
    grid: Grid,
    classes: ModelSpec | tuple[str, ...],
    colours: Mapping[int, Colour],
    last_tags: Callable[[], Mapping[str, str]] = dict,
) -> None:
    """Write a mask from its strips, with a colour table, and the class names or the spec of the model that has them.

    `last_tags` is called after the last strip, and returns further tags.
    """
    tags = {}
    if isinstance(spec := classes, ModelSpec):
        if spec.domain:  # The statistics are long, and GIS programs show every tag.
            spec = replace(spec, domain=replace(spec.domain, statistics=""))
        tags["model"] = spec.to_json()
    names = classes.classes if isinstance(classes, ModelSpec) else classes
    with _writing(path, grid, Resampling.nearest, last_tags, count=1, dtype="uint8", nodata=NODATA) as target:
        target.write_colormap(1, {value: colours.get(value, (0, 0, 0)) for value in range(256)})
        target.update_tags(classes=json.dumps(names), **tags)
        target.update_tags(1, **{f"CLASS_{index}": name for index, name in enumerate(names)})
        target.descriptions = ("class",)
        for window, mask in _block_rows(rows):
            target.write(mask, 1, window=window)


def write_image_rows(path: Path, rows: Iterable[Array], grid: Grid, bands: tuple[str, ...]) -> None:
    """Write an image from its strips. Each strip has one extra, last band that is 0 where there is no data."""
    rows = iter(rows)
    first = next(rows)
    layout = {"count": len(bands), "dtype": first.dtype.name, "photometric": "RGB" if bands == RGB else "MINISBLACK"}
    with _writing(
        path, grid, Resampling.average, dict, predictor=3 if first.dtype.kind == "f" else 2, **layout
    ) as target:
        target.descriptions = bands
        for window, pixels in _block_rows(chain([first], rows)):
            target.write(np.moveaxis(pixels[..., :-1], 2, 0), window=window)
            target.write_mask(pixels[..., -1] > 0, window=window)


def write_probabilities(
    path: Path, parts: Iterable[tuple[Window, Array]], grid: Grid, classes: tuple[str, ...]
) -> None:
    """Write H x W x K probabilities from windows that cover the grid, with a named band for each class."""
    layout = {"count": len(classes), "dtype": "float32", "nodata": np.nan, "photometric": "MINISBLACK", "predictor": 3}
    with _writing(path, grid, Resampling.average, dict, **layout) as target:
        target.descriptions = classes
        for window, values in parts:
            target.write(np.moveaxis(values, 2, 0), window=tuple((span.start, span.stop) for span in window))


@contextmanager
def _writing(
    path: Path,
    grid: Grid,
    overview_resampling: Resampling,
    last_tags: Callable[[], Mapping[str, str]],
    **layout: Any,
) -> Iterator[Any]:
    height, width = grid.shape
    layout |= {"height": height, "width": width, "crs": grid.crs, "transform": grid.transform, "bigtiff": "IF_SAFER"}
    layout |= {"tiled": True, "blockxsize": BLOCK, "blockysize": BLOCK, "compress": "DEFLATE", "zlevel": 1}
    factors = [2**level for level in range(1, 24) if max(grid.shape) > BLOCK * 2 ** (level - 1)] if grid.crs else []
    with replacing(path) as partial, small_cache():
        with open_dataset(partial, "GTiff", "w", **layout) as target:
            target.update_tags(comment=SIGNATURE)
            yield target
            if factors:
                target.build_overviews(factors, overview_resampling)
        _require_complete(partial, len(factors))
        if tags := last_tags():
            _add_tags(partial, tags)
            _require_complete(partial, len(factors))
    remove_gis_caches(path)


def _add_tags(path: Path, tags: Mapping[str, str]) -> None:
    """Add tags to a finished file. On a full disk, GDAL crashes if they are added while the blocks are written."""
    with open_dataset(path, "GTiff", "r+") as target:
        target.update_tags(**tags)
    with _reopened(path, {}) as written:
        if not tags.items() <= written.tags().items():
            raise OSError("the disk may be full")


def _require_complete(path: Path, levels: int) -> None:
    """Raise an OSError if a block is missing. GDAL only logs a failure to write the last blocks, as on a full disk."""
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
        with open_dataset(path, "GTiff", "r", **options) as written:
            yield written
    except OSError as error:
        raise OSError("the disk may be full") from error


def _block_rows(rows: Iterable[Array]) -> Iterator[tuple[Any, Array]]:
    """Regroup strips into full rows of blocks. A compressed block that is written in parts is stored once per part."""
    top = 0
    waiting: list[Array] = []
    for strip in rows:
        while len(strip):
            room = BLOCK - sum(map(len, waiting))
            if len(strip) < room:
                waiting.append(strip.copy())  # A view would keep the full strip in memory.
            else:
                full_row = np.concatenate([*waiting, strip[:room]]) if waiting else strip[:room]
                yield ((top, top + BLOCK), (0, strip.shape[1])), full_row
                top, waiting = top + BLOCK, []
            strip = strip[room:]
    if waiting:
        yield ((top, top + sum(map(len, waiting))), (0, waiting[0].shape[1])), np.concatenate(waiting)
