"""Cuts a segmentation dataset into the fixed patches of Ulku 2024, with one class against the rest."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rasterio
from PIL import Image

from agrizoo.bands import INDICES
from agrizoo.datasets.examples import Example
from agrizoo.datasets.labels import Labels
from agrizoo.imagery.masks import Mask
from agrizoo.imagery.preprocess import PreparedImage, prepare
from agrizoo.imagery.windows import FULL_WINDOW, full_window
from agrizoo.spec import NODATA
from agrizoo.writing import write_text


class Patch(NamedTuple):
    name: str
    """The name of its image file."""
    source: Example
    has_target: bool


class _Strip(NamedTuple):
    """One row of patches, with an image for each input."""

    top: int
    left: int
    images: list[PreparedImage]
    mask: Mask


@dataclass(frozen=True, kw_only=True)
class PatchCutter:
    """Writes a dataset for each input. All of them have the same patches and masks."""

    inputs: Mapping[Path, tuple[str, ...]]
    """The bands that go into each dataset's folder."""
    labels: Labels
    target: str
    size: int
    stride: int
    bands: Sequence[str] | None
    full_scale: float | None

    def make_folders(self) -> None:
        for folder in self.inputs:
            write_text(folder / "classes.txt", f"not {self.target}\n{self.target}\n")
            for part in ("images", "masks"):
                (folder / part).mkdir()

    def cut(self, example: Example, number: int) -> list[Patch]:
        """Write the patches of one image. Those without any label, and the remainder at the edges, are left out."""
        patches, target = [], self.labels.classes.index(self.target)
        for strip in self._strips(example):
            for left in self._starts(slice(0, strip.mask.shape[1])):
                window = slice(None), slice(left, left + self.size)
                mask = np.where(strip.mask[window] == NODATA, NODATA, strip.mask[window] == target).astype(np.uint8)
                if mask.min() == NODATA:
                    continue
                stem = f"{number:04}-{example.image.stem[:60]}-{strip.top}-{strip.left + left}"
                for folder, image in zip(self.inputs, strip.images, strict=True):
                    _write_image(image.crop(window), folder / "images" / f"{stem}.tif")
                    Image.fromarray(mask).save(folder / "masks" / f"{stem}.png")
                patches.append(Patch(f"{stem}.tif", example, bool((mask == 1).any())))
        return patches

    def _starts(self, span: slice) -> range:
        return range(span.start, span.stop - self.size + 1, self.stride)

    def _strips(self, example: Example) -> Iterator[_Strip]:
        """Yield each row of patches. A raster is read one row at a time, and a photo is read once."""
        if example.window:
            rows, columns = example.window
            for top in self._starts(rows):
                strip = replace(example, window=(slice(top, top + self.size), columns))
                yield _Strip(top, columns.start, *self._read(strip))
            return
        images, mask = self._read(example)
        for top in self._starts(full_window(images[0].shape)[0]):
            window = slice(top, top + self.size), slice(None)
            yield _Strip(top, 0, [image.crop(window) for image in images], mask[window])

    def _read(self, example: Example) -> tuple[list[PreparedImage], Mask]:
        """Return the image of each input, and a mask that is unlabelled wherever one of them has no data."""
        raw = example.read(self.bands)
        images = [prepare(raw, bands, self.full_scale) for bands in self.inputs.values()]
        return images, np.maximum.reduce([np.asarray(self.labels.read(example, image)) for image in images])


def _write_image(image: PreparedImage, path: Path) -> None:
    """Write plain 8-bit pixels as they are, and any others as floats that need no scale."""
    pixels = image.as_batch(None)[0]
    if pixels.dtype != np.uint8:
        pixels = image.values(FULL_WINDOW, None).clip([-float(band in INDICES) for band in image.bands], 1)
        pixels = pixels.astype(np.float32)
    height, width, count = pixels.shape
    with warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning):
        options = {"dtype": pixels.dtype, "photometric": "minisblack", "compress": "deflate"}
        with rasterio.open(path, "w", "GTiff", width, height, count, **options) as file:
            file.write(np.moveaxis(pixels, 2, 0))
            file.descriptions = image.bands
