"""A georeferenced raster of any size, in one file or in a file for each band, read a window at a time."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import numpy as np

from agrizoo import bands as band_names
from agrizoo.errors import ImageError
from agrizoo.imagery.naming import named
from agrizoo.imagery.photos import decoding
from agrizoo.imagery.picture import Grid, Picture, Shape, Window

_ALWAYS = dict.fromkeys((".tif", ".tiff", ".gtif", ".gtiff", ".geotiff"), "GTiff") | {".jp2": "JP2OpenJPEG"}
_WITH_SIDECARS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG", ".bmp": "BMP"}
_BAND_FILE = re.compile(r"(?:(.*?)[_ .-]+)?(red[_ -]?edge|blue|green|red|nir|g?ndvi|ndre|lci|osavi)", re.IGNORECASE)


class Reader(Protocol):
    def __call__(self, window: Window, shape: Shape | None = None) -> Picture:
        """A window, with its bands named, perhaps resampled to `shape`."""


@dataclass(frozen=True)
class Mosaic:
    """It holds no open file, so it can go to another thread or machine."""

    files: tuple[Path, ...]
    driver: str
    grid: Grid
    striped: bool
    """Whether any window costs the decoding of its whole rows."""
    file_bands: tuple[str, ...] = ()
    """The band that each file's name gives."""

    @property
    def name(self) -> str:
        return "; ".join(map(str, self.files))

    @contextmanager
    def open(self, bands: Sequence[str] | None = None, nodata: float | None = None) -> Iterator[Reader]:
        """For one thread. `bands` and `nodata` overrule the file's own."""
        from agrizoo.imagery import rasters

        def part_reader(path: Path) -> Callable[[Window, Shape | None], Picture]:
            with decoding(str(path)):
                source = stack.enter_context(rasters.opened(path, self.driver))
                sample = rasters.read_sample(path, self.driver)

            def read(window: Window, shape: Shape | None) -> Picture:
                with decoding(str(path)), rasters.as_os_errors():
                    return replace(rasters.read_part(path, source, window, shape), overview=sample)

            return read

        def read(window: Window, shape: Shape | None = None) -> Picture:
            pictures = [part(window, shape) for part in parts]
            by_name = self.file_bands and (len(parts) > 1 or bands is None)
            return named(self._stacked(pictures), None, nodata) if by_name else named(pictures[0], bands, nodata)

        with ExitStack() as stack:
            parts = [part_reader(path) for path in self.files]
            yield read

    def _stacked(self, parts: list[Picture]) -> Picture:
        """A pixel has data only where each file has. A file's second band is its alpha."""
        valid = np.ones(parts[0].pixels.shape[:2], bool)
        for part in parts:
            valid &= (part.pixels[..., 1:] > 0).all(2) & (True if part.valid is None else part.valid)
            valid &= True if part.nodata is None else part.pixels[..., 0] != part.nodata
        pixels = np.dstack([part.pixels[..., 0] for part in parts])
        overview = parts[0].overview and self._stacked([part.overview for part in parts if part.overview])
        return replace(
            parts[0], name=self.name, pixels=pixels, bands=self.file_bands, valid=valid, nodata=None, overview=overview
        )


def find_mosaic(path: Path) -> Mosaic | None:
    """None for a photo, and for a file that cannot be opened, whose reading then names the cause."""
    suffix = path.suffix.lower()
    if not (driver := _ALWAYS.get(suffix) or (_WITH_SIDECARS.get(suffix) if _has_sidecar(path) else None)):
        return None
    from agrizoo.imagery import rasters  # GDAL takes longer to load than a photo to predict

    try:
        with rasters.opened(path, driver) as source:
            grid, count, striped = rasters.grid_of(source), source.count, source.block_shapes[0][1] == source.width
    except OSError:
        return None
    match = _BAND_FILE.fullmatch(path.stem) if count <= 2 else None
    return grid and Mosaic((path,), driver, grid, striped, (band_names.canonical(match[2]),) if match else ())


def _has_sidecar(path: Path) -> bool:
    return any(path.with_suffix(ending).exists() for ending in (".prj", ".PRJ", f"{path.suffix}.aux.xml"))


def flight_of(path: Path) -> Path:
    """What the files of one flight's bands have in common: `a/result` for `a/result_NIR.tif`."""
    match = _BAND_FILE.fullmatch(path.stem)
    return path.with_name((match[1] or "bands") if match else path.stem)


def stack(parts: Sequence[Mosaic]) -> Mosaic:
    """One raster from a file for each band, as Pix4D and DJI Terra write them."""
    first, files = parts[0], tuple(part.files[0] for part in parts)
    whole = replace(first, files=files, file_bands=tuple(part.file_bands[0] for part in parts))
    for part in parts:
        shift = ~first.grid.transform @ part.grid.transform
        if (part.grid.shape, part.grid.crs) != (first.grid.shape, first.grid.crs) or not shift.almost_equals(
            shift.identity(), 0.01
        ):
            raise ImageError(f"{part.name}: it is not on the grid of {first.name}. Export all bands at one resolution.")
    if len(set(whole.file_bands)) < len(parts):
        raise ImageError(f"{whole.name}: two of these are the same band. Keep one.")
    return replace(whole, striped=any(part.striped for part in parts))
