"""`agrizoo predict`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from agrizoo.cli.options import Bands, Device, Engine, FullScale, Model, Network, Precision, model_name
from agrizoo.cli.reporting import Report, status_of


def command(
    model: Model,
    inputs: Annotated[list[Path], Argument(help="Photos, and folders to search.", readable=False)],
    out: Annotated[Path, Option(help="The folder for results.csv and the pictures.")],
    bands: Bands = None,
    full_scale: FullScale = None,
    engine: Engine = "auto",
    device: Device = "auto",
    precision: Precision = "auto",
    network: Network = None,
) -> Report:
    """Segment, classify or enlarge photos, and write a table of the results."""
    from agrizoo.inference.folders import TABLE, predict

    model = model_name(model, network)
    rows = predict(
        model, inputs, out, bands=bands, full_scale=full_scale, engine=engine, device=device, precision=precision
    )
    text = f"{sum(not row['error'] for row in rows)} of {len(rows)} done. The figures are in {out / TABLE}."
    return Report({"table": str(out / TABLE), "results": rows}, text, status_of(rows))
