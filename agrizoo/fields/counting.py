"""`count_plants`: count the plants in masks, and write tables, points and a report."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from affine import Affine

from agrizoo.errors import AgrizooError, ImageError, UsageError
from agrizoo.fields.count_outputs import MAX_PICTURES, count_figures, draw_stand, report_page, write_points
from agrizoo.fields.plant_files import PlantFile, open_plants
from agrizoo.fields.plant_mask import PlantMask, power_of_two_above
from agrizoo.fields.plant_search import Lengths, find_plants
from agrizoo.fields.plot_labels import PlotLabels
from agrizoo.fields.stand import CHUNK, Stand
from agrizoo.files import FilePath, as_path
from agrizoo.imagery.colours import Role
from agrizoo.imagery.coverage import covered, window_of
from agrizoo.imagery.image import Array
from agrizoo.imagery.raster_files import find_raster
from agrizoo.imagery.render import write_jpeg
from agrizoo.imagery.search import find_files
from agrizoo.imagery.windows import spans
from agrizoo.log import log, progress
from agrizoo.results_folder import ResultsFolder, with_suffixes

type Row = dict[str, Any]
TABLE, PLOT_TABLE, REPORT = "results.csv", "plots.csv", "report.html"
PLOT_COLUMNS = (
    *("plants", "valid_percent", "row_length_m", "plants_per_m", "plants_per_ha"),
    *("doubles", "misses", "gaps", "gap_length_m"),
)
PLOT_CELLS = 256
"""A plot's valid fraction is measured on at most this many cells along each side."""


@dataclass(frozen=True)
class _Settings:
    classes: str | Sequence[str] | None
    lengths: Lengths
    plots: PlotLabels | None


def count_plants(
    masks: FilePath | Sequence[FilePath],
    out: FilePath,
    *,
    plots: FilePath | None = None,
    classes: str | Sequence[str] | None = None,
    size: float | None = None,
    spacing: float | None = None,
    plant_spacing: float | None = None,
) -> list[Row]:
    """Count the plants in masks, and write `results.csv`, `report.html`, and a point for each plant.

    Lengths are in metres, or in pixels for a photo. Each of the three is measured unless it is given.

    Args:
        masks: masks that `predict` or `rows` wrote, and folders to search for them.
        out: the folder for the results.
        plots: a file of polygons. Each gets a row in `plots.csv`.
        classes: the names or numbers of the classes to count. By default, all but background, weeds and disease.
        size: the width of a typical plant.
        spacing: the distance between rows.
        plant_spacing: the intended distance between plants in a row, by which doubles and misses are defined.

    Returns:
        The rows of `results.csv`. A mask that could not be counted has an `error`.
    """
    if not all(length is None or 0 < length < math.inf for length in (size, spacing, plant_spacing)):
        raise UsageError("--size, --spacing and --plant-spacing must be above 0.")
    out, stems = as_path(out), _find_masks([masks] if isinstance(masks, str | os.PathLike) else masks)
    labels = None if plots is None else _read_plots(as_path(plots), list(stems))
    settings = _Settings(classes, Lengths(size, spacing, plant_spacing), labels)
    rows: dict[tuple[Path, ...], list[Row]] = {}
    plot_rows: dict[tuple[Path, ...], list[Row]] = {}
    figures: list[str] = []
    with ResultsFolder(out, "count") as folder, progress("Counting", len(stems)) as show:
        folder.require_summaries(TABLE, REPORT, *([PLOT_TABLE] if labels else []))
        for path, stem in stems.items():
            row: Row = {"file": str(path), "output": None, "error": None, "plants": None}
            rows[path,], plot_rows[path,] = [row], labels.rows(str(path)) if labels else []
            try:
                found = _count(path, out / stem, folder, settings, row, plot_rows[path,])
                figures += found if len(rows) <= MAX_PICTURES else []
            except AgrizooError as error:
                row["error"] = str(error)
                log.error("Error: %s", error)
            show(len(rows))
        failed = [inputs for inputs, [row] in rows.items() if row["error"]]
        results = [row for [row] in rows.values()]
        if len(failed) < len(rows) or not folder.has_figures(TABLE):
            folder.write_table(TABLE, rows, failed)
            if labels:
                cells = {(*inputs, labels.path): labels.cells(each) for inputs, each in plot_rows.items()}
                folder.write_table(PLOT_TABLE, cells, [(*inputs, labels.path) for inputs in failed])
            folder.write_summary(
                REPORT, report_page(results, figures, [r for each in plot_rows.values() for r in each])
            )
    return results


def _find_masks(inputs: Sequence[FilePath]) -> dict[Path, Path]:
    """Return each mask once, with the stem of its results within the output folder."""
    found: dict[Path, tuple[Path, Path]] = {}
    for given in map(as_path, inputs):
        paths = find_files(given, (".png", ".tif", ".tiff")) if given.is_dir() else [given]
        if not paths:
            raise UsageError(f"{given} holds no .png or .tif masks. Pass the folder that `predict` wrote.")
        for path in paths:
            name = path.relative_to(given) if given.is_dir() else Path(path.name)
            found.setdefault(path.resolve(), (path, name.parent / name.stem))
    if not found:
        raise UsageError("There is no mask to count.")
    return dict(found.values())


def _read_plots(path: Path, masks: list[Path]) -> PlotLabels:
    labels = PlotLabels(path, PLOT_COLUMNS)
    grids = [raster.grid for raster in map(find_raster, masks) if raster]
    if not grids:
        raise UsageError(f"{path}: plots need a georeferenced mask, and no input has both a CRS and a transform.")
    if not any(map(labels.lie_on, grids)):
        raise ImageError(
            f"{path}: none of its plots lies on a mask. Check its CRS, and that longitude and latitude are not swapped."
        )
    return labels


def _count(path: Path, stem: Path, folder: ResultsFolder, settings: _Settings, row: Row, plots: list[Row]) -> list[str]:
    """Count one mask, write its files, fill in its `row` and those of its `plots`, and return its figures as HTML."""
    with open_plants(path, settings.classes, (Role.CROP, Role.UNKNOWN)) as file:
        stand, width = find_plants(path, file, settings.lengths)
        figures, outlines = _figures(stand, file, width), None
        if settings.plots and file.grid:
            outlines = settings.plots.features.in_pixels(file.grid)
            for plot, measured in zip(plots, _measure_plots(outlines, stand, file.mask), strict=True):
                plot |= dict.fromkeys(PLOT_COLUMNS) | measured
        picture = draw_stand(file.mask, stand, outlines)
    suffixes = [".plants.gpkg" if file.grid else ".plants.csv", ".plants.jpg"]
    stem = folder.free_stem(stem, suffixes, [path])
    points_path, picture_path = paths = with_suffixes(stem, suffixes)
    write_points(folder.draft(points_path), stand, file)
    write_jpeg(picture, folder.draft(picture_path))
    folder.commit(stem, paths, [path])
    row |= {"output": str(points_path)} | figures
    return count_figures(str(path), picture, file, stand, settings.plots, [plot.get("plants") for plot in plots])


def _figures(stand: Stand, file: PlantFile, width: float | None) -> Row:
    """Return the columns of `results.csv`."""
    row: Row = {"plants": len(stand.points), f"plant_size_{file.unit}": width}
    if stand.rows:
        row |= {
            "between_rows": len(stand.weeds),
            "outside_rows": int(np.isnan(stand.directions).sum()),
            "row_angle": file.angle_of(stand.rows),
            f"row_spacing_{file.unit}": stand.rows.spacing,
            f"plant_spacing_{file.unit}": stand.plant_spacing,
        }
    return row | _in_units(stand.measure(np.arange(len(stand.points))), stand, file.unit)


def _in_units(measured: Row, stand: Stand, unit: str) -> Row:
    """Return the figures of `Stand.measure` under their column names. A photo has no metres, and so no density."""
    if not (measured and stand.rows):
        return {}
    row = {f"row_length_{unit}": measured["row_length"]}
    if unit == "m":
        per_metre = measured["plants_per_length"]
        row |= {"plants_per_m": per_metre, "plants_per_ha": round(10_000 * per_metre / stand.rows.spacing)}
    row |= {name: measured[name] for name in ("doubles", "misses", "gaps")}
    return row | {f"gap_length_{unit}": measured["gap_length"]}


def _measure_plots(outlines: Array, stand: Stand, mask: PlantMask) -> list[Row]:
    """Return the columns of `plots.csv` for polygons in pixel coordinates. A plant counts where its centre is."""
    outlines = shapely.make_valid(outlines, method="structure", keep_collapsed=False)
    tree, pairs = shapely.STRtree(outlines), [np.zeros((2, 0), int)]
    for chunk in spans(slice(0, len(stand.points)), CHUNK):
        # The shift keeps a centre off the line between two plots, where it would be in both.
        found = tree.query(shapely.points(stand.points[chunk, ::-1] + [1e-3, 2e-3]), predicate="intersects")
        pairs.append(found + np.array([[chunk.start], [0]]))
    plants, plots = np.hstack(pairs)
    groups = np.split(plants[np.lexsort((plants, plots))], np.bincount(plots, minlength=len(outlines)).cumsum()[:-1])
    rows: list[Row] = []
    for outline, members in zip(outlines, groups, strict=True):
        if seen := _valid_fraction(outline, mask):
            figures = _in_units(stand.measure(members, outline, seen), stand, "m")
            rows.append({"plants": len(members), "valid_percent": 100 * seen} | figures)
        else:
            rows.append({})
    return rows


def _valid_fraction(outline: Any, mask: PlantMask) -> float:
    """Return the part of a plot that has data."""
    inside = outline.intersection(shapely.box(0, 0, *mask.shape[::-1]))
    if not inside.area:
        return 0
    left, top, right, bottom = inside.bounds
    step = max(mask.overview_step, power_of_two_above(max(right - left, bottom - top) / PLOT_CELLS))
    if not (cells := window_of(np.divide(inside.bounds, step), mask.cells(step))):
        return 0
    valid = mask.cover(cells, step).valid
    if valid.min() < 1:
        valid = valid[covered(inside, cells, Affine.scale(step))]
    return float(valid.mean()) * inside.area / outline.area if valid.size else 0
