"""`agrizoo bench`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from agrizoo.bench.tables import FORMATS
from agrizoo.cli.options import Device, Engine, Precision, model_name
from agrizoo.cli.reporting import Report, status_of
from agrizoo.errors import AgrizooError, UsageError, require_choice
from agrizoo.registry import list_models
from agrizoo.writing import replacing, require_new, require_writable

_TABLES, _PLOTS = dict(FORMATS.values()), (".png", ".svg", ".pdf")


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
    style: Annotated[str, Option("--format", help=f"What to print: {', '.join(FORMATS)}.")] = "table",
    out: Annotated[
        list[Path] | None,
        Option(help=f"A new file for the table ({', '.join(_TABLES)}) or the plot ({', '.join(_PLOTS)}). Repeatable."),
    ] = None,
) -> Report:
    """Measure parameters, operations, size, speed and memory."""
    require_choice("format", style, FORMATS)
    for path in out or []:
        if path.suffix.lower() not in (*_TABLES, *_PLOTS):
            raise UsageError(f"{path}: --out takes a file that ends in {', '.join([*_TABLES, *_PLOTS])}.")
        require_new(path)
        require_writable(path.parent)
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
    for path in out or []:
        with replacing(path) as partial:
            if write := _TABLES.get(path.suffix.lower()):
                partial.write_bytes(write(document).encode(errors="backslashreplace"))
            else:
                from agrizoo.bench.plot import plot

                partial.write_bytes(plot(document, path.suffix[1:].lower()))
    return Report(document, FORMATS[style][1](document).rstrip(), status_of(document["results"]))
