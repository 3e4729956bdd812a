"""`agrizoo compare`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from agrizoo.bench.formats import FORMATS, write_table
from agrizoo.cli.options import (
    Bands,
    ClassField,
    Device,
    Engine,
    FullScale,
    Group,
    Labels,
    Network,
    Nodata,
    NoSpeed,
    Precision,
    SplitFile,
    Undrawn,
    model_name,
)
from agrizoo.cli.reporting import Report
from agrizoo.cli.table_files import Style, TableFiles, table_files


def command(
    models: Annotated[
        list[str], Argument(help="Released weights, runs, or folders of seeds or folds. The first is the reference.")
    ],
    data: Annotated[Path, Option(help="A labelled folder, with or without splits, or a GeoTIFF with --labels.")],
    split: Annotated[str | None, Option(help="The split to score. By default val, or else all images.")] = None,
    split_file: SplitFile = None,
    group: Group = None,
    class_name: Annotated[str | None, Option("--class", help="Compare this class's IoU, and not the mean.")] = None,
    labels: Labels = None,
    class_field: ClassField = None,
    undrawn: Undrawn = None,
    bands: Bands = None,
    full_scale: FullScale = None,
    nodata: Nodata = None,
    engine: Engine = "auto",
    device: Device = "auto",
    precision: Precision = "auto",
    seconds: Annotated[float, Option(help="How many seconds to time each model for.")] = 2,
    no_speed: NoSpeed = False,
    style: Style = "table",
    out: TableFiles = None,
    curves: Annotated[Path | None, Option(help="A new PNG file for the training curves of the runs.")] = None,
    network: Network = None,
) -> Report:
    """Score models on the same images, with intervals, paired tests and costs."""
    from agrizoo.comparison.models import compare
    from agrizoo.comparison.plot import plot
    from agrizoo.comparison.tables import comparison_table

    options: dict[str, Any] = {"split_file": split_file, "group": group, "class_name": class_name, "labels": labels}
    options |= {"class_field": class_field, "undrawn": undrawn}
    options |= {"bands": bands, "full_scale": full_scale, "nodata": nodata}
    options |= {"engine": engine, "device": device, "precision": precision, "seconds": None if no_speed else seconds}
    names = [model_name(model, None if index else network) for index, model in enumerate(models)]
    with table_files(style, out, [models, data]) as drafts:
        table = comparison_table(compare(names, data, split, curves=curves, **options))
        for path in drafts:
            write_table(table, plot, path)
    has_error = any(row["error"] for row in table.document["results"])
    return Report(table.document, FORMATS[style][1](table).rstrip(), int(has_error))
