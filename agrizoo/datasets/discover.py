"""Detecting the format of a labelled dataset from the files that it holds."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from agrizoo.datasets import coco, geo, label_studio, labelme, project_files, yolo
from agrizoo.datasets.centres import list_for_counting
from agrizoo.datasets.class_lists import SEGMENTATION_LISTS, read_classes
from agrizoo.datasets.examples import EVERYTHING, Example, LabelledSet, for_each
from agrizoo.datasets.layout import MASK_SUFFIX, Split, find_splits, pair_up, unwrapped
from agrizoo.datasets.split_lists import Listing, apply_lists, listed_split
from agrizoo.datasets.unlabelled import leave_out
from agrizoo.errors import DatasetError, ImageError, NoLabelsError, UsageError
from agrizoo.files import FilePath, as_path, read_table
from agrizoo.imagery.search import find_files, find_images
from agrizoo.imagery.vectors import VECTOR_SUFFIXES
from agrizoo.text import composed

_NOT_LABELS = ("classes.txt", "labels.txt", "notes.json", *SEGMENTATION_LISTS)
_UNLABELLED = ("unlabeled", "unlabelled")
"""Roboflow exports the images without a class as a class of this name."""
_DESCRIPTION_SUFFIXES = (*project_files.SUFFIXES, *yolo.YAML_SUFFIXES)
_POLYGON_SUFFIXES = VECTOR_SUFFIXES - {".json", ".zip"}


def find_set(
    data: Path, task: str, labels: FilePath | None = None, class_field: str | None = None, count: bool = False
) -> LabelledSet:
    """Find the splits and classes of a dataset.

    `data` is a folder, a `data.yaml`, a file with the labels of many images, or a raster. `labels` is such a file, or
    the mask or polygons of the raster. With `count`, each shape marks the centre of one plant, as a box always does.
    """
    file = None if labels is None else as_path(labels)
    for path in (data, file):
        if path and not path.exists():
            raise DatasetError(f"{path}: no such file or folder.")
    if file and task != "segmentation":
        raise UsageError(f"--labels is for segmentation, and this network is for {task}.")
    if count and task != "segmentation":
        raise UsageError(f"--count needs a segmentation network, and this one is for {task}.")
    if task == "superres":
        return find_image_set(data.parent if data.is_file() and data.suffix.lower() in _DESCRIPTION_SUFFIXES else data)
    name, root = data.resolve().name, data if data.is_dir() else data.parent
    if data.is_dir() and task == "segmentation" and not file:
        root = unwrapped(data)
    if data.is_file() and data.suffix.lower() in project_files.SUFFIXES:
        file, root = data, root.resolve().parent if root.resolve().name.lower() == "annotations" else root
    is_raster = data.is_file() and data.suffix.lower() not in _DESCRIPTION_SUFFIXES
    if task == "classification" and is_raster:
        raise DatasetError(f"{data} is a file. Pass a folder that has a subfolder of images for each class.")

    splits: dict[str, Listing]
    if is_raster and file and file.suffix.lower() not in VECTOR_SUFFIXES:
        splits = {EVERYTHING: lambda: [Example(data, file)]}
    elif is_raster:
        splits = {EVERYTHING: partial(_raster_examples, {data: file or _polygons_beside(data)}, class_field)}
    elif task == "classification":
        splits = _splits_of_folders(root, folder_examples)
    elif file:
        splits = project_files.find_splits(root, [file])
        if len(splits) == 1:
            splits = dict.fromkeys([EVERYTHING], *splits.values())
    else:
        yaml = data if data.is_file() else yolo.find_yaml(root)
        splits = _segmentation_splits(root, yaml, class_field)
    splits = {part: partial(list_for_counting, listing, count) for part, listing in splits.items()}
    return LabelledSet(name, splits, *read_classes(root, task))


def find_image_set(data: Path) -> LabelledSet:
    """Find the images in a folder, which may have splits, or take a single image. Labels are ignored."""
    if data.is_file():
        return LabelledSet(data.name, {EVERYTHING: lambda: [Example(data)]})
    return LabelledSet(data.resolve().name, _splits_of_folders(data, _unlabelled_examples))


@dataclass(frozen=True)
class _ListedFolder:
    """A split whose examples are all listed at once."""

    folder: Path
    listing: Listing

    def images(self) -> list[Path]:
        return find_images(self.folder)

    def examples(self, only: frozenset[Path] | None = None) -> list[Example]:
        return [example for example in self.listing() if only is None or example.image in only]


def _splits_of_folders(root: Path, read: Callable[[Path], list[Example]]) -> dict[str, Listing]:
    splits = find_splits(root).items()
    return apply_lists(
        root, None, {name: _ListedFolder(each.images, partial(read, each.images)) for name, each in splits}
    )


def _unlabelled_examples(folder: Path) -> list[Example]:
    if images := [Example(path) for path in find_images(folder) if not MASK_SUFFIX.search(path.stem)]:
        return images
    raise DatasetError(f"{folder} holds no images.")


def _segmentation_splits(root: Path, yaml: Path | None, class_field: str | None) -> dict[str, Listing]:
    folders = {name: _PairedFolder(root, split, yaml, class_field) for name, split in find_splits(root).items()}
    files = [] if any(each.masks for each in folders.values()) else project_files.find_files(root, coco.is_coco)
    if not files and not any(each.masks or each.label_files(".txt") for each in folders.values()):
        files = project_files.find_files(root, project_files.is_a_tools_own_format)
    if not files:
        return apply_lists(root, yaml if yaml and yaml.parent == root else None, folders)
    splits = project_files.find_splits(root, files)
    if splits.keys() == {EVERYTHING}:
        return apply_lists(root, None, {EVERYTHING: _ListedFolder(root, splits[EVERYTHING])})
    return splits


@dataclass(frozen=True)
class _PairedFolder:
    """A split in which each image has a label file of its own."""

    root: Path
    split: Split
    yaml: Path | None
    class_field: str | None

    @cached_property
    def masks(self) -> list[Path]:
        in_folder = find_images(self.split.labels, masks=True)
        found = [path for path in in_folder if not label_studio.is_exported_mask(path)]
        beside_images = self.split.labels == self.split.images
        return [path for path in found if not beside_images or MASK_SUFFIX.search(path.stem)]

    def images(self) -> list[Path]:
        return sorted(set(find_images(self.split.images)) - set(self.masks))

    def label_files(self, *suffixes: str) -> list[Path]:
        """Return the label files. In a folder of images, only files named after an image count."""
        stems = {name.casefold() for image in self.images() for name in (image.stem, image.name)}
        apart = self.split.labels != self.split.images
        return [
            path
            for path in find_files(self.split.labels, suffixes)
            if path.name.lower() not in _NOT_LABELS
            and (path.stem.casefold() in stems or (apart and not listed_split(path)))
        ]

    def examples(self, only: frozenset[Path] | None = None) -> list[Example]:
        images = self.images()
        pair = partial(pair_up, self.split, images, only=only)
        if self.masks:
            return [Example(image, mask) for image, mask in pair(self.masks, "mask").items()]
        if files := self.label_files(".json"):
            return labelme.examples(pair(files, "JSON file", optional=True))
        if exported := [image for image in images if labelme.is_exported(image) and (only is None or image in only)]:
            return for_each(exported, labelme.exported_example)
        if files := self.label_files(".txt"):
            return yolo.examples(self.root, self.yaml, pair(files, "label file", optional=True))
        if len(images) == 1 and len(files := find_files(self.root, _POLYGON_SUFFIXES)) == 1:
            return _raster_examples({images[0]: files[0]}, self.class_field)
        if files := self.label_files(*_POLYGON_SUFFIXES):
            pairs = pair(files, "file of polygons")
            return _raster_examples({image: file for image, file in pairs.items() if file}, self.class_field)
        if brushed := next(filter(label_studio.is_exported_mask, find_images(self.split.labels)), None):
            raise DatasetError(
                f"{brushed}: Label Studio's PNG export does not say which photo a mask belongs to. "
                "Export the project as JSON too, and put that file in the dataset's folder."
            )
        raise (NoLabelsError if images else DatasetError)(
            f"{self.split.images} holds no {'labels' if images else 'images'}. Put images in images/ and masks of the "
            "same names in masks/, or give COCO, YOLO, LabelMe, CVAT XML or Label Studio JSON labels."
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

    found = for_each(images, example)
    return leave_out(found, [each for each in found if str(each.label).casefold() in _UNLABELLED])


def _read_one_hot_table(table: Path) -> dict[str, list[str]]:
    header, *rows = read_table(table)
    return {row[0]: [name for name, flag in zip(header[1:], row[1:], strict=False) if flag == "1"] for row in rows}
