"""`agrizoo count`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from agrizoo.cli.reporting import Report, status_of


def command(
    masks: Annotated[list[Path], Argument(help="Masks that `predict` or `rows` wrote, and folders.", readable=False)],
    out: Annotated[Path, Option(help="The folder for the tables, the points and the report.")],
    plots: Annotated[Path | None, Option(help="Polygons to count in: GeoJSON, GeoPackage, shapefile or KML.")] = None,
    classes: Annotated[
        list[str] | None, Option("--class", help="A class to count. By default, all but background and weeds.")
    ] = None,
    size: Annotated[float | None, Option(help="The width of a typical plant. By default, measured.")] = None,
    spacing: Annotated[float | None, Option(help="The distance between rows. By default, measured.")] = None,
    plant_spacing: Annotated[
        float | None, Option(help="The intended distance between plants in a row. By default, measured.")
    ] = None,
) -> Report:
    """Count the plants in masks, and the gaps in their rows. Lengths are in metres, or pixels in a photo."""
    from agrizoo.fields.counting import PLOT_TABLE, REPORT, TABLE, count_plants

    rows = count_plants(
        masks, out, plots=plots, classes=classes, size=size, spacing=spacing, plant_spacing=plant_spacing
    )
    files = {"table": TABLE, "plots": PLOT_TABLE, "report": REPORT}
    written = {key: str(out / name) for key, name in files.items() if plots or key != "plots"}
    counts = [row["plants"] for row in rows if not row["error"]]
    text = f"{sum(counts):,} plants in {len(counts)} of {len(rows)} masks. See {', '.join(written.values())}."
    return Report(written | {"results": rows}, text if counts else "", status_of(rows))
