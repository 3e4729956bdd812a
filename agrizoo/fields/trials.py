"""`lay_out_plots`: make a trial's plots from its corners and sizes, and join them with its field book."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
import shapely

from agrizoo.errors import UsageError, first_line, require_choice
from agrizoo.fields.field_books import Table, join_field_book
from agrizoo.fields.trial_grid import STARTS, Axis, from_start, numbering, plot_shapes, rectangle
from agrizoo.files import FilePath, as_path
from agrizoo.imagery.georeferencing import LOCAL_CRS
from agrizoo.imagery.image import Array
from agrizoo.imagery.render import write_jpeg
from agrizoo.imagery.vectors import MAX_FEATURES, WGS84, Features, files_of, write_features
from agrizoo.writing import new_files

MAX_SIDE_METRES = 50_000
METRES = {"m": 1, "ft": 0.3048}


def lay_out_plots(
    corners: Sequence[Sequence[float]],
    rows: int,
    columns: int,
    out: FilePath,
    *,
    crs: str = WGS84,
    plot_width: float | None = None,
    plot_length: float | None = None,
    gap: float | None = None,
    alley: float | None = None,
    inset: float = 0,
    units: str = "m",
    border_rows: int = 0,
    border_columns: int = 0,
    start: str | int = 1,
    serpentine: bool = False,
    by_column: bool = False,
    block_size: int | None = None,
    restart: bool = False,
    range_and_row: bool = False,
    field_book: FilePath | None = None,
    id_column: str | None = None,
    mosaic: FilePath | None = None,
) -> list[dict[str, Any]]:
    """Write a grid of plots, and return the attributes of each.

    Args:
        corners: four (x, y) or (longitude, latitude) points, in order around the trial. Row 1 runs from the first to
            the second. With both sizes of a plot, three points are enough: the first corner, any point along the outer
            edge of row 1, and any point on the side where the trial is.
        rows, columns: the size of the grid in plots, without border plots. Breeders call a row a range.
        out: a new `.geojson`, `.gpkg`, `.shp`, `.zip` or `.kml`.
        crs: the CRS of the corners.
        plot_width, gap: a plot's size along its row, and the space between two plots of a row.
        plot_length, alley: a plot's size across its row, and the space between two rows. With four corners, either
            of each pair follows from the other.
        inset: how much to leave out along each edge of each plot.
        units: the unit of these five lengths, `m` or `ft`.
        border_rows, border_columns: the rows at each end, and the columns at each side, that lie within the corners but
            are not a part of the trial.
        start: the corner of the first plot: 1 to 4 in the order of `corners`, or `nw`, `ne`, `se` or `sw`.
        serpentine: number every second row backwards.
        by_column: number the plots along the columns, and not along the rows.
        block_size: the number of plots in a block. Plots are then numbered 101, 102, ... 201, 202, and so on.
        restart: with `serpentine`, start each block on the same side.
        range_and_row: call the attribute `row` `range`, and `column` `row`, as breeders do.
        field_book: a CSV file with a line for each plot, joined by position if it has one, or by plot number.
        id_column: the field book's column of plot numbers.
        mosaic: an orthomosaic to draw the plots on. The picture is written beside `out`, as `NAME.preview.jpg`.
    """
    path, start = as_path(out), str(start).lower()
    require_choice("--units", units, METRES)
    require_choice("--start", start, STARTS)
    shape = rows + 2 * border_rows, columns + 2 * border_columns
    if min(rows, columns) < 1 or min(border_rows, border_columns) < 0 or shape[0] * shape[1] > MAX_FEATURES:
        raise UsageError(f"The rows, the columns and any border must make 1 to {MAX_FEATURES:,} plots.")
    lengths = plot_length, alley, plot_width, gap
    if 0 in (plot_length, plot_width) or not all(0 <= (each or 0) < MAX_SIDE_METRES for each in (*lengths, inset)):
        raise UsageError("The size of a plot must be above 0, and --alley, --gap and --inset must be 0 or more.")
    plot_length, alley, plot_width, gap = (each and each * METRES[units] for each in lengths)
    down, across = Axis(shape[0], plot_length, alley, "--plot-length"), Axis(shape[1], plot_width, gap, "--plot-width")

    crs = LOCAL_CRS if crs == "local" else crs
    flat, local = _in_metres(corners, crs)
    if len(flat) == 3:
        flat = rectangle(flat, down, across)
    _require_outline(flat)
    grid = plot_shapes(from_start(flat, start), down, across)
    order = numbering(
        (rows, columns), serpentine=serpentine, by_column=by_column, block_size=block_size, restart=restart
    )
    places = order["row"] - 1 + border_rows, order["column"] - 1 + border_columns
    plots = shapely.buffer(grid[places], -inset * METRES[units], join_style="mitre") if inset else grid[places]
    if shapely.is_empty(plots).any():
        raise UsageError(f"An inset of {inset:g} {units} leaves nothing of a plot. Make it smaller.")

    table = {name: values.tolist() for name, values in order.items()}
    if field_book is not None:
        table = join_field_book(table, as_path(field_book), id_column)
    features = Features(path, plots, _as_range_and_row(table) if range_and_row else table, local)
    files = [*files_of(path), *([] if mosaic is None else [picture_path(path)])]
    with new_files(files, request=(corners, rows, columns)) as drafts:
        if mosaic is not None:
            from agrizoo.fields.trial_picture import draw_trial

            borders = Features(path, np.delete(grid.ravel(), np.ravel_multi_index(places, shape)), {}, local)
            picture = draw_trial(as_path(mosaic), features, list(map(str, table["plot"])), borders)
            write_jpeg(picture, drafts[picture_path(path)])
        write_features(drafts[path], features.to(crs))
    attributes = features.attributes
    return [dict(zip(attributes, values, strict=True)) for values in zip(*attributes.values(), strict=True)]


def picture_path(out: Path) -> Path:
    """Return the path of the picture that goes with a file of plots."""
    return out.with_suffix(".preview.jpg")


def _in_metres(corners: Sequence[Sequence[float]], crs: str) -> tuple[Array, str]:
    """Return the corners in a local projection that is centred on the first corner, and that projection's CRS."""
    if np.shape(corners) not in ((3, 2), (4, 2)):
        raise UsageError(
            "--corners takes four points, or three with the size of a plot. "
            "Write each as longitude,latitude, or as x,y with --crs."
        )
    try:
        if (given := pyproj.CRS(crs)).is_engineering:
            return np.multiply(corners, given.axis_info[0].unit_conversion_factor), LOCAL_CRS
        lon, lat = pyproj.Transformer.from_crs(crs, WGS84, always_xy=True).transform(*np.transpose(corners))
    except pyproj.exceptions.ProjError as error:
        raise UsageError(f"--crs {crs} is not usable ({first_line(error)}). Give a code such as EPSG:32632.") from None
    if not ((np.abs(lon) <= 180) & (np.abs(lat) <= 90)).all():
        raise UsageError(
            f"The corners are not in {crs}. Write longitude before latitude, or give their CRS with --crs."
        )
    local = f"+proj=aeqd +lon_0={lon[0]} +lat_0={lat[0]} +datum=WGS84"
    flat = np.column_stack(pyproj.Transformer.from_crs(WGS84, local, always_xy=True).transform(lon, lat))
    return flat, local


def _require_outline(corners: Array) -> None:
    outline = shapely.Polygon(corners)
    is_convex = outline.is_valid and outline.area >= 0.999 * outline.convex_hull.area
    if not is_convex or np.abs(corners - corners[0]).max() > MAX_SIDE_METRES:
        raise UsageError(
            "The corners do not go round a trial. Give them in order, in either direction, and check each."
        )


def _as_range_and_row(table: Table) -> Table:
    """Rename `row` to `range` and `column` to `row`. A field book's own Range and Row are kept only if they differ."""
    ours = {"range": table["row"], "row": table["column"]}
    renamed = {"plot": table["plot"], **ours}
    for title, values in table.items():
        same = ours.get(title.casefold().removeprefix("book_"))
        if title not in ("plot", "row", "column") and (same is None or list(map(str, same)) != values):
            while title.casefold() in map(str.casefold, renamed):
                title = f"book_{title}"
            renamed[title] = values
    return renamed
