"""`lay_out_plots`: make a trial's plots from its four corners, and join them with its field book."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyproj
import shapely

from agrizoo.errors import UsageError, first_line
from agrizoo.fields.field_books import join_field_book
from agrizoo.files import FilePath, as_path
from agrizoo.imagery.vectors import MAX_FEATURES, WGS84, Features, write_features

MAX_SIDE_METRES = 50_000


def lay_out_plots(
    corners: Sequence[Sequence[float]],
    rows: int,
    columns: int,
    out: FilePath,
    *,
    crs: str = WGS84,
    serpentine: bool = False,
    inset: float = 0,
    field_book: FilePath | None = None,
    id_column: str | None = None,
) -> list[dict[str, Any]]:
    """Write a grid of plots, and return the attributes of each.

    Args:
        corners: four (x, y) or (longitude, latitude) points, in order around the trial. Plot 1 is at the first corner,
            and row 1 runs to the second.
        rows, columns: the size of the grid, in plots.
        out: a new `.geojson`, `.gpkg`, `.shp`, `.zip` or `.kml`.
        crs: the CRS of the corners.
        serpentine: number every second row backwards.
        inset: metres to leave out along each edge of each plot, for alleys and border rows.
        field_book: a CSV file with a row for each plot, joined by `row` and `column` if it has both, or by `plot`.
        id_column: the field book's column of plot numbers, which count from 1.
    """
    if min(rows, columns) < 1 or rows * columns > MAX_FEATURES or not 0 <= inset < np.inf:
        raise UsageError(f"--rows and --columns must make 1 to {MAX_FEATURES:,} plots, and --inset must be 0 or more.")
    flat, local = _in_metres(corners, crs)
    down, across = np.meshgrid(np.linspace(0, 1, rows + 1), np.linspace(0, 1, columns + 1), indexing="ij")
    knots = np.stack([(1 - down) * (1 - across), (1 - down) * across, down * across, down * (1 - across)], -1) @ flat
    plots = shapely.polygons(np.stack([knots[:-1, :-1], knots[:-1, 1:], knots[1:, 1:], knots[1:, :-1]], 2))
    row, column = np.indices((rows, columns)) + 1
    if serpentine:
        plots[1::2], column[1::2] = plots[1::2, ::-1], column[1::2, ::-1]
    plots = shapely.buffer(plots.ravel(), -inset, join_style="mitre") if inset else plots.ravel()
    if shapely.is_empty(plots).any():
        raise UsageError(f"An inset of {inset:g} m leaves nothing of a plot. Make it smaller.")
    table = {"plot": list(range(1, plots.size + 1)), "row": row.ravel().tolist(), "column": column.ravel().tolist()}
    if field_book is not None:
        table = join_field_book(table, as_path(field_book), id_column)
    write_features(as_path(out), Features(as_path(out), plots, table, local).to(crs))
    return [dict(zip(table, values, strict=True)) for values in zip(*table.values(), strict=True)]


def _in_metres(corners: Sequence[Sequence[float]], crs: str) -> tuple[Any, str]:
    """Return the corners in a local projection that is centred on the first corner, and that projection's CRS."""
    if np.shape(corners) != (4, 2):
        raise UsageError("--corners takes four points, each as longitude,latitude, or as x,y with --crs.")
    try:
        lon, lat = pyproj.Transformer.from_crs(crs, WGS84, always_xy=True).transform(*np.transpose(corners))
    except pyproj.exceptions.ProjError as error:
        raise UsageError(f"--crs {crs} is not usable ({first_line(error)}). Give a code such as EPSG:32632.") from None
    if not ((np.abs(lon) <= 180) & (np.abs(lat) <= 90)).all():
        raise UsageError(
            f"The corners are not in {crs}. Write longitude before latitude, or give their CRS with --crs."
        )
    local = f"+proj=aeqd +lon_0={lon[0]} +lat_0={lat[0]} +datum=WGS84"
    flat = np.column_stack(pyproj.Transformer.from_crs(WGS84, local, always_xy=True).transform(lon, lat))
    outline = shapely.Polygon(flat)
    if not outline.is_valid or outline.area < 0.999 * outline.convex_hull.area or np.abs(flat).max() > MAX_SIDE_METRES:
        raise UsageError(
            "The corners do not go round a trial. Give them in order, in either direction, and check each."
        )
    return flat, local
