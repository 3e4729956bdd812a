"""YOLO polygons: one text file for each image. Each line has a class number and coordinates from 0 to 1."""

from collections.abc import Sequence
from pathlib import Path

import yaml

from agrizoo.datasets.examples import Example, for_each
from agrizoo.datasets.layout import find_file, read_lines
from agrizoo.datasets.shapes import Annotations, LabelledShape, boxes_only_error, polygon
from agrizoo.errors import DatasetError, ImageError, first_line
from agrizoo.log import log


def examples(root: Path, pairs: dict[Path, Path | None]) -> list[Example]:
    """Return all the images. As in YOLO, an image without a label file has no objects."""
    names = _names(root)
    if without_file := [image for image, file in pairs.items() if file is None]:
        log.info(
            "%d images have no label file, so they are all background, such as %s.", len(without_file), without_file[0]
        )

    def example(image: Path) -> Example:
        file = pairs[image]
        shapes = [shape for line in read_lines(file) for shape in _shapes(file, line, names)] if file else []
        return Example(image, Annotations(file or image, names, shapes, normalised=True))

    return for_each(list(pairs), example)


def _names(root: Path) -> list[str]:
    others = sorted(path.name.lower() for path in root.iterdir() if path.suffix.lower() in (".yaml", ".yml"))
    path = find_file(root, "data.yaml", "dataset.yaml", "data.yml", *others, "classes.txt", "obj.names")
    if path is None:
        raise DatasetError(f"{root}: nothing names the classes of its YOLO labels. Add data.yaml or classes.txt.")
    if path.suffix.lower() not in (".yaml", ".yml"):
        return read_lines(path)
    try:
        with path.open("rb") as file:
            content = yaml.load(file, yaml.BaseLoader)  # Keep all values as strings: a class may be called "no".
    except (yaml.YAMLError, RecursionError) as error:
        raise DatasetError(f"{path}: it is not YAML ({first_line(error)}). Export it again.") from None
    names = content.get("names") if isinstance(content, dict) else None
    if isinstance(names, dict):
        names = [names.get(str(number)) for number in range(len(names))]
    if not (isinstance(names, list) and names and all(isinstance(name, str) for name in names)):
        raise DatasetError(f"{path}: it needs `names`, a list of the classes from number 0.")
    return names


def _shapes(file: Path, line: str, names: Sequence[str]) -> list[LabelledShape]:
    number, *corners = line.split()
    if len(corners) == 4:
        raise boxes_only_error(file)
    number = number.removesuffix(".0")
    if not (number.isdecimal() and len(number) < 9 and int(number) < len(names)):
        raise ImageError(f"{file}: it has the class '{number[:20]}', but the classes are 0 to {len(names) - 1}.")
    shapes = polygon(file, corners)
    if any(not -0.5 <= bound <= 1.5 for shape in shapes for bound in shape.bounds):
        raise ImageError(f"{file}: its coordinates must be fractions of the width and the height, from 0 to 1.")
    return [LabelledShape(names[int(number)], shape) for shape in shapes]
