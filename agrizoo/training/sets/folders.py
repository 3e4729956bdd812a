"""Pictures sorted into a folder for each class, or listed with their classes by Roboflow."""

from pathlib import Path

from agrizoo.errors import DatasetError, ImageError, NoLabelsError
from agrizoo.files import read_table
from agrizoo.imagery.search import find_images
from agrizoo.text import composed
from agrizoo.training.sets.example import Example, for_each


def examples(folder: Path) -> list[Example]:
    images = find_images(folder)
    if not images:
        raise DatasetError(f"{folder} holds no images. Put them in a folder for each class.")
    table = folder / "_classes.csv"
    listed = _ticked(table) if table.is_file() else {}
    if not listed and all(image.parent == folder for image in images):
        raise NoLabelsError(
            f"{images[0]}: it is in no class's folder, and nor is any other. Make a folder for each class."
        )

    def example(image: Path) -> Example:
        first, *rest = image.relative_to(folder).parts
        if len(names := [first] if rest else listed.get(first, [])) != 1:
            cause = f"{table.name} gives it {len(names)} classes" if listed else "it is in no class's folder"
            raise ImageError(f"{image}: {cause}. Give it one class, or remove it.")
        return Example(image, composed(names[0].strip()))

    return for_each(images, example)


def _ticked(table: Path) -> dict[str, list[str]]:
    header, *rows = read_table(table)
    return {row[0]: [name for name, tick in zip(header[1:], row[1:], strict=False) if tick == "1"] for row in rows}
