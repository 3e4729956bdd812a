"""`agrizoo predict`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from agrizoo.cli.options import Bands, Device, Engine, FullScale, Model, Precision
from agrizoo.cli.reporting import Report, status_of


def command(
    model: Model,
    inputs: Annotated[list[Path], Argument(help="Photos, and folders to search.", readable=False)],
    out: Annotated[Path, Option(help="The folder for the masks, the overlays and results.csv.")],
    bands: Bands = None,
    full_scale: FullScale = None,
    engine: Engine = "auto",
    device: Device = "auto",
    precision: Precision = "auto",
) -> Report:
    """Write a mask and an overlay for each photo, and a table of cover."""
    from agrizoo.inference.folders import TABLE, predict

    rows = predict(
        model, inputs, out, bands=bands, full_scale=full_scale, engine=engine, device=device, precision=precision
    )
    text = f"{sum(not row['error'] for row in rows)} of {len(rows)} done. The figures are in {out / TABLE}."
    return Report({"table": str(out / TABLE), "results": rows}, text, status_of(rows))
