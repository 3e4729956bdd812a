"""An image with its label, and a dataset of such examples, independent of the file format."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec

from agrizoo.datasets.shapes import Annotations
from agrizoo.errors import DatasetError, ImageError, UsageError
from agrizoo.files import read_json
from agrizoo.imagery.image import RawImage
from agrizoo.imagery.raster_files import RasterFiles
from agrizoo.imagery.sources import open_image
from agrizoo.imagery.windows import Window
from agrizoo.log import progress

EVERYTHING = "all"
"""The name of the only split of a dataset that is not split."""


@dataclass(frozen=True, eq=False)
class Example:
    image: Path
    label: Path | Annotations | str | None = None
    """A mask file, drawn shapes, a class name, or None."""
    window: Window | None = None
    """If the example is one block of a raster, the window to read."""
    raster: RasterFiles | None = None
    """The raster that the block belongs to."""

    def read(self, bands: Sequence[str] | None) -> RawImage:
        return open_image(self.raster or self.image, bands).read(self.window)


class LabelledSet(NamedTuple):
    name: str
    splits: Mapping[str, Callable[[], list[Example]]]
    """A function that lists each split. It is called on demand, so an error in an unused split is harmless."""
    classes: tuple[str, ...] | None = None
    """The classes that the dataset's own files list, if they do."""
    colours: tuple[int, ...] | None = None
    """The colour of each class in the masks, as 0xRRGGBB."""
    values: tuple[int, ...] | None = None
    """The value of each class in the masks, if those do not count up from 0."""


class ReadOptions(NamedTuple):
    """The user's options for reading the images. See `agrizoo.training.options.Options`."""

    bands: tuple[str, ...] | None = None
    full_scale: float | None = None
    use: tuple[str, ...] | None = None


def for_each[Item, Result](
    items: Sequence[Item], work: Callable[[Item], Result], title: str | None = None, enough: Callable[[], bool] = bool
) -> list[Result]:
    """Call `work` on each item, and then report all the bad files in one error.

    It stops early once `enough()` is true. With a `title`, it shows a progress bar.
    """
    results, problems = [], []
    with progress(title, len(items)) if title else nullcontext(lambda _: None) as show:
        for number, item in enumerate(items, 1):
            try:
                results.append(work(item))
            except (ImageError, DatasetError, UsageError) as error:
                problems.append(str(error))
            show(number)
            if enough():
                break
    if problems:
        raise DatasetError("\n".join(dict.fromkeys(problems)))
    return results


def read_typed[Result](path: Path, kind: type[Result], title: str) -> Result:
    """Read a JSON label file as the type `kind`. `title` names the format in the error."""
    try:
        return msgspec.convert(read_json(path), kind, strict=False)
    except (UsageError, msgspec.ValidationError) as error:
        raise ImageError(f"{path}: it is not {title}. {str(error).rstrip('.')}. Export it again.") from error
