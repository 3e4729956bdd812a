"""Formats a benchmark's results as plain text, JSON, CSV, Markdown or LaTeX."""

import json
import re
from collections.abc import Callable
from typing import Any

from agrizoo.text import aligned, csv_text, format_number, markdown_table

type Document = dict[str, Any]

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
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}


def _cell(row: dict[str, Any], key: str, style: str = "") -> str:
    return "x".join(map(str, row[key])) if isinstance(row[key], list) else format_number(row[key], style)


def _grid(document: Document) -> tuple[list[list[str]], str]:
    """Return the header and the rows, and a caption with the settings that all measured rows share."""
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
    return [[title for title, _ in columns.values()], *cells], caption


def _terminal(document: Document) -> str:
    lines, caption = _grid(document)
    return f"{aligned(lines)}\n{caption}\n"


def _markdown(document: Document) -> str:
    lines, caption = _grid(document)
    return f"{markdown_table(lines, left=1)}\n\n{caption}\n"


def _latex(document: Document) -> str:
    def escaped(text: str) -> str:
        return re.sub(
            r"[\\~^<>|\[*&%$#_{}]", lambda found: _LATEX.get(found[0], f"\\{found[0]}"), " ".join(text.split())
        )

    lines, caption = _grid(document)
    header, *rows = (" & ".join(map(escaped, line)) + r" \\" for line in lines)
    tabular = [rf"\begin{{tabular}}{{l{'r' * (len(lines[0]) - 1)}}}", r"\toprule", header, r"\midrule", *rows]
    top = [
        r"% Needs \usepackage{booktabs}.",
        r"\begin{table*}",
        r"\centering\footnotesize\setlength{\tabcolsep}{3pt}",
        rf"\caption{{{escaped(caption)}}}",
    ]
    return "\n".join([*top, *tabular, r"\bottomrule", r"\end{tabular}", r"\end{table*}", ""])


def _csv(document: Document) -> str:
    machine = {key: document["machine"][key] for key in ("processor", "gpu")}
    return csv_text(
        [
            row | {"input_shape": row["input_shape"] and _cell(row, "input_shape")} | machine
            for row in document["results"]
        ]
    )


FORMATS: dict[str, tuple[str, Callable[[Document], str]]] = {
    "table": (".txt", _terminal),
    "json": (".json", lambda document: json.dumps(document, indent=2) + "\n"),
    "csv": (".csv", _csv),
    "markdown": (".md", _markdown),
    "latex": (".tex", _latex),
}
"""For each format, the file extension and the function that writes it."""
