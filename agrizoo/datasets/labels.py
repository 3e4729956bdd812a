"""Mapping the labels of a dataset to class indices. All labels are scanned before any is used."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from agrizoo.datasets.examples import Example, LabelledSet, for_each
from agrizoo.datasets.masks import MaskValues, scan_masks
from agrizoo.datasets.shapes import Annotations
from agrizoo.errors import DatasetError, ImageError, UsageError
from agrizoo.imagery.image import Array
from agrizoo.imagery.masks import Mask
from agrizoo.imagery.preprocess import PreparedImage
from agrizoo.log import log
from agrizoo.spec import MAX_CLASSES, NODATA, class_order, numbered_classes, require_names

type Names = tuple[str, ...]
_BACKGROUND_NAMES = ("background", "_background_", "__background__", "bg")
_SOIL_NAMES = ("soil", "bare soil", "ground")
_IGNORED = "__ignore__"


@dataclass(frozen=True)
class Labels:
    """The classes of a dataset, and how to turn each example's label into indices of them."""

    classes: Names = ()
    index: dict[str, int] | None = None
    """The class index of each name in the labels. The names are in lower case."""
    default_class: int = 0
    """The class of a pixel that is in no shape."""
    masks: MaskValues | None = None

    def read(self, example: Example, image: PreparedImage) -> Array | None:
        """Return the class index of an image, or of each pixel. A pixel without a label or data is 255."""
        label, index = example.label, self.index or {}
        if label is None or isinstance(label, str):
            return None if label is None else np.array(index[label.casefold()])
        size = example.raster.grid.shape if example.raster else image.shape
        mask: Mask
        if isinstance(label, Annotations):
            _require_size(example, f"{label.file}: it was drawn at", label.size or size, size)
            mask = label.draw(size, example.window, index, self.default_class)
        else:
            assert self.masks
            _require_size(example, f"{label}: it is", self.masks.sizes[label], size)
            mask = self.masks.read(label, example.window)
        return mask if image.valid is None else np.where(image.valid, mask, np.uint8(NODATA))


def _require_size(example: Example, subject: str, found: tuple[int, ...], size: tuple[int, int]) -> None:
    if found != size:
        sizes = ["{1} x {0}".format(*shape) for shape in (found, size)]
        raise ImageError(f"{subject} {sizes[0]}, but {example.image.name}, upright, is {sizes[1]}. Make them equal.")


def scan_labels(found: LabelledSet, examples: Sequence[Example], model_classes: Names | None = None) -> Labels:
    """Read all the labels to find the classes. `model_classes` are used if the dataset lists none."""
    kinds = {type(example.label): example for example in examples}
    if len(kinds) > 1:
        raise DatasetError(
            f"{' and '.join(str(each.image) for each in kinds.values())} have labels in different formats. Use one."
        )
    labels = [example.label for example in examples]
    if labels[0] is None:
        return Labels()
    try:
        if isinstance(labels[0], str):
            result = _classification_labels(found, examples, model_classes)
        elif isinstance(labels[0], Annotations):
            result = _annotation_labels(
                found, list(dict.fromkeys(label for label in labels if isinstance(label, Annotations))), model_classes
            )
        else:
            masks = scan_masks(found, examples, model_classes)
            result = Labels(masks.classes, masks=masks)
        task = "classification" if isinstance(labels[0], str) else "segmentation"
        require_names("classes", result.classes, 2, MAX_CLASSES[task])
    except UsageError as error:
        raise DatasetError(f"{found.name}: {error}") from None
    return result if task == "classification" or not model_classes else _rename_background(result, model_classes)


def _rename_background(labels: Labels, model_classes: Names) -> Labels:
    """Rename the dataset's `background` to the model's first class, such as `soil`, if the rest match."""
    if labels.classes[0].casefold() not in _BACKGROUND_NAMES or class_order(labels.classes, model_classes) is not None:
        return labels
    renamed = (model_classes[0], *labels.classes[1:])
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


def _annotation_labels(found: LabelledSet, annotation_sets: list[Annotations], model_classes: Names | None) -> Labels:
    names = _distinct([name for annotations in annotation_sets for name in annotations.names if name != _IGNORED])
    if len({tuple(annotations.names) for annotations in annotation_sets}) > 1:
        names = tuple(sorted(names))
    georeferenced, listed = annotation_sets[0].extent is not None, found.classes or model_classes or ()
    aliases = _aliases(listed) if georeferenced else {}
    objects = _distinct([aliases.get(name, name) for name in names if name.casefold() not in _BACKGROUND_NAMES])
    if not found.classes and class_order(objects, listed) is None:  # The model's classes are for another job.
        listed, aliases, objects = (), {}, tuple(name for name in names if name.casefold() not in _BACKGROUND_NAMES)
    classes, default_class = _with_background(listed, objects)
    index = _index_by_name(classes)
    index |= {alias: index[name.casefold()] for alias, name in aliases.items()}
    index = dict.fromkeys(_BACKGROUND_NAMES, default_class) | index | {_IGNORED: NODATA}

    def classes_drawn(annotations: Annotations) -> set[int]:
        if unknown := sorted({shape.name for shape in annotations.shapes if shape.name.casefold() not in index}):
            raise ImageError(f"{annotations.file}: it has {', '.join(unknown)}, which classes.txt does not list.")
        return {index[shape.name.casefold()] for shape in annotations.shapes}

    # If the background itself is drawn, the polygons are samples, and the area between them is unlabelled.
    sampled = any(default_class in each for each in for_each(annotation_sets, classes_drawn)) and georeferenced
    if georeferenced:
        log.info("The area between the polygons is %s.", "unlabelled" if sampled else classes[default_class])
    return Labels(classes, index, NODATA if sampled else default_class)


def _aliases(listed: Names) -> dict[str, str]:
    """Return the other names that a polygon may use: a class number, or no name if there is one object class."""
    aliases = {str(number): name for number, name in enumerate(listed)}
    if len(listed) in (1, 2):
        aliases[numbered_classes(2)[1]] = listed[-1]
    return {alias: name for alias, name in aliases.items() if alias not in _index_by_name(listed)}


def _with_background(listed: Names, objects: Names) -> tuple[Names, int]:
    """Return all the classes, and the index of the class between the shapes. It is added if it is missing."""
    index = _index_by_name(listed or objects)
    background = next((index[name] for name in (*_BACKGROUND_NAMES, *_SOIL_NAMES) if name in index), None)
    if listed and (background is not None or listed[0].casefold() not in _index_by_name(objects)):
        return listed, background or 0
    if background is None:
        return (numbered_classes(2)[0], *(listed or objects)), 0
    return (objects[background], *objects[:background], *objects[background + 1 :]), 0
