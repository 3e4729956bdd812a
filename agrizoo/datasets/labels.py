"""Mapping the labels of a dataset to class indices. All labels are scanned before any is used."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from agrizoo.datasets.centres import are_centres
from agrizoo.datasets.class_lists import IGNORED
from agrizoo.datasets.examples import Example, LabelledSet, for_each
from agrizoo.datasets.masks import MaskValues, scan_masks
from agrizoo.datasets.rotation import find_rotations
from agrizoo.datasets.shapes import Annotations
from agrizoo.datasets.unlabelled import warn_of_empty_labels, without_shapes
from agrizoo.errors import DatasetError, ImageError, UsageError, require_choice
from agrizoo.imagery.colours import BACKGROUND_NAMES, named_background, names_an_object
from agrizoo.imagery.image import Array
from agrizoo.imagery.masks import Mask
from agrizoo.imagery.photos import upright
from agrizoo.imagery.preprocess import PreparedImage
from agrizoo.imagery.windows import Shape
from agrizoo.log import log
from agrizoo.spec import MAX_CLASSES, NODATA, class_order, numbered_classes, require_names

type Names = tuple[str, ...]
UNDRAWN = BACKGROUND, UNKNOWN = "background", "unknown"
"""What the pixels outside all shapes can be."""


@dataclass(frozen=True)
class Labels:
    """The classes of a dataset, and how to turn each example's label into indices of them."""

    classes: Names = ()
    index: dict[str, int] | None = None
    """The class index of each name in the labels. The names are in lower case."""
    default_class: int = 0
    """The class of a pixel that is in no shape."""
    masks: MaskValues | None = None
    rotations: dict[Path, int] = field(default_factory=dict)
    """The EXIF orientation of each photo whose labels were drawn before it was applied."""
    background_is_assumed: bool = False
    """Whether polygons on a map are taken to outline every object, although nothing says so."""

    @property
    def background(self) -> int:
        """The class of the ground between the objects."""
        return named_background(self.classes) or 0

    def read(self, example: Example, image: PreparedImage) -> Array | None:
        """Return the class index of an image, or of each pixel. A pixel without a label or data is 255."""
        label, index = example.label, self.index or {}
        if label is None or isinstance(label, str):
            return None if label is None else np.array(index[label.casefold()])
        size = example.raster.grid.shape if example.raster else image.shape
        orientation = self.rotations.get(example.image, 1)
        if orientation > 4:
            size = size[1], size[0]
        mask: Mask
        if isinstance(label, Annotations):
            _require_size(example, f"{label.file}: it was drawn at", label.size or size, size)
            mask = label.draw(size, example.window, index, self.default_class)
        else:
            assert self.masks
            _require_size(example, f"{label}: it is", self.masks.files.sizes[example.image], size)
            mask = self.masks.read(example)
        mask = np.ascontiguousarray(upright(mask, orientation))
        return mask if image.valid is None else np.where(image.valid, mask, np.uint8(NODATA))


def _require_size(example: Example, subject: str, found: tuple[int, ...], size: tuple[int, int]) -> None:
    if found != size:
        sizes = ["{1} x {0}".format(*shape) for shape in (found, size)]
        raise ImageError(f"{subject} {sizes[0]}, but {example.image.name}, upright, is {sizes[1]}. Make them equal.")


def scan_labels(
    found: LabelledSet, examples: Sequence[Example], model_classes: Names | None = None, undrawn: str | None = None
) -> Labels:
    """Read all the labels to find the classes. `model_classes` are used if the dataset lists none.

    `undrawn` is one of `UNDRAWN`. By default the shapes decide it.
    """
    kinds = {type(example.label): example for example in examples}
    if len(kinds) > 1:
        raise DatasetError(
            f"{' and '.join(str(each.image) for each in kinds.values())} have labels in different formats. Use one."
        )
    labels = [example.label for example in examples]
    if undrawn is not None:
        require_choice("value of --undrawn", undrawn, UNDRAWN)
        if not isinstance(labels[0], Annotations):
            raise UsageError(f"--undrawn is for drawn shapes, and {found.name} has none. In a mask, 255 is unknown.")
    if labels[0] is None:
        return Labels()
    try:
        if isinstance(labels[0], str):
            result = _classification_labels(found, examples, model_classes)
        elif isinstance(labels[0], Annotations):
            annotation_sets = list(dict.fromkeys(label for label in labels if isinstance(label, Annotations)))
            result = _annotation_labels(found, annotation_sets, model_classes, undrawn)
        else:
            masks = scan_masks(found, examples, model_classes)
            result = Labels(masks.classes, masks=masks)
        task = "classification" if isinstance(labels[0], str) else "segmentation"
        require_names("classes", result.classes, 2, MAX_CLASSES[task])
    except UsageError as error:
        raise DatasetError(f"{found.name}: {error}") from None
    if task == "classification":
        return result
    if result.default_class != NODATA:
        warn_of_empty_labels([example.image for example in without_shapes(list(examples))], len(examples))
    result = replace(result, rotations=find_rotations(_label_sizes(result, examples)))
    return _rename_background(result, model_classes) if model_classes else result


def _label_sizes(labels: Labels, examples: Sequence[Example]) -> dict[Path, Shape]:
    """Return the size at which each photo was labelled, if its labels state one."""
    sizes = {}
    for example in examples:
        label = example.label
        size = (
            label.size if isinstance(label, Annotations) else labels.masks and labels.masks.files.sizes[example.image]
        )
        if size and not example.raster:
            sizes[example.image] = size
    return sizes


def _rename_background(labels: Labels, model_classes: Names) -> Labels:
    """Give the dataset's `background` the model's name for it, such as `soil`, if the other classes match."""
    ours, theirs = named_background(labels.classes), named_background(model_classes)
    if ours is None or class_order(labels.classes, model_classes) is not None:
        return labels
    if theirs is None and labels.classes[ours].casefold() not in BACKGROUND_NAMES:
        return labels
    renamed = (*labels.classes[:ours], model_classes[theirs or 0], *labels.classes[ours + 1 :])
    fits = class_order(renamed, model_classes) is not None and _distinct(renamed) == renamed
    return replace(labels, classes=renamed) if fits else labels


def _distinct(names: Sequence[str]) -> Names:
    """Return the names without duplicates in any letter case, keeping the order and the first spelling."""
    first: dict[str, str] = {}
    for name in names:
        first.setdefault(name.casefold(), name)
    return tuple(first.values())


def _index_by_name(classes: Names) -> dict[str, int]:
    return {name.casefold(): number for number, name in enumerate(classes)}


def _classification_labels(found: LabelledSet, examples: Sequence[Example], model_classes: Names | None) -> Labels:
    names = _distinct(sorted({str(example.label) for example in examples}))
    classes = (
        model_classes
        if model_classes and class_order(names, model_classes) is not None and not found.classes
        else found.classes or names
    )
    index = _index_by_name(classes)
    if unlisted := [name for name in names if name.casefold() not in index]:
        raise DatasetError(f"{found.name}: classes.txt does not list {', '.join(unlisted)}. Add each on a line.")
    return Labels(classes, index)


def _annotation_labels(
    found: LabelledSet, annotation_sets: list[Annotations], model_classes: Names | None, undrawn: str | None
) -> Labels:
    names = _distinct([name for annotations in annotation_sets for name in annotations.names if name != IGNORED])
    if len({tuple(annotations.names) for annotations in annotation_sets}) > 1:
        names = tuple(sorted(names))
    if are_centres(names):  # There is one on every plant, and a list of the classes names the plants.
        found, undrawn = found._replace(classes=None, values=None), undrawn or BACKGROUND
    georeferenced, listed = annotation_sets[0].extent is not None, found.classes or model_classes or ()
    aliases = _aliases(listed, found.values) if georeferenced else {}
    objects = _distinct([aliases.get(name, name) for name in names if name.casefold() not in BACKGROUND_NAMES])
    if not found.classes and class_order(objects, listed) is None:  # The model's classes are for another job.
        listed, aliases, objects = (), {}, tuple(name for name in names if name.casefold() not in BACKGROUND_NAMES)
    classes, default_class = _with_background(listed, objects)
    if found.classes and default_class:  # Shapes are matched by name, so the background can be class 0.
        classes, default_class = (classes[default_class], *classes[:default_class], *classes[default_class + 1 :]), 0
    index = _index_by_name(classes)
    index |= {alias: index[name.casefold()] for alias, name in aliases.items()}
    index = dict.fromkeys(BACKGROUND_NAMES, default_class) | index | {IGNORED: NODATA}

    def classes_drawn(annotations: Annotations) -> set[int]:
        if unknown := sorted({shape.name for shape in annotations.shapes if shape.name.casefold() not in index}):
            raise ImageError(f"{annotations.file}: it has {', '.join(unknown)}, which classes.txt does not list.")
        return {index[shape.name.casefold()] for shape in annotations.shapes}

    draws_background = any(default_class in each for each in for_each(annotation_sets, classes_drawn))
    if undrawn is None and (marked := next((each.file for each in annotation_sets if each.has_marks), None)):
        log.info("%s has points or lines, so whatever is not marked is unknown.", marked)
        undrawn = UNKNOWN
    if undrawn is None and georeferenced and draws_background:
        log.info("Some polygons are %s, so the area between the polygons is unknown.", classes[default_class])
        undrawn = UNKNOWN
    is_assumed = georeferenced and undrawn is None
    return Labels(classes, index, NODATA if undrawn == UNKNOWN else default_class, background_is_assumed=is_assumed)


def _aliases(listed: Names, values: Sequence[int] | None) -> dict[str, str]:
    """Return the other names that a polygon may use: a class number, or no name if there is one object class."""
    aliases = {str(number): name for number, name in zip(values or range(len(listed)), listed, strict=True)}
    if len(listed) in (1, 2):
        aliases[numbered_classes(2)[1]] = listed[-1]
    return {alias: name for alias, name in aliases.items() if alias not in _index_by_name(listed)}


def _with_background(listed: Names, objects: Names) -> tuple[Names, int]:
    """Return all the classes, and the index of the class between the shapes. It is added if it is missing."""
    background = named_background(listed or objects)
    first_is_an_object = listed and (listed[0].casefold() in _index_by_name(objects) or names_an_object(listed[0]))
    if listed and (background is not None or not first_is_an_object):
        return listed, background or 0
    if background is None:
        return (numbered_classes(2)[0], *(listed or objects)), 0
    return (objects[background], *objects[:background], *objects[background + 1 :]), 0
