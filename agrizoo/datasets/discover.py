"""Detecting the format of a labelled dataset from the files that it holds."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from agrizoo.datasets import coco, geo, labelme, yolo
from agrizoo.datasets.examples import EVERYTHING, Example, LabelledSet, for_each
from agrizoo.datasets.layout import MASK_SUFFIX, Split, find_splits, pair_up, read_classes
from agrizoo.errors import DatasetError, ImageError, NoLabelsError, UsageError
from agrizoo.files import FilePath, as_path, read_table
from agrizoo.imagery.sources import find_files, find_images
from agrizoo.imagery.vectors import VECTOR_SUFFIXES
from agrizoo.text import composed

_LIST_FILES = ("classes.txt", "labels.txt", "labelmap.txt", "train.txt", "val.txt", "test.txt")
_DESCRIPTION_SUFFIXES = (".json", ".yaml", ".yml")
_POLYGON_SUFFIXES = VECTOR_SUFFIXES - {".json", ".zip"}


def find_set(data: Path, task: str, labels: FilePath | None = None, class_field: str | None = None) -> LabelledSet:
    """Find the splits and classes of a dataset.

    `data` is a folder, a `data.yaml` or COCO file, or a raster. `labels` is a COCO file, or the mask or polygons of the
    raster.
    """
    file = None if labels is None else as_path(labels)
    for path in (data, file):
        if path and not path.exists():
            raise DatasetError(f"{path}: no such file or folder.")
    if file and task != "segmentation":
        raise UsageError(f"--labels is for segmentation, and this network is for {task}.")
    if task == "superres":
        return find_image_set(data.parent if data.is_file() and data.suffix.lower() in _DESCRIPTION_SUFFIXES else data)
    name, root = data.resolve().name, data if data.is_dir() else data.parent
    if data.is_file() and data.suffix.lower() == ".json":
        file, root = data, root.resolve().parent if root.resolve().name.lower() == "annotations" else root
    is_raster = data.is_file() and data.suffix.lower() not in _DESCRIPTION_SUFFIXES
    if task == "classification" and is_raster:
        raise DatasetError(f"{data} is a file. Pass a folder that has a subfolder of images for each class.")

    splits: dict[str, Callable[[], list[Example]]]
    if is_raster and file and file.suffix.lower() not in VECTOR_SUFFIXES:
        splits = {EVERYTHING: lambda: [Example(data, file)]}
    elif is_raster:
        splits = {EVERYTHING: partial(_raster_examples, {data: file or _polygons_beside(data)}, class_field)}
    elif task == "classification":
        splits = {part: partial(folder_examples, split.images) for part, split in find_splits(root).items()}
    elif file:
        splits = dict.fromkeys([EVERYTHING], *coco.find_splits(root, [file]).values())
    else:
        parts = find_splits(root)
        splits = {part: partial(_segmentation_examples, root, split, class_field) for part, split in parts.items()}
        if not any(_masks(split) for split in parts.values()) and (files := coco.find_files(root)):
            splits = coco.find_splits(root, files)
    return LabelledSet(name, splits, *read_classes(root, task))


def find_image_set(data: Path) -> LabelledSet:
    """Find the images in a folder, which may have splits, or take a single image. Labels are ignored."""
    if data.is_file():
        return LabelledSet(data.name, {EVERYTHING: lambda: [Example(data)]})
    splits = find_splits(data)
    return LabelledSet(
        data.resolve().name, {part: partial(_unlabelled_examples, split.images) for part, split in splits.items()}
    )


def _unlabelled_examples(folder: Path) -> list[Example]:
    if images := [Example(path) for path in find_images(folder) if not MASK_SUFFIX.search(path.stem)]:
        return images
    raise DatasetError(f"{folder} holds no images.")


def _masks(split: Split) -> list[Path]:
    images = find_images(split.labels)
    return images if split.labels != split.images else [path for path in images if MASK_SUFFIX.search(path.stem)]


def _segmentation_examples(root: Path, split: Split, class_field: str | None) -> list[Example]:
    masks = _masks(split)
    images = sorted(set(find_images(split.images)) - set(masks))
    if masks:
        return [Example(*pair) for pair in pair_up(split, images, masks, "mask").items()]
    stems = {name.casefold() for image in images for name in (image.stem, image.name)}

    def label_files(*suffixes: str) -> list[Path]:
        """Return the label files. In a folder of images, only files named after an image count."""
        found = [path for path in find_files(split.labels, suffixes) if path.name.lower() not in _LIST_FILES]
        return [path for path in found if split.labels != split.images or path.stem.casefold() in stems]

    if files := label_files(".json"):
        return labelme.examples(pair_up(split, images, files, "JSON file", optional=True))
    if files := label_files(".txt"):
        return yolo.examples(root, pair_up(split, images, files, "label file", optional=True))
    if len(images) == 1 and len(files := find_files(root, _POLYGON_SUFFIXES)) == 1:
        return _raster_examples({images[0]: files[0]}, class_field)
    if files := label_files(*_POLYGON_SUFFIXES):
        pairs = pair_up(split, images, files, "file of polygons")
        return _raster_examples({image: file for image, file in pairs.items() if file}, class_field)
    raise (NoLabelsError if images else DatasetError)(
        f"{split.images} holds no {'labels' if images else 'images'}. Put images in images/ and masks of the same "
        "names in masks/, or give COCO, YOLO or LabelMe labels."
    )


def _polygons_beside(raster: Path) -> Path:
    beside = [
        path
        for path in raster.parent.iterdir()
        if path.stem == raster.stem and path.suffix.lower() in _POLYGON_SUFFIXES
    ]
    if len(beside) != 1:
        raise NoLabelsError(f"{raster} needs labels. Name a file of polygons with --labels, or pass a labelled folder.")
    return beside[0]


def _raster_examples(pairs: dict[Path, Path], class_field: str | None) -> list[Example]:
    return for_each(list(pairs), lambda raster: geo.example(raster, pairs[raster], class_field))


def folder_examples(folder: Path) -> list[Example]:
    """Return classification examples, labelled by their subfolder or by Roboflow's `_classes.csv`."""
    images = find_images(folder)
    if not images:
        raise DatasetError(f"{folder} holds no images. Put them in a folder for each class.")
    table = folder / "_classes.csv"
    listed = _read_one_hot_table(table) if table.is_file() else {}
    if not listed and all(image.parent == folder for image in images):
        raise NoLabelsError(
            f"{images[0]}: neither it nor any other image is in a class folder. Make a folder for each class."
        )

    def example(image: Path) -> Example:
        first, *rest = image.relative_to(folder).parts
        if len(names := [first] if rest else listed.get(first, [])) != 1:
            cause = f"{table.name} gives it {len(names)} classes" if listed else "it is not in a class folder"
            raise ImageError(f"{image}: {cause}. Give it one class, or remove it.")
        return Example(image, composed(names[0].strip()))

    return for_each(images, example)


def _read_one_hot_table(table: Path) -> dict[str, list[str]]:
    header, *rows = read_table(table)
    return {row[0]: [name for name, flag in zip(header[1:], row[1:], strict=False) if flag == "1"] for row in rows}
