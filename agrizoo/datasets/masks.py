"""Which class each value or colour in a set's masks stands for."""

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
from agrizoo.imagery.sources import find_mosaic, read_file
from agrizoo.imagery.windows import Window
from agrizoo.spec import NODATA, numbered_classes

type Names = tuple[str, ...]
MAX_UNNAMED_COLOURS = 16
_VOC_VOID = 0xE0E0C0


@dataclass(frozen=True)
class MaskValues:
    classes: Names
    meaning: dict[int, int]
    """The class of each value, or of each colour as 0xRRGGBB."""
    in_colour: bool
    sizes: dict[Path, tuple[int, ...]]
    files: _Files

    def read(self, path: Path, window: Window | None) -> Mask:
        values, keys = self.files.read(path, window, self.in_colour), sorted(self.meaning)
        if not self.in_colour:
            return np.array([self.meaning.get(value, NODATA) for value in range(256)], np.uint8)[values]
        return np.array([self.meaning[key] for key in keys], np.uint8)[np.searchsorted(keys, values)]


class _Files:
    """Reads masks, in blocks where their image is. One that is not a GeoTIFF is decoded once for all its blocks."""

    def __init__(self) -> None:
        self._whole = lru_cache(1)(read_label)
        self.sizes: dict[Path, tuple[int, ...]] = {}

    def read(self, path: Path, window: Window | None, as_colours: bool) -> Array:
        if window and (mosaic := find_mosaic(path)) and mosaic.driver == "GTiff":
            self.sizes[path] = mosaic.grid.shape
            return read_label(path, as_colours, window)
        values = self._whole(path, as_colours)
        self.sizes[path] = values.shape
        return values[window] if window else values


def scan_masks(found: LabelledSet, examples: Sequence[Example], known: Names | None) -> MaskValues:
    files, classes = _Files(), found.classes or known
    coloured: set[Path] = set()

    def held(as_colours: bool) -> dict[Path, set[int]]:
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

    values = held(False)
    everything = set().union(*values.values())
    shades = bool(found.colours) and max(everything - {NODATA}, default=0) >= len(found.colours or ())
    in_colour = bool(coloured) or shades or any(re.fullmatch("#[0-9a-f]{6}", name) for name in classes or ())
    if in_colour:
        values = held(True) if len(coloured) < len(values) else values
        classes, meaning = _of_colours(values, classes, found.colours)
    else:
        classes, meaning = _of_indices(values, classes)
    return MaskValues(classes, meaning, in_colour, files.sizes, files)


def _of_indices(values: dict[Path, set[int]], classes: Names | None) -> tuple[Names, dict[int, int]]:
    everything = set().union(*values.values()) - {NODATA}
    if classes is None:
        classes = numbered_classes(max(everything | {1}) + 1)
        if len(classes) > max(2, 2 * len(everything)):
            raise DatasetError(
                f"{next(iter(values)).parent}: the masks hold {', '.join(map(str, sorted(everything)[:8]))}, which "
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
    white_is_second = len(classes) == 2 and 1 not in everything
    return classes, {value: value for value in range(len(classes))} | {NODATA: 1 if white_is_second else NODATA}


def _of_colours(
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
    meaning = {_VOC_VOID: NODATA} | {colour: index for index, colour in enumerate(table or ())}
    strays = {path: sorted(held - meaning.keys()) for path, held in values.items() if held - meaning.keys()}
    if strays and table is None:  # One file stands for all, and the likeliest culprit is one that is not gray.
        path = max(strays, key=lambda path: any(colour % 0x010101 for colour in strays[path]))
        strays = {path: strays[path]}
    if strays:
        raise DatasetError("\n".join(_complaint(path, held) for path, held in strays.items()))
    assert classes
    return classes, meaning


def _complaint(path: Path, colours: list[int]) -> str:
    fix = "Give each class its colour in classes.txt, as in 'weed #ff0000'."
    if len(colours) > MAX_UNNAMED_COLOURS:
        fix = "So many come from JPEG or from smoothed edges. Save it as PNG, without smoothing."
    shown = ", ".join(f"#{colour:06x}" for colour in colours[:6])
    return f"{path}: it is in colour, and nothing says which class each of {shown} is. {fix}"


def _voc_colour(index: int) -> int:
    """Pascal VOC's, which LabelMe and many other tools use: the bits of the index, dealt out from the top."""
    return sum((index >> (3 * bit + part) & 1) << (23 - 8 * part - bit) for bit in range(3) for part in range(3))


def read_label(path: Path, as_colours: bool = False, window: Window | None = None) -> Array:
    """The uint8 values of a gray, palette or one-bit mask. A colour mask, or any `as_colours`, gives 0xRRGGBB."""
    picture = read_file(path, indices=True, window=window)
    pixels = picture.pixels
    fix = "Save it with one band of class indices."
    if picture.bands[-1] == ALPHA or (pixels.shape[2] == 4 and (pixels[..., -1] == 255).all()):
        if not pixels[..., -1].all():
            raise ImageError(f"{path}: it has transparent pixels, which could be background or unlabelled. {fix}")
        pixels = pixels[..., :-1]
    if picture.nodata is not None and not 0 <= picture.nodata <= NODATA:  # GIS programs also call class 0 nodata.
        pixels = np.where((pixels == picture.nodata) | np.isnan(pixels), NODATA, pixels)
    with np.errstate(invalid="ignore"):
        values = pixels.astype(np.uint8, copy=False)
    if (values != pixels).any():
        raise ImageError(f"{path}: it holds {pixels[values != pixels][0]}, which is not a class index. {fix}")
    if (values != values[..., :1]).any():
        if values.shape[2] != 3:
            raise ImageError(f"{path}: it has {values.shape[2]} bands. {fix}")
        return _packed(values)
    mask = np.ascontiguousarray(values[..., 0])
    if path.suffix.lower() in (".jpg", ".jpeg") and count_values(mask)[40:216].sum() < 0.02 * mask.size:
        mask = _without_ringing(mask)
    if not as_colours:
        return mask
    return (np.arange(256, dtype=np.uint32) * 0x010101 if picture.palette is None else _packed(picture.palette))[mask]


def _without_ringing(mask: Mask) -> Mask:
    """A black and white mask that was saved as JPEG."""
    return (mask >= 128) * np.uint8(255) if mask.max() >= 128 else mask


def _packed(colours: Array) -> NDArray[np.uint32]:
    return colours[..., 0].astype(np.uint32) << 16 | colours[..., 1].astype(np.uint32) << 8 | colours[..., 2]
