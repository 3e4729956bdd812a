"""Finding the class that each value or colour of a dataset's masks stands for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from agrizoo.datasets.examples import Example, LabelledSet, for_each
from agrizoo.datasets.mask_reader import MaskReader, read_mask_file
from agrizoo.datasets.unlabelled import warn_of_empty_labels
from agrizoo.errors import DatasetError, ImageError
from agrizoo.imagery.colours import named_background, names_an_object
from agrizoo.imagery.image import Array
from agrizoo.imagery.masks import Mask
from agrizoo.log import log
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
    files: MaskReader

    def read(self, example: Example) -> Mask:
        pixels = self.files.read(example)
        if pixels.values.dtype == np.uint8:
            meanings = pixels.palette.tolist() if self.in_colour else range(256)
            mask = np.array([self.class_of.get(each, NODATA) for each in meanings], np.uint8)[pixels.values]
        else:
            keys = sorted(self.class_of)
            mask = np.array([self.class_of[key] for key in keys], np.uint8)[np.searchsorted(keys, pixels.values)]
        return mask if pixels.valid is None else np.where(pixels.valid, mask, np.uint8(NODATA))


def read_label(path: Path) -> Array:
    """Return the stored values of one mask."""
    return read_mask_file(path).values


def scan_masks(found: LabelledSet, examples: Sequence[Example], model_classes: Names | None) -> MaskValues:
    """Read every mask, and decide whether they hold class indices or colours, and which class each is."""
    files, classes = MaskReader(), found.classes or model_classes
    indices: dict[Path, set[int]] = {}
    colours: dict[Path, set[int]] = {}
    coloured: set[Path] = set()

    def add(example: Example) -> None:
        path, pixels = example.label, files.read(example)
        assert isinstance(path, Path)
        if pixels.values.dtype != np.uint8:
            coloured.add(path)
        present = pixels.present()[:1000]
        indices.setdefault(path, set()).update(present.tolist())
        colours.setdefault(path, set()).update(pixels.colours_of(present).tolist())

    for_each(examples, add)
    highest = max(set().union(*indices.values()) - {NODATA}, default=0)
    in_colour = bool(coloured) or any(re.fullmatch("#[0-9a-f]{6}", name) for name in classes or ())
    if found.colours:  # Gray and palette masks can hold the listed colours too, whatever their indices are.
        in_colour |= highest >= len(found.colours) or set().union(*colours.values()) <= {*found.colours, _VOC_VOID}
    if in_colour:
        classes, class_of = _map_colours(colours, classes, found.colours)
        if found.classes:
            classes, class_of = _background_first(classes, class_of)
    elif found.classes and found.values:
        classes, class_of = _background_first(found.classes, _map_listed_values(indices, found.values))
    else:
        if found.classes and _lacks_background(found.classes, highest):
            classes = (numbered_classes(2)[0], *found.classes)
        classes, class_of = _map_indices(indices, classes)
    background, present = named_background(classes), colours if in_colour else indices
    empty = [path for path, values in present.items() if {class_of[value] for value in values} == {background}]
    warn_of_empty_labels(empty, len(present))
    return MaskValues(classes, class_of, in_colour, files)


def _lacks_background(classes: Names, highest: int) -> bool:
    """Return whether a list names only the objects, which are then numbered from 1 in the masks."""
    is_one_short = highest == len(classes) and names_an_object(classes[0])
    return named_background(classes) is None and (len(classes) == 1 or is_one_short)


def _background_first(classes: Names, class_of: dict[int, int]) -> tuple[Names, dict[int, int]]:
    """Make the background class 0. This is for masks whose values are not class indices, which would be kept."""
    order = sorted(range(len(classes)), key=lambda index: index != named_background(classes))
    renumbered = {old: new for new, old in enumerate(order)} | {NODATA: NODATA}
    return tuple(classes[index] for index in order), {value: renumbered[old] for value, old in class_of.items()}


def _map_listed_values(present: dict[Path, set[int]], listed: tuple[int, ...]) -> dict[int, int]:
    """Map the values that a list of classes gives. If it leaves out 0, as a GIS does, that value is unlabelled."""
    class_of = {NODATA: NODATA} | {value: index for index, value in enumerate(listed)}
    if any(listed[-1] in values for values in present.values()):  # Otherwise the masks may count from 0 after all.
        class_of.setdefault(0, NODATA)

    def check(path: Path) -> None:
        if unlisted := present[path] - class_of.keys():
            raise ImageError(
                f"{path}: it holds {min(unlisted)}, but the classes are numbered {', '.join(map(str, listed))}. "
                "Give each class its value in classes.txt, or fix the mask."
            )

    for_each(list(present), check)
    return class_of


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
    if white_is_second and named_background(classes) == 1:
        log.warning(
            "White in the masks is %s, because that is the second class. If white shows %s, list that second.",
            *reversed(classes),
        )
    return classes, {value: value for value in range(len(classes))} | {NODATA: 1 if white_is_second else NODATA}


def _map_colours(
    values: dict[Path, set[int]], classes: Names | None, table: Sequence[int] | None
) -> tuple[Names, dict[int, int]]:
    colours = sorted(set().union(*values.values()) - {_VOC_VOID})
    if table is None and classes is None and len(colours) <= MAX_UNNAMED_COLOURS:
        named = tuple(f"#{colour:06x}" if colour else "background" for colour in colours)
        classes = numbered_classes(2) if len(colours) == 2 and not colours[0] else named
    elif classes and len(classes) == 1 and table is None:
        classes = (numbered_classes(2)[0], *classes)
    if table is None and classes:
        voc = [_voc_colour(index) for index in range(len(classes))]
        if all(re.fullmatch("#[0-9a-f]{6}|background", name) for name in classes):
            table = [int(name[1:], 16) if name[0] == "#" else 0 for name in classes]
        elif len(classes) == len(colours) == 2 and not colours[0]:
            table = colours[::-1] if named_background(classes) else colours
        elif set(colours) <= set(voc):
            table = voc
    elif classes and table and 0 in colours and 0 not in table and named_background(classes) is None:
        classes, table = (numbered_classes(2)[0], *classes), (0, *table)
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
