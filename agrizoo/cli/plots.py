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
        str, Option(help="Four longitude,latitude points in order around the trial. Row 1 joins the first two.")
    ],
    rows: Annotated[int, Option(help="The number of rows.")],
    columns: Annotated[int, Option(help="The number of plots in a row.")],
    out: Annotated[Path, Option(help="A new .geojson, .gpkg, .shp, .zip or .kml.")],
    more_corners: Annotated[list[str] | None, Argument(hidden=True, metavar="")] = None,
    field_book: Annotated[Path | None, Option(help="A CSV file with `plot`, or with `row` and `column`.")] = None,
    id_column: Annotated[str | None, Option(help="The field book's column of plot numbers.")] = None,
    crs: Annotated[str, Option(help="The CRS of the corners, such as EPSG:32632 for x,y.")] = "EPSG:4326",
    serpentine: Annotated[bool, Option("--serpentine", help="Number every second row backwards.")] = False,
    inset: Annotated[float, Option(help="Metres to leave out along each edge of each plot.")] = 0,
) -> Report:
    """Lay out a trial's plots from its four corners."""
    from agrizoo.fields.trials import lay_out_plots

    words = [word for word in re.split(r"[\s,;]+", " ".join([corners, *(more_corners or ())])) if word]
    try:
        numbers = list(map(float, words))
        points = list(zip(numbers[::2], numbers[1::2], strict=True))
    except ValueError:
        raise UsageError(f"--corners takes four pairs of numbers, not {' '.join(words)}.") from None
    plots = lay_out_plots(
        points,
        rows,
        columns,
        out,
        crs=crs,
        serpentine=serpentine,
        inset=inset,
        field_book=field_book,
        id_column=id_column,
    )
    return Report({"file": str(out), "plots": plots}, f"{len(plots)} plots are in {out}. Pass it to `predict --plots`.")
