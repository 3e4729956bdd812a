"""`agrizoo growth`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from agrizoo.cli.reporting import Report


def command(
    tables: Annotated[list[Path], Argument(help="CSV tables with a line for each plot and flight, such as plots.csv.")],
    out: Annotated[Path, Option(help="The folder for the tables and the report.")],
    trait: Annotated[str | None, Option(help="The column to follow. By default, cover, or else height.")] = None,
    planted: Annotated[str | None, Option(help="The date of planting, such as 2026-05-01, which is day 0.")] = None,
    dates: Annotated[
        list[str] | None, Option("--date", help="The date of each table in turn, if the tables do not say it.")
    ] = None,
    id_column: Annotated[str | None, Option(help="The column that names the plot.")] = None,
) -> Report:
    """Join several flights, and find each plot's emergence, full canopy and area under the curve."""
    from agrizoo.fields.growth import CURVES, REPORT, TABLE, measure_growth

    rows = measure_growth(tables, out, trait=trait, planted=planted, dates=dates or (), id_column=id_column)
    written = {"table": str(out / TABLE), "curves": str(out / CURVES), "report": str(out / REPORT)}
    flights = max(row["flights"] for row in rows)
    return Report(
        written | {"results": rows}, f"{len(rows)} plots, {flights} flights. See {', '.join(written.values())}."
    )
