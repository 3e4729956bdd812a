"""The columns and the caption of a benchmark's table."""

from typing import Any

from agrizoo.bench.formats import Document, Table
from agrizoo.text import format_number

COLUMNS = {
    "model": ("Model", ""),
    "task": None,
    "input_shape": ("Input", ""),
    "num_classes": ("Logits", ""),
    "params": ("Parameters", ","),
    "gmacs": ("GMACs", ".3f"),
    "gflops": ("GFLOPs", ".3f"),
    "size_mb": ("Disk MB", ".1f"),
    "fps": ("FPS", ".1f"),
    "latency_ms": ("Median ms", ".2f"),
    "latency_p95_ms": ("p95 ms", ".2f"),
    "peak_memory_mb": ("Peak MB", ".0f"),
    "device": ("Device", ""),
    "engine": ("Engine", ""),
    "precision": ("Precision", ""),
    "threads": ("Threads", ""),
    "error": None,
}
"""The keys of a row. A key that tables show has a title and a number format."""
_SETTINGS = ("input_shape", "num_classes", "device", "engine", "precision", "threads")


def _cell(row: dict[str, Any], key: str, style: str = "") -> str:
    return "x".join(map(str, row[key])) if isinstance(row[key], list) else format_number(row[key], style)


def cost_table(document: Document) -> Table:
    """Return the table of a benchmark. The settings that all measured rows share go in its caption."""
    rows, machine = document["results"], document["machine"]
    columns = {key: shown for key, shown in COLUMNS.items() if shown}
    measured = [row for row in rows if not row["error"]] or rows
    shared = [key for key in _SETTINGS if len({_cell(row, key) for row in measured}) == 1]
    settings = [f"{columns.pop(key)[0].lower()} {_cell(measured[0], key)}" for key in shared]
    if any(row["error"] for row in rows):
        columns["error"] = ("Error", "")
    cells = [[_cell(row, key, style) for key, (_, style) in columns.items()] for row in rows]
    caption = (
        f"{', '.join([machine['gpu'] or machine['processor'], *settings])}. "
        "GMACs and GFLOPs are for one image, and a multiply-accumulate (MAC) is two FLOPs."
    )
    hardware = {key: machine[key] for key in ("processor", "gpu")}
    records = [row | {"input_shape": row["input_shape"] and _cell(row, "input_shape")} | hardware for row in rows]
    return Table(document, records, [[title for title, _ in columns.values()], *cells], caption)
