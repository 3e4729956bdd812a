"""`find_rows`: find the crop rows in a mask, and split its plants into crop and weed."""

import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from agrizoo.errors import ImageError, UsageError
from agrizoo.fields.plant_files import PlantFile, open_plants
from agrizoo.fields.plant_mask import power_of_two_above
from agrizoo.fields.row_lines import RowTracer, mean_wave
from agrizoo.fields.row_waves import MIN_CELLS, survey
from agrizoo.fields.row_weeds import ROW_CLASSES, UNKNOWN, WEED, WeedFinder
from agrizoo.files import FilePath, as_path
from agrizoo.imagery.colours import Role, class_colours
from agrizoo.imagery.geotiffs import write_mask_rows
from agrizoo.imagery.image import Grid
from agrizoo.imagery.masks import Mask, count_values
from agrizoo.imagery.render import mask_image, write_jpeg, write_png
from agrizoo.imagery.windows import Shape
from agrizoo.log import progress
from agrizoo.writing import new_files

LIMIT = "Weeds within the row are not seen: they are in the class crop."
COLOURS = class_colours(ROW_CLASSES) | {UNKNOWN: (255, 255, 0)}
PREVIEW_SIDE = 2048


def find_rows(
    mask: FilePath, out: FilePath, *, spacing: float | None = None, classes: str | Sequence[str] | None = None
) -> dict[str, Any]:
    """Find the crop rows in a mask, and write a mask with the classes `soil`, `crop`, `weed` and `unknown`.

    Plants between the rows are weeds, and plants in a part without rows are unknown. Weeds within a row are not seen.
    An ImageError is raised if the mask has no rows at all.

    Args:
        mask: a mask that `predict` wrote, for a raster or for a photo.
        out: a new `.tif` file or, for a photo, a `.png`. A picture of it is written beside it, as `.preview.jpg`.
        spacing: the distance between rows, in metres, or in pixels in a photo. By default it is measured.
        classes: the names or numbers of the classes that are plants. By default, all but the background.

    Returns:
        The `angle` of the rows in degrees clockwise from grid north, and their `spacing` in the `unit` `m` or `px`.
        `crop_percent`, `weed_percent` and `unknown_percent` are percentages of the pixels that have data. `files` are
        the mask and its picture, and `limits` says what the method cannot see.
    """
    path, out = as_path(mask), as_path(out)
    if spacing is not None and not 0 < spacing < math.inf:
        raise UsageError("--spacing must be above 0.")
    preview_path = out.with_name(f"{out.stem}.preview.jpg")
    with open_plants(path, classes, set(Role) - {Role.BACKGROUND}) as file:
        suffixes = (".tif", ".tiff") if file.grid else (".png", ".tif", ".tiff")
        if out.suffix.lower() not in suffixes:
            raise UsageError(f"{out}: for this mask, --out must end in {' or '.join(suffixes[:-1])}.")
        with new_files([out, preview_path], request=(mask, spacing, classes)) as drafts:
            if not (main := survey(file.mask, spacing)):
                raise _no_rows_error(path, file, spacing)
            finder, tally = WeedFinder(RowTracer(file.mask, main)), _Tally(file.mask.shape)
            _write(drafts[out], tally.adding(finder.strips()), file)
            if not (rows := mean_wave(finder.waves, finder.weights)):
                raise _no_rows_error(path, file, spacing)
            write_jpeg(tally.preview(), drafts[preview_path])
    percentages = (100 * tally.counts / tally.counts.sum()).tolist()
    return {
        "angle": file.angle_of(rows),
        "spacing": rows.spacing,
        "unit": file.unit,
        **{f"{name}_percent": percent for name, percent in zip(ROW_CLASSES, percentages, strict=True)},
        "files": [str(out), str(preview_path)],
        "limits": LIMIT,
    }


def _no_rows_error(path: Path, file: PlantFile, spacing: float | None) -> ImageError:
    apart = "" if spacing is None else f" about {spacing:g} {file.unit} apart"
    return ImageError(
        f"{path}: no rows{apart} were found in it. They must be straight, at least four, and {MIN_CELLS} pixels or "
        "more apart, with soil between them. Without rows, train a model on your own crop and weeds."
    )


def _write(path: Path, strips: Iterable[Mask], file: PlantFile) -> None:
    if path.suffix.lower() == ".png":
        write_png(mask_image(np.vstack(list(strips)), COLOURS), path, ROW_CLASSES)
    else:
        grid = file.grid or Grid(file.mask.shape, None, None)
        write_mask_rows(path, strips, grid, ROW_CLASSES, COLOURS, lambda: file.tags)


class _Tally:
    """Counts the classes in the strips of a mask as they pass, and keeps a small copy."""

    def __init__(self, shape: Shape) -> None:
        self._height, self._step = shape[0], power_of_two_above(max(shape) / PREVIEW_SIDE)
        self._small: list[Mask] = []
        self.counts = np.zeros(len(ROW_CLASSES))

    def adding(self, strips: Iterable[Mask]) -> Iterator[Mask]:
        step, done = self._step, 0
        with progress("Following the rows", self._height) as show:
            for strip in strips:
                self.counts += count_values(strip)[: len(ROW_CLASSES)]
                small = strip[::step, ::step].copy()
                # A weed that is smaller than a pixel of the picture must still show.
                weeds = np.array([(strip[top : top + step] == WEED).any(0) for top in range(0, len(strip), step)])
                small[np.logical_or.reduceat(weeds, range(0, strip.shape[1], step), 1)] = WEED
                self._small.append(small)
                show(done := done + len(strip))
                yield strip

    def preview(self) -> Image.Image:
        return mask_image(np.vstack(self._small), COLOURS).convert("RGB")
