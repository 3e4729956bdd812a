"""YOLO polygons or boxes: one text file for each image. Each line has a class number and coordinates from 0 to 1."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from agrizoo.datasets.centres import Box, box
from agrizoo.datasets.class_lists import read_lines
from agrizoo.datasets.examples import Example, for_each
from agrizoo.datasets.layout import find_file
from agrizoo.datasets.shapes import Annotations, LabelledShape, polygon
from agrizoo.datasets.unlabelled import leave_out_if_most
from agrizoo.errors import DatasetError, ImageError, first_line

YAML_SUFFIXES = (".yaml", ".yml")


def examples(root: Path, description: Path | None, pairs: dict[Path, Path | None]) -> list[Example]:
    """Return the images. As in YOLO, one without a label file has no objects, unless most images have no file."""
    names = _names(root, description)

    def example(image: Path) -> Example:
        file = pairs[image]
        shapes = [shape for line in read_lines(file) for shape in _shapes(file, line, names)] if file else []
        return Example(image, Annotations(file or image, names, shapes, normalised=True))

    found = for_each(list(pairs), example)
    return leave_out_if_most(found, [example for example in found if pairs[example.image] is None])


def find_yaml(root: Path) -> Path | None:
    """Find the YAML file that describes a YOLO dataset."""
    others = [path for path in sorted(root.iterdir()) if path.suffix.lower() in YAML_SUFFIXES and path.is_file()]
    described = [path.name.lower() for path in others if b"names" in path.read_bytes() and path.name[0] != "."]
    return find_file(root, "data.yaml", "dataset.yaml", "data.yml", *described)


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = yaml.load(file, yaml.BaseLoader)  # Keep all values as strings: a class may be called "no".
    except (yaml.YAMLError, RecursionError) as error:
        raise DatasetError(f"{path}: it is not YAML ({first_line(error)}). Export it again.") from None
    return content if isinstance(content, dict) else {}


def _names(root: Path, description: Path | None) -> list[str]:
    path = description or find_file(root, "classes.txt", "obj.names")
    if path is None:
        raise DatasetError(f"{root}: nothing names the classes of its YOLO labels. Add data.yaml or classes.txt.")
    if description is None:
        return read_lines(path)
    names = read_yaml(path).get("names")
    if isinstance(names, dict):
        names = [names.get(str(number)) for number in range(len(names))]
    if not (isinstance(names, list) and names and all(isinstance(name, str) for name in names)):
        raise DatasetError(f"{path}: it needs `names`, a list of the classes from number 0.")
    return names


def _shapes(file: Path, line: str, names: Sequence[str]) -> list[LabelledShape]:
    number, *corners = line.split()
    number = number.removesuffix(".0")
    if not (number.isdecimal() and len(number) < 9 and int(number) < len(names)):
        raise ImageError(f"{file}: it has the class '{number[:20]}', but the classes are 0 to {len(names) - 1}.")
    # A detector's own output has a confidence after each box.
    shapes = box(file, corners[:4], centred=True) if len(corners) in (4, 5) else polygon(file, corners)
    outlines = (shape.outline if isinstance(shape, Box) else shape for shape in shapes)
    if any(not -0.5 <= bound <= 1.5 for outline in outlines for bound in outline.bounds):
        raise ImageError(f"{file}: its coordinates must be fractions of the width and the height, from 0 to 1.")
    return [LabelledShape(names[int(number)], shape) for shape in shapes]
