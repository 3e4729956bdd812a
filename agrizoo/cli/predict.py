"""`agrizoo predict`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from agrizoo.cli.options import Bands, Device, Engine, FullScale, Model, Network, Precision, model_name
from agrizoo.cli.reporting import Report, status_of


def command(
    model: Model,
    inputs: Annotated[list[Path], Argument(help="Photos, rasters, and folders to search.", readable=False)],
    out: Annotated[Path, Option(help="The folder for the tables, the masks and the report.")],
    plots: Annotated[Path | None, Option(help="Polygons to measure: GeoJSON, GeoPackage, shapefile or KML.")] = None,
    index: Annotated[list[str] | None, Option(help="An index to add to plots.csv, such as gli. Repeatable.")] = None,
    polygons: Annotated[bool, Option("--polygons", help="Also write a raster's classes as a GeoPackage.")] = False,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Also write each class's probability as a TIFF. This is slower.")
    ] = False,
    bands: Bands = None,
    full_scale: FullScale = None,
    nodata: Annotated[float | None, Option(help="The value of pixels without data, or nan for none.")] = None,
    no_check: Annotated[bool, Option("--no-check", help="Do not refuse inputs unlike the training data.")] = False,
    engine: Engine = "auto",
    device: Device = "auto",
    precision: Precision = "auto",
    ray: Annotated[str | None, Option(help="The address of a Ray cluster to run on, or auto.")] = None,
    workers: Annotated[int | None, Option(help="The number of Ray workers. By default, one per machine.")] = None,
    network: Network = None,
) -> Report:
    """Segment, classify or upscale photos and rasters, and write tables and a report."""
    from agrizoo.inference.batch import predict
    from agrizoo.inference.tables import LEAF_TABLE, LEAVES_COLUMN, PLOT_TABLE, REPORT, TABLE

    options: dict[str, Any] = {"plots": plots, "polygons": polygons, "ray": ray, "workers": workers, "bands": bands}
    options |= {"full_scale": full_scale, "nodata": nodata, "engine": engine, "device": device, "precision": precision}
    options |= {"indices": index or ()}
    rows = predict(model_name(model, network), inputs, out, probabilities=probabilities, check=not no_check, **options)
    files = {"table": TABLE, "plots": PLOT_TABLE, "report": REPORT}
    written = {key: str(out / name) for key, name in files.items() if plots or key != "plots"}
    if any(LEAVES_COLUMN in row for row in rows):
        written["leaves"] = str(out / LEAF_TABLE)
    done = sum(not row["error"] for row in rows)
    text = f"{done} of {len(rows)} done." + (f" See {', '.join(written.values())}." if done else "")
    return Report(written | {"results": rows}, text, status_of(rows))
