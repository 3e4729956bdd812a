"""Reading mask files, and finding the class that each value or colour stands for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from agrizoo.bands import ALPHA
from agrizoo.datasets.examples import Example, LabelledSet, for_each
from agrizoo.errors import DatasetError, ImageError
from agrizoo.imagery.image import Array
from agrizoo.imagery.masks import Mask, count_values
from agrizoo.imagery.sources import find_raster, read_file
from agrizoo.imagery.windows import Window
from agrizoo.spec import NODATA, numbered_classes

type Names = tuple[str, ...]
MAX_UNNAMED_COLOURS = 16
_VOC_VOID = 0xE0E0C0


@dataclass(frozen=True)
class MaskValues:
    classes: Names
    class_of: dict[int, int]
    """The class index of each mask value, or of each colour as 0xRRGGBB."""
    in_colour: bool
    sizes: dict[Path, tuple[int, ...]]
    files: _MaskReader

    def read(self, path: Path, window: Window | None) -> Mask:
        values, keys = self.files.read(path, window, self.in_colour), sorted(self.class_of)
        if not self.in_colour:
            return np.array([self.class_of.get(value, NODATA) for value in range(256)], np.uint8)[values]
        return np.array([self.class_of[key] for key in keys], np.uint8)[np.searchsorted(keys, values)]


class _MaskReader:
    """Reads a mask or one window of it. A mask that is not a GeoTIFF is decoded once for all its windows."""

    def __init__(self) -> None:
        self._read_full_mask = lru_cache(1)(read_label)
        self.sizes: dict[Path, tuple[int, ...]] = {}

    def read(self, path: Path, window: Window | None, as_colours: bool) -> Array:
        if window and (raster := find_raster(path)) and raster.driver == "GTiff":
            self.sizes[path] = raster.grid.shape
            return read_label(path, as_colours, window)
        values = self._read_full_mask(path, as_colours)
        self.sizes[path] = values.shape
        return values[window] if window else values


def scan_masks(found: LabelledSet, examples: Sequence[Example], model_classes: Names | None) -> MaskValues:
    """Read every mask, and decide whether they hold class indices or colours, and which class each is."""
    files, classes = _MaskReader(), found.classes or model_classes
    coloured: set[Path] = set()

    def values_in_masks(as_colours: bool) -> dict[Path, set[int]]:
        values: dict[Path, set[int]] = {}

        def add(example: Example) -> None:
            path = example.label
            assert isinstance(path, Path)
            mask = files.read(path, example.window, as_colours)
            if mask.dtype != np.uint8 and not as_colours:
                coloured.add(path)
            present = np.flatnonzero(count_values(mask)) if mask.dtype == np.uint8 else np.unique(mask)
            values.setdefault(path, set()).update(present[:1000].tolist())

        for_each(examples, add)
        return values

    values = values_in_masks(False)
    all_values = set().union(*values.values())
    gray_levels = bool(found.colours) and max(all_values - {NODATA}, default=0) >= len(found.colours or ())
    in_colour = bool(coloured) or gray_levels or any(re.fullmatch("#[0-9a-f]{6}", name) for name in classes or ())
    if in_colour:
        values = values_in_masks(True) if len(coloured) < len(values) else values
        classes, class_of = _map_colours(values, classes, found.colours)
    else:
        classes, class_of = _map_indices(values, classes)
    return MaskValues(classes, class_of, in_colour, files.sizes, files)


def _map_indices(values: dict[Path, set[int]], classes: Names | None) -> tuple[Names, dict[int, int]]:
    all_values = set().union(*values.values()) - {NODATA}
    if classes is None:
        classes = numbered_classes(max(all_values | {1}) + 1)
        if len(classes) > max(2, 2 * len(all_values)):
            raise DatasetError(
                f"{next(iter(values)).parent}: the masks hold {', '.join(map(str, sorted(all_values)[:8]))}, which "
                "look like shades and not class indices. Renumber them from 0, or give each its colour in classes.txt."
            )
    names = classes

    def check(path: Path) -> None:
        if (highest := max(values[path] - {NODATA}, default=0)) >= len(names):
            raise ImageError(
                f"{path}: it holds {highest}, but the classes ({', '.join(names)}) are 0 to {len(names) - 1}, "
                "and 255 is ignored. List all classes in classes.txt, or fix the mask."
            )

    for_each(list(values), check)
    white_is_second = len(classes) == 2 and 1 not in all_values
    return classes, {value: value for value in range(len(classes))} | {NODATA: 1 if white_is_second else NODATA}


def _map_colours(
    values: dict[Path, set[int]], classes: Names | None, table: Sequence[int] | None
) -> tuple[Names, dict[int, int]]:
    colours = sorted(set().union(*values.values()) - {_VOC_VOID})
    if table is None and classes is None and len(colours) <= MAX_UNNAMED_COLOURS:
        named = tuple(f"#{colour:06x}" if colour else "background" for colour in colours)
        classes = numbered_classes(2) if len(colours) == 2 and not colours[0] else named
    if table is None and classes:
        voc = [_voc_colour(index) for index in range(len(classes))]
        if all(re.fullmatch("#[0-9a-f]{6}|background", name) for name in classes):
            table = [int(name[1:], 16) if name[0] == "#" else 0 for name in classes]
        elif set(colours) <= set(voc):
            table = voc
        elif len(classes) == len(colours) == 2 and not colours[0]:
            table = colours
    class_of = {_VOC_VOID: NODATA} | {colour: index for index, colour in enumerate(table or ())}
    unknown = {path: sorted(present - class_of.keys()) for path, present in values.items() if present - class_of.keys()}
    if unknown and table is None:  # Report only one file. A mask that is not gray is the most likely cause.
        path = max(unknown, key=lambda path: any(colour % 0x010101 for colour in unknown[path]))
        unknown = {path: unknown[path]}
    if unknown:
        raise DatasetError("\n".join(_unknown_colours_message(path, present) for path, present in unknown.items()))
    assert classes
    return classes, class_of


def _unknown_colours_message(path: Path, colours: list[int]) -> str:
    fix = "Give each class its colour in classes.txt, as in 'weed #ff0000'."
    if len(colours) > MAX_UNNAMED_COLOURS:
        fix = "This many colours usually come from JPEG or from smoothed edges. Save it as PNG, without smoothing."
    shown = ", ".join(f"#{colour:06x}" for colour in colours[:6])
    return f"{path}: it is in colour, and nothing says which class each of {shown} is. {fix}"


def _voc_colour(index: int) -> int:
    """Return the colour of a class in the Pascal VOC palette, which LabelMe and many other tools use."""
    return sum((index >> (3 * bit + part) & 1) << (23 - 8 * part - bit) for bit in range(3) for part in range(3))


def read_label(path: Path, as_colours: bool = False, window: Window | None = None) -> Array:
    """Return the uint8 values of a gray, palette or one-bit mask.

    For a colour mask, or for any mask with `as_colours`, return each pixel as 0xRRGGBB.
    """
    raw = read_file(path, indices=True, window=window)
    pixels = raw.pixels
    fix = "Save it with one band of class indices."
    if raw.bands[-1] == ALPHA or (pixels.shape[2] == 4 and (pixels[..., -1] == 255).all()):
        if not pixels[..., -1].all():
            raise ImageError(f"{path}: it has transparent pixels, which could be background or unlabelled. {fix}")
        pixels = pixels[..., :-1]
    if raw.nodata is not None and not 0 <= raw.nodata <= NODATA:  # GIS programs also call class 0 nodata.
        pixels = np.where((pixels == raw.nodata) | np.isnan(pixels), NODATA, pixels)
    with np.errstate(invalid="ignore"):
        values = pixels.astype(np.uint8, copy=False)
    if (values != pixels).any():
        raise ImageError(f"{path}: it holds {pixels[values != pixels][0]}, which is not a class index. {fix}")
    if (values != values[..., :1]).any():
        if values.shape[2] != 3:
            raise ImageError(f"{path}: it has {values.shape[2]} bands. {fix}")
        return _pack_colours(values)
    mask = np.ascontiguousarray(values[..., 0])
    if path.suffix.lower() in (".jpg", ".jpeg") and count_values(mask)[40:216].sum() < 0.02 * mask.size:
        mask = _binarise_jpeg(mask)
    if not as_colours:
        return mask
    return (np.arange(256, dtype=np.uint32) * 0x010101 if raw.palette is None else _pack_colours(raw.palette))[mask]


def _binarise_jpeg(mask: Mask) -> Mask:
    """Remove the compression artefacts from a black and white mask that was saved as JPEG."""
    return np.where(mask >= 128, np.uint8(255), np.uint8(0)) if mask.max() >= 128 else mask


def _pack_colours(colours: Array) -> NDArray[np.uint32]:
    return colours[..., 0].astype(np.uint32) << 16 | colours[..., 1].astype(np.uint32) << 8 | colours[..., 2]
