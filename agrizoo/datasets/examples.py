"""An image with its label, and a set of them, whatever form they were found in."""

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
from agrizoo.imagery.sources import RasterSource, read_image
from agrizoo.imagery.windows import Window
from agrizoo.log import progress

EVERYTHING = "all"


@dataclass(frozen=True, eq=False)
class Example:
    image: Path
    label: Path | Annotations | str | None = None
    """A mask file, shapes, the name of a class, or nothing."""
    window: Window | None = None
    """For a block of a raster, which is read alone."""
    mosaic: RasterSource | None = None
    """That raster."""

    def read(self, bands: Sequence[str] | None) -> RawImage:
        if not (self.mosaic and self.window):
            return read_image(self.image, bands)
        with self.mosaic.open(bands) as read:
            return read(self.window)


class LabelledSet(NamedTuple):
    name: str
    splits: Mapping[str, Callable[[], list[Example]]]
    """Each is listed when it is needed, so that a fault in one that is not used stops nothing."""
    classes: tuple[str, ...] | None = None
    """As the set's own files list them."""
    colours: tuple[int, ...] | None = None
    """The colour of each class in the masks, as 0xRRGGBB."""


class Reading(NamedTuple):
    """What the user said of the images."""

    bands: tuple[str, ...] | None = None
    full_scale: float | None = None
    use: tuple[str, ...] | None = None


def for_each[Item, Result](
    items: Sequence[Item], work: Callable[[Item], Result], title: str | None = None, enough: Callable[[], bool] = bool
) -> list[Result]:
    """Do `work` on every item, or until `enough()`, and then name all bad files at once. A `title` shows progress."""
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
    """A label file in JSON."""
    try:
        return msgspec.convert(read_json(path), kind, strict=False)
    except (UsageError, msgspec.ValidationError) as error:
        raise ImageError(f"{path}: it is not {title}. {str(error).rstrip('.')}. Export it again.") from error
