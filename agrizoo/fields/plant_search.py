"""Find the plants of one mask: their size, their centres and their rows."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from agrizoo.errors import ImageError
from agrizoo.fields.plant_centres import CentreFinder
from agrizoo.fields.plant_files import PlantFile
from agrizoo.fields.plant_mask import PlantMask
from agrizoo.fields.plant_rows import find_stand
from agrizoo.fields.plant_width import typical_width
from agrizoo.fields.row_lines import RowTracer
from agrizoo.fields.row_waves import survey
from agrizoo.fields.stand import Stand
from agrizoo.imagery.colours import Role, class_roles
from agrizoo.imagery.masks import CENTRE_SUFFIX
from agrizoo.imagery.windows import full_window
from agrizoo.log import log

MIN_PIXELS = 2
CLEAR_ROWS = 0.5
"""The `Wave.strength` from which the rows show reliably where the crop ends."""
MAX_OUTSIDE = 0.02
"""If more of the plant cover than this is outside the rows, it may be grass or trees, and is checked on its own."""


class Lengths(NamedTuple):
    """The lengths that a user may give. Each is measured if it is None."""

    size: float | None
    spacing: float | None
    plant_spacing: float | None


def find_plants(path: Path, file: PlantFile, given: Lengths) -> tuple[Stand, float | None]:
    """Return the stand, and the width of a typical plant. Raise an ImageError if the plants cannot be told apart."""
    mask, nothing = file.mask, np.zeros((0, 2))
    _require_sensible(path, file, given)
    if file.tags:
        log.warning("%s: a part of it is unlike the model's training data, and the plants there are not counted.", path)
    is_weed = Role.PROBLEM in class_roles(("soil", *file.classes))
    main = None if is_weed else survey(mask, given.spacing)
    if given.spacing and not main:
        log.warning("%s: no rows about %g %s apart were found in it.", path, given.spacing, file.unit)
    tracer = main and RowTracer(mask, main)
    is_marks = bool(file.classes) and all(name.endswith(CENTRE_SUFFIX) for name in file.classes)
    if tracer and not is_marks:
        mask = _without_grass(path, tracer, given.size)
    if (width := given.size or typical_width(mask)) is None:
        return Stand(nothing, nothing, mask.pixel), None
    finder = CentreFinder(mask, width, is_marks)
    if finder.is_closed and not (given.size or is_marks):
        raise ImageError(
            f"{path}: its plants have grown together, so they cannot be counted. Use an earlier flight, train a model "
            "on a box or point for each plant, or pass --size with the width of one plant to count all the same."
        )
    points = finder.centres()
    if tracer is None:
        return Stand(points, nothing, mask.pixel), width
    return find_stand(tracer, points, width, given.plant_spacing), width


def _require_sensible(path: Path, file: PlantFile, given: Lengths) -> None:
    mask = file.mask
    if not mask.has_data():
        raise ImageError(f"{path}: none of its pixels has data.")
    low, high = MIN_PIXELS * max(mask.pixel), max(np.multiply(mask.shape, mask.pixel))
    for name, length in given._asdict().items():
        if length is not None and not low <= length <= high:
            raise ImageError(
                f"{path}: for this mask, --{name.replace('_', '-')} must be from {low:.3g} to {high:.4g} {file.unit}, "
                f"not {length:g}."
            )


def _without_grass(path: Path, tracer: RowTracer, size: float | None) -> PlantMask:
    """Return the mask without its plants outside the rows, if those have grown together, as grass and hedges do."""
    mask = tracer.mask
    if tracer.main.strength < CLEAR_ROWS:
        return mask
    among_rows, side = tracer.map_rows()
    step = max(side, mask.overview_step)
    cover = mask.cover(full_window(mask.cells(step)), step).plant
    if cover[~among_rows[:: step // side, :: step // side]].sum() < MAX_OUTSIDE * cover.sum():
        return mask
    in_rows = mask.only(among_rows, side)
    if (width := size or typical_width(in_rows)) and CentreFinder(mask.only(~among_rows, side), width).is_closed:
        log.warning("%s: its plants outside the rows have grown together, as grass does. They are not counted.", path)
        return in_rows
    return mask
