"""The points, the picture and the report that `count_plants` writes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio
import shapely
from PIL import Image, ImageDraw

from agrizoo.fields.plant_files import PlantFile
from agrizoo.fields.plant_mask import PlantMask, power_of_two_above
from agrizoo.fields.plot_labels import PlotLabels
from agrizoo.fields.plot_maps import plot_map
from agrizoo.fields.stand import DOUBLE, Stand
from agrizoo.imagery import html
from agrizoo.imagery.colours import Colour
from agrizoo.imagery.image import Array
from agrizoo.imagery.ogr_paths import ogr_path
from agrizoo.imagery.windows import full_window, spans
from agrizoo.text import csv_lines
from agrizoo.writing import as_output_errors, write_csv

MAX_PICTURES = 24
MIN_SIDE, MAX_SIDE, REPORT_SIDE = 800, 2048, 1200
POINTS_PER_WRITE = 500_000
COLOURS: dict[str, Colour] = {
    "plant": (255, 255, 255),
    "double": (0, 220, 255),
    "between the rows, not counted": (255, 0, 255),
    "gap": (255, 60, 0),
}
LIMITS = (
    "Soil must show between the plants, and each must be at least four pixels wide. Weeds within the row, and where "
    "there are no rows, are counted as plants. Compare the dots with the plants before you trust a count."
)


def write_points(path: Path, stand: Stand, file: PlantFile) -> None:
    """Write a point for each plant: a GeoPackage for a raster, and a table of pixel coordinates for a photo."""
    columns: dict[str, Array] = {}
    if stand.rows:
        columns = {f"next_{file.unit}": stand.distances.round(4), "misses": stand.misses(stand.distances)}
    if file.grid is None:
        cells = (np.ma.masked_invalid(column).tolist() for column in columns.values())  # A masked cell is None.
        values = [*stand.points.T[::-1].tolist(), *cells]
        write_csv(path, csv_lines([["x", "y", *columns], *zip(*values, strict=True)]))
        return
    with as_output_errors(path), ogr_path(path) as target:
        for chunk in spans(slice(0, max(1, len(stand.points))), POINTS_PER_WRITE):
            points = shapely.points(*(file.grid.transform @ tuple(stand.points[chunk].T[::-1])))
            options = {"layer": "plants", "append": chunk.start > 0, "geometry_type": "Point"}
            values = [each[chunk] for each in columns.values()]
            pyogrio.raw.write(
                target, shapely.to_wkb(points), values, list(columns), crs=file.grid.crs.to_wkt(), **options
            )


def draw_stand(mask: PlantMask, stand: Stand, plots: Array | None) -> Image.Image:
    """Return a picture of the mask with a dot on each plant, a line on each gap, and the outlines of the plots."""
    step = power_of_two_above(max(mask.shape) / MAX_SIDE)
    cover = mask.cover(full_window(mask.cells(step)), step)
    bands = [128 * (1 - cover.valid) + shade * cover.plant for shade in (40, 150, 40)]
    picture = Image.merge("RGB", [Image.fromarray(band.clip(0, 255).astype(np.uint8)) for band in bands])
    zoom = power_of_two_above(MIN_SIDE / max(picture.size))
    picture = picture.resize((picture.width * zoom, picture.height * zoom), Image.Resampling.NEAREST)
    pen, scale = ImageDraw.Draw(picture), zoom / step
    for ring in shapely.get_rings(shapely.get_parts(plots)) if plots is not None else ():
        pen.line((shapely.get_coordinates(ring) * scale).clip(-1e5, 1e5).ravel().tolist(), (255, 255, 0))
    # Where the dots would cover each other, only the gaps and the weeds are drawn.
    radius = min(3, int(0.1 * np.sqrt(picture.width * picture.height / max(1, len(stand.points)))))
    dots = {"plant": stand.points if radius else stand.points[:0], "between the rows, not counted": stand.weeds}
    if stand.rows:
        gaps = np.flatnonzero(stand.misses(stand.distances))
        for line in (np.hstack([stand.points[each, ::-1] for each in (gaps, stand.following[gaps])]) * scale).tolist():
            pen.line(line, COLOURS["gap"], max(1, radius - 1))
        dots["double"] = stand.points[stand.distances <= DOUBLE * stand.plant_spacing]
    for name, points in dots.items():
        for row, column in (points * scale).tolist():
            pen.ellipse((column - radius, row - radius, column + radius, row + radius), COLOURS[name])
    return picture


def count_figures(
    name: str, picture: Image.Image, file: PlantFile, stand: Stand, plots: PlotLabels | None, counts: list[int | None]
) -> list[str]:
    """Return the HTML of one mask's picture, and of its map of plots if it has one."""
    small = picture.copy()
    small.thumbnail((REPORT_SIDE, REPORT_SIDE))
    source = html.data_url(small)
    figures = [html.figure(source, f"{name}: {len(stand.points):,} plants", wide=True)]
    if plots and file.grid:
        outlines, names = plots.features.in_pixels(file.grid), [plots.name_of(index) for index in range(len(counts))]
        figures.append(plot_map(source, file.grid.shape, outlines, names, counts, "Plants in each plot", "{:.4g}"))
    return figures


def report_page(results: Sequence[Mapping[str, Any]], figures: list[str], plots: Sequence[Mapping[str, Any]]) -> str:
    """Return `report.html`."""
    legend = "".join(html.swatch(f"#{bytes(colour).hex()}", name) for name, colour in COLOURS.items())
    parts = [
        f"<p>{sum(not row['error'] for row in results)} of {len(results)} masks are counted.</p>",
        html.limits("Limits.", LIMITS),
        "<h2>Results</h2>",
        html.table([{key: row[key] for key in row if key != "output"} for row in results], "results.csv"),
    ]
    if figures:
        parts.append(f"<h2>Images</h2><p>{legend}</p><div class=images>{''.join(figures)}</div>")
    if plots:
        parts += ["<h2>Plots</h2>", html.table(plots, "plots.csv")]
    return html.page("Plant counts", parts)
