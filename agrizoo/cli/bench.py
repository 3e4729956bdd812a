"""`agrizoo bench`."""

from typing import Annotated

from typer import Argument, Option

from agrizoo.bench.formats import FORMATS, write_table
from agrizoo.bench.tables import cost_table
from agrizoo.cli.options import Device, Engine, Precision, model_name
from agrizoo.cli.reporting import Report, status_of
from agrizoo.cli.table_files import Style, TableFiles, table_files
from agrizoo.errors import AgrizooError, UsageError
from agrizoo.registry import list_models


def command(
    models: Annotated[list[str] | None, Argument(help="The models to measure. By default, every architecture.")] = None,
    every: Annotated[bool, Option("--all", help="Add every architecture to the named models.")] = False,
    size: Annotated[int | None, Option(help="The input size. By default 224, or 256 / scale if it upscales.")] = None,
    batch: Annotated[int, Option(help="The batch size.")] = 1,
    bands: Annotated[int | None, Option(help="The number of bands, if not the model's own.")] = None,
    classes: Annotated[int | None, Option(help="The number of logits, if not the model's own.")] = None,
    engine: Engine = "auto",
    device: Device = "auto",
    precision: Precision = "auto",
    seconds: Annotated[float, Option(help="How many seconds to time each model for.")] = 2,
    style: Style = "table",
    out: TableFiles = None,
) -> Report:
    """Measure parameters, operations, size, speed and memory."""
    everything = list_models() if every or not models else []

    from agrizoo.bench.suite import Unavailable, benchmark

    named: list[str | Unavailable] = []
    for model in dict.fromkeys(models or []):
        try:
            named.append(model_name(model))
        except AgrizooError as error:
            named.append(Unavailable(model, error))
    if len(set(named)) < len(named):
        raise UsageError("Two of the networks have the same name. Rename the file or the factory of one.")

    with table_files(style, out, models) as drafts:
        document = benchmark(
            list(dict.fromkeys([*everything, *named])),
            size=size,
            batch=batch,
            in_chans=bands,
            num_classes=classes,
            engine=engine,
            device=device,
            precision=precision,
            seconds=seconds,
        )
        table = cost_table(document)
        for path in drafts:
            from agrizoo.bench.plot import plot

            write_table(table, plot, path)
    return Report(document, FORMATS[style][1](table).rstrip(), status_of(document["results"]))
