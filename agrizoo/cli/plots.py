"""`agrizoo plots`."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from agrizoo.cli.reporting import Report
from agrizoo.errors import UsageError

SETTINGS = {"ignore_unknown_options": True}
"""A corner with a negative longitude or latitude must not be parsed as an option."""


def command(
    corners: Annotated[
        str,
        Option(
            help="Four longitude,latitude points in order around the trial, or three with the size of a plot. "
            "The first row or range joins the first two."
        ),
    ],
    out: Annotated[Path, Option(help="A new .geojson, .gpkg, .shp, .zip or .kml.")],
    more_corners: Annotated[list[str] | None, Argument(hidden=True, metavar="")] = None,
    rows: Annotated[int | None, Option(help="The number of rows. With --ranges, the plots in a range.")] = None,
    columns: Annotated[int | None, Option(help="The number of plots in a row.")] = None,
    ranges: Annotated[int | None, Option(help="The number of ranges, for a trial in Range and Row.")] = None,
    crs: Annotated[str, Option(help="The CRS of the corners, such as EPSG:32632 for x,y.")] = "EPSG:4326",
    plot_width: Annotated[float | None, Option(help="A plot's size along the first side.")] = None,
    plot_length: Annotated[float | None, Option(help="A plot's size from alley to alley.")] = None,
    gap: Annotated[float | None, Option(help="The space between two plots side by side.")] = None,
    alley: Annotated[float | None, Option(help="The space between two ranges.")] = None,
    inset: Annotated[float, Option(help="How much to leave out along each edge of each plot.")] = 0,
    units: Annotated[str, Option(help="The unit of these five lengths: m or ft.")] = "m",
    border_ends: Annotated[int, Option(help="Ranges of border plots before the first and after the last.")] = 0,
    border_sides: Annotated[int, Option(help="Border plots on each side of every range.")] = 0,
    start: Annotated[str, Option(help="The corner of the first plot: 1 to 4, or nw, ne, se or sw.")] = "1",
    serpentine: Annotated[bool, Option("--serpentine", help="Number every second line backwards.")] = False,
    by_column: Annotated[bool, Option("--by-column", help="Number from range to range first.")] = False,
    block_size: Annotated[int | None, Option(help="Plots in a block, numbered 101, 102, ... 201.")] = None,
    restart: Annotated[bool, Option("--restart", help="Start each serpentine block on the same side.")] = False,
    field_book: Annotated[Path | None, Option(help="A CSV file with each plot's number or position.")] = None,
    id_column: Annotated[str | None, Option(help="The field book's column of plot numbers.")] = None,
    mosaic: Annotated[Path | None, Option(help="An orthomosaic to draw the plots on, as a check.")] = None,
) -> Report:
    """Lay out a trial's plots from its corners."""
    from agrizoo.fields.trials import lay_out_plots, picture_path

    words = [word for word in re.split(r"[\s,;]+", " ".join([corners, *(more_corners or ())])) if word]
    try:
        numbers = list(map(float, words))
        points = list(zip(numbers[::2], numbers[1::2], strict=True))
    except ValueError:
        raise UsageError(f"--corners takes four pairs of numbers, not {' '.join(words)}.") from None
    counts = [count for count in (ranges, rows, columns) if count is not None]
    if len(counts) != 2:
        raise UsageError("Give the size of the trial as --rows and --columns, or as --ranges and --rows.")
    plots = lay_out_plots(
        points,
        counts[0],
        counts[1],
        out,
        crs=crs,
        plot_width=plot_width,
        plot_length=plot_length,
        gap=gap,
        alley=alley,
        inset=inset,
        units=units,
        border_rows=border_ends,
        border_columns=border_sides,
        start=start,
        serpentine=serpentine,
        by_column=by_column,
        block_size=block_size,
        restart=restart,
        range_and_row=ranges is not None,
        field_book=field_book,
        id_column=id_column,
        mosaic=mosaic,
    )
    document = {"file": str(out), "plots": plots} | ({"picture": str(picture_path(out))} if mosaic else {})
    advice = f"Check them in {picture_path(out)}, then pass" if mosaic else "Pass"
    return Report(document, f"{len(plots)} plots are in {out}. {advice} it to `predict --plots`.")
