"""Open the mask of a raster or of a photo, and choose the classes in it that are plants."""

import json
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from agrizoo.errors import ImageError
from agrizoo.fields import unlike
from agrizoo.fields.areas import PixelAreas
from agrizoo.fields.plant_mask import PlantMask
from agrizoo.fields.row_waves import Wave
from agrizoo.imagery.colours import NODATA_COLOUR, Role, class_roles
from agrizoo.imagery.image import Grid
from agrizoo.imagery.mask_files import SMALL_INDICES, class_values, open_mask
from agrizoo.imagery.masks import Mask, count_values
from agrizoo.imagery.photos import decoding, open_photo
from agrizoo.imagery.raster_files import find_raster
from agrizoo.imagery.rasters import open_dataset
from agrizoo.imagery.sidecars import TIFF_MAGIC
from agrizoo.imagery.sources import read_file
from agrizoo.spec import NODATA

MAX_UNNAMED_CLASSES = 32
"""A picture with more values than this, and no class names, is a gray photo or a mask that was saved as a JPEG."""


class PlantFile(NamedTuple):
    """An open mask."""

    mask: PlantMask
    grid: Grid | None
    """None for the mask of a photo."""
    classes: tuple[str, ...]
    """The names of the classes that are taken as plants. They are empty if the file names no classes."""
    tags: Mapping[str, str]
    """The tags that a mask which is made from this one must keep."""

    @property
    def unit(self) -> str:
        return "m" if self.grid else "px"

    def angle_of(self, wave: Wave) -> float:
        """Return the direction of rows in degrees clockwise from grid north, or from the top of a photo."""
        if self.grid is None:
            return round(wave.direction, 2) % 180
        transform, direction = self.grid.transform, math.radians(wave.direction)
        right, down = complex(transform.d, transform.a), complex(transform.e, transform.b)  # north + i * east
        heading = math.sin(direction) * right / abs(right) - math.cos(direction) * down / abs(down)
        return round(math.degrees(math.atan2(heading.imag, heading.real)) % 180, 2) % 180


@contextmanager
def open_plants(path: Path, classes: str | Sequence[str] | None, roles: Collection[Role]) -> Iterator[PlantFile]:
    """Open a mask. Its plants are the given `classes` or, by default, those with one of the `roles`."""
    if find_raster(path) or find_raster(path, "GTiff"):
        with open_mask(path) as file:
            plants, names = _plants(path, file.classes, classes, roles, file.white_is_class)
            pixel = PixelAreas(file.grid, str(path)).pixel
            tags = {key: value for key, value in file.dataset.tags().items() if key == unlike.TAG}
            yield PlantFile(PlantMask(file.grid.shape, file.read, plants, pixel), file.grid, names, tags)
    else:
        values, known, white_is_class = _read_photo_mask(path)
        plants, names = _plants(path, known, classes, roles, white_is_class)
        yield PlantFile(PlantMask((values.shape[0], values.shape[1]), values.__getitem__, plants), None, names, {})


def _plants(
    path: Path,
    known: tuple[str, ...],
    classes: str | Sequence[str] | None,
    roles: Collection[Role],
    white_is_class: bool,
) -> tuple[list[int], tuple[str, ...]]:
    """Return the values and the names of the classes that are plants."""
    if classes:
        values = class_values(path, known, classes, white_is_class)
    elif not known:
        values = list(range(1, NODATA))
    elif not (values := [value for value, role in enumerate(class_roles(known)) if role in roles]):
        raise ImageError(
            f"{path}: none of its classes is named as a crop. Pass --class with one of {', '.join(known)}."
        )
    return values, tuple(known[value] for value in values) if known else ()


def _read_photo_mask(path: Path) -> tuple[Mask, tuple[str, ...], bool]:
    """Return the class indices of a mask that is not georeferenced, any class names, and whether white is a class."""
    raw, classes = read_file(path, indices=True), _class_names(path)
    pixels = raw.pixels[..., :-1] if raw.pixels.shape[2] in (2, 4) else raw.pixels
    values = pixels[..., 0].astype(np.uint8)
    counts = count_values(values)
    if (pixels != values[..., None]).any() or (not classes and np.count_nonzero(counts) > MAX_UNNAMED_CLASSES):
        raise ImageError(f"{path}: it is not a mask of classes. Pass the .png or .tif that `predict` wrote for it.")
    has_nodata_colour = raw.palette is not None and tuple(raw.palette[NODATA]) == NODATA_COLOUR
    white_is_class = not (classes or has_nodata_colour or raw.nodata == NODATA or counts[SMALL_INDICES].any())
    if white_is_class:
        values[values == NODATA] = 1
    if pixels is not raw.pixels:
        values[raw.pixels[..., -1] == 0] = NODATA
    if raw.valid is not None:
        values[~raw.valid] = NODATA
    return values, classes, white_is_class


def _class_names(path: Path) -> tuple[str, ...]:
    with decoding(str(path)):
        with path.open("rb") as file:
            is_tiff = file.read(8).startswith(TIFF_MAGIC)
        if is_tiff:
            with open_dataset(path) as dataset:
                tags = dataset.tags()
        else:
            with open_photo(path) as photo:
                tags = photo.info
    with suppress(ValueError, TypeError, RecursionError):
        return tuple(map(str, json.loads(tags.get("classes", "[]"))))[:NODATA]
    return ()
