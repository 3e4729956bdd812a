"""What the labels of a set mean, settled by reading all of them first."""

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
_NO_OBJECT = ("background", "_background_", "__background__", "bg")
_GROUND = ("soil", "bare soil", "ground")
_IGNORED = "__ignore__"


@dataclass(frozen=True)
class Labels:
    classes: Names = ()
    index: dict[str, int] | None = None
    """The class of each name in the labels, in lower case."""
    rest: int = 0
    """The class of a pixel that is in no shape."""
    masks: MaskValues | None = None

    def read(self, example: Example, scene: PreparedImage) -> Array | None:
        """The index of a picture's class; or the class of each pixel, and 255 where it has no label or no data."""
        label, index = example.label, self.index or {}
        if label is None or isinstance(label, str):
            return None if label is None else np.array(index[label.casefold()])
        size = example.mosaic.grid.shape if example.mosaic else scene.shape
        mask: Mask
        if isinstance(label, Annotations):
            _require_size(example, f"{label.file}: it was drawn at", label.size or size, size)
            mask = label.draw(size, example.window, index, self.rest)
        else:
            assert self.masks
            _require_size(example, f"{label}: it is", self.masks.sizes[label], size)
            mask = self.masks.read(label, example.window)
        return mask if scene.valid is None else np.where(scene.valid, mask, np.uint8(NODATA))


def _require_size(example: Example, opening: str, found: tuple[int, ...], size: tuple[int, int]) -> None:
    if found != size:
        sizes = ["{1} x {0}".format(*shape) for shape in (found, size)]
        raise ImageError(f"{opening} {sizes[0]}, but {example.image.name}, upright, is {sizes[1]}. Make them equal.")


def scan_labels(found: LabelledSet, examples: Sequence[Example], known: Names | None = None) -> Labels:
    """`known` are a model's classes, which stand in where the set lists none."""
    kinds = {type(example.label): example for example in examples}
    if len(kinds) > 1:
        raise DatasetError(
            f"{' and '.join(str(each.image) for each in kinds.values())} have labels of different forms. Use one."
        )
    labels = [example.label for example in examples]
    if labels[0] is None:
        return Labels()
    try:
        if isinstance(labels[0], str):
            result = _folders(found, examples, known)
        elif isinstance(labels[0], Annotations):
            result = _annotation_labels(
                found, list(dict.fromkeys(label for label in labels if isinstance(label, Annotations))), known
            )
        else:
            masks = scan_masks(found, examples, known)
            result = Labels(masks.classes, masks=masks)
        task = "classification" if isinstance(labels[0], str) else "segmentation"
        require_names("classes", result.classes, 2, MAX_CLASSES[task])
    except UsageError as error:
        raise DatasetError(f"{found.name}: {error}") from None
    return result if task == "classification" or not known else _with_own_background(result, known)


def _with_own_background(labels: Labels, known: Names) -> Labels:
    """A set's `background` is a model's first class, such as `soil`, if neither knows the other's name."""
    if labels.classes[0].casefold() not in _NO_OBJECT or class_order(labels.classes, known) is not None:
        return labels
    renamed = (known[0], *labels.classes[1:])
    fits = class_order(renamed, known) is not None and _distinct(renamed) == renamed
    return replace(labels, classes=renamed) if fits else labels


def _distinct(names: Sequence[str]) -> Names:
    """The first spelling of each, in order."""
    first: dict[str, str] = {}
    for name in names:
        first.setdefault(name.casefold(), name)
    return tuple(first.values())


def _numbered(classes: Names) -> dict[str, int]:
    return {name.casefold(): number for number, name in enumerate(classes)}


def _folders(found: LabelledSet, examples: Sequence[Example], known: Names | None) -> Labels:
    names = _distinct(sorted({str(example.label) for example in examples}))
    classes = known if known and class_order(names, known) is not None and not found.classes else found.classes or names
    index = _numbered(classes)
    if unlisted := [name for name in names if name.casefold() not in index]:
        raise DatasetError(f"{found.name}: classes.txt does not list {', '.join(unlisted)}. Add each on a line.")
    return Labels(classes, index)


def _annotation_labels(found: LabelledSet, annotation_sets: list[Annotations], known: Names | None) -> Labels:
    names = _distinct([name for annotations in annotation_sets for name in annotations.names if name != _IGNORED])
    if len({tuple(annotations.names) for annotations in annotation_sets}) > 1:
        names = tuple(sorted(names))
    on_map, listed = annotation_sets[0].extent is not None, found.classes or known or ()
    aliases = _aliases(listed) if on_map else {}
    objects = _distinct([aliases.get(name, name) for name in names if name.casefold() not in _NO_OBJECT])
    if not found.classes and class_order(objects, listed) is None:  # The model's classes are for another job.
        listed, aliases, objects = (), {}, tuple(name for name in names if name.casefold() not in _NO_OBJECT)
    classes, rest = _with_ground(listed, objects)
    index = _numbered(classes)
    index |= {alias: index[name.casefold()] for alias, name in aliases.items()}
    index = dict.fromkeys(_NO_OBJECT, rest) | index | {_IGNORED: NODATA}

    def drawn(annotations: Annotations) -> set[int]:
        if unknown := sorted({shape.name for shape in annotations.shapes if shape.name.casefold() not in index}):
            raise ImageError(f"{annotations.file}: it has {', '.join(unknown)}, which classes.txt does not list.")
        return {index[shape.name.casefold()] for shape in annotations.shapes}

    # Whoever draws the ground itself on a map is taking samples, and has left the rest unlabelled.
    sampled = any(rest in each for each in for_each(annotation_sets, drawn)) and on_map
    if on_map:
        log.info("Ground between the polygons is %s.", "unlabelled" if sampled else classes[rest])
    return Labels(classes, index, NODATA if sampled else rest)


def _aliases(listed: Names) -> dict[str, str]:
    """Polygons on a map may give a class by its number or, where there is one class of object, not at all."""
    aliases = {str(number): name for number, name in enumerate(listed)}
    if len(listed) in (1, 2):
        aliases[numbered_classes(2)[1]] = listed[-1]
    return {alias: name for alias, name in aliases.items() if alias not in _numbered(listed)}


def _with_ground(listed: Names, objects: Names) -> tuple[Names, int]:
    """All the classes, and the index of the one that lies between the shapes, which is added if none of them is."""
    index = _numbered(listed or objects)
    ground = next((index[name] for name in (*_NO_OBJECT, *_GROUND) if name in index), None)
    if listed and (ground is not None or listed[0].casefold() not in _numbered(objects)):
        return listed, ground or 0
    if ground is None:
        return (numbered_classes(2)[0], *(listed or objects)), 0
    return (objects[ground], *objects[:ground], *objects[ground + 1 :]), 0
