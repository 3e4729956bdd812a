"""`agrizoo bench`."""

from typing import Annotated

from typer import Argument, Option

from agrizoo.cli.options import Device, Engine, Precision
from agrizoo.cli.reporting import Report, figure, status_of, table
from agrizoo.registry import list_models

_COLUMNS = {
    "params": ("parameters", ","),
    "gmacs": ("GMACs", ".3f"),
    "gflops": ("GFLOPs", ".3f"),
    "fps": ("FPS", ".1f"),
    "latency_ms": ("median ms", ".2f"),
    "latency_p95_ms": ("p95 ms", ".2f"),
    "peak_memory_mb": ("peak MB", ".0f"),
    "precision": ("precision", ""),
    "threads": ("threads", ""),
}


def command(
    models: Annotated[list[str] | None, Argument(help="The models to measure. By default, every architecture.")] = None,
    every: Annotated[bool, Option("--all", help="Every architecture, beside any models named.")] = False,
    size: Annotated[int, Option(help="The side of the square input.")] = 224,
    batch: Annotated[int, Option(help="Images in each call.")] = 1,
    bands: Annotated[int | None, Option(help="The number of bands, if not the model's own.")] = None,
    engine: Engine = "auto",
    device: Device = "auto",
    precision: Precision = "auto",
    seconds: Annotated[float, Option(help="How long to time each model.")] = 2,
) -> Report:
    """Measure parameters, operations, speed and memory."""
    from agrizoo.bench.suite import benchmark

    names = list(dict.fromkeys([*(list_models() if every or not models else []), *(models or [])]))
    document = benchmark(
        names,
        size=size,
        batch=batch,
        in_chans=bands,
        engine=engine,
        device=device,
        precision=precision,
        seconds=seconds,
    )
    machine, rows = document["machine"], document["results"]
    lines = [
        f"{machine['gpu'] or machine['processor']}, {rows[0]['engine']}, batch {batch}, {size} x {size}. "
        "GMACs and GFLOPs are for one image.",
        table(
            ["model", *(title for title, _ in _COLUMNS.values())],
            ([row["model"], *(figure(row[key], style) for key, (_, style) in _COLUMNS.items())] for row in rows),
        ),
        *(f"{row['model']} failed: {row['error']}" for row in rows if row["error"]),
    ]
    return Report(document, "\n".join(lines), status_of(rows))
