"""`agrizoo height`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from agrizoo.cli.reporting import Report


def command(
    surface: Annotated[Path, Argument(help="A surface model (DSM) of the crop, as a GeoTIFF.")],
    plots: Annotated[Path, Option(help="Polygons to measure: GeoJSON, GeoPackage, shapefile or KML.")],
    out: Annotated[Path, Option(help="The folder for the table and the report.")],
    ground: Annotated[Path | None, Option(help="A model of the ground (DTM), on any grid.")] = None,
    mask: Annotated[Path | None, Option(help="A mask whose soil gives the ground, or levels --ground.")] = None,
    z_unit: Annotated[str | None, Option(help="m, cm, mm or ft, if a model does not state its unit.")] = None,
) -> Report:
    """Measure the height and the volume of the crop in each plot."""
    from agrizoo.fields.heights import REPORT, TABLE, measure_heights

    rows = measure_heights(surface, out, plots=plots, ground=ground, mask=mask, z_unit=z_unit)
    measured = sum(row["height_p95_m"] is not None for row in rows)
    return Report(
        {"plots": str(out / TABLE), "report": str(out / REPORT), "results": rows},
        f"{measured} of {len(rows)} plots are measured. See {out / TABLE}, {out / REPORT}.",
    )
