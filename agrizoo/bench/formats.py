"""Formats a table of results as plain text, JSON, CSV, Markdown or LaTeX, and writes it or its plot to a file."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from agrizoo.text import aligned, csv_text, markdown, markdown_table
from agrizoo.writing import replacing, write_csv, write_text

type Document = dict[str, Any]
PLOTS = (".png", ".svg", ".pdf")
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}


class Table(NamedTuple):
    document: Document
    """What JSON shows."""
    records: list[dict[str, Any]]
    """The rows that CSV shows."""
    lines: list[list[str]]
    """The header and the rows that the other formats show."""
    caption: str


def _terminal(table: Table) -> str:
    return f"{aligned(table.lines)}\n{table.caption}\n"


def _markdown(table: Table) -> str:
    return f"{markdown_table(table.lines, left=1)}\n\n{markdown(table.caption)}\n"


def _latex(table: Table) -> str:
    def escaped(text: str) -> str:
        return re.sub(
            r"[\\~^<>|\[*&%$#_{}]", lambda found: _LATEX.get(found[0], f"\\{found[0]}"), " ".join(text.split())
        )

    header, *rows = (" & ".join(map(escaped, line)) + r" \\" for line in table.lines)
    tabular = [rf"\begin{{tabular}}{{l{'r' * (len(table.lines[0]) - 1)}}}", r"\toprule", header, r"\midrule", *rows]
    top = [
        r"% Needs \usepackage{booktabs}.",
        r"\begin{table*}",
        r"\centering\footnotesize\setlength{\tabcolsep}{3pt}",
        rf"\caption{{{escaped(table.caption)}}}",
    ]
    return "\n".join([*top, *tabular, r"\bottomrule", r"\end{tabular}", r"\end{table*}", ""])


FORMATS: dict[str, tuple[str, Callable[[Table], str]]] = {
    "table": (".txt", _terminal),
    "json": (".json", lambda table: json.dumps(table.document, indent=2) + "\n"),
    "csv": (".csv", lambda table: csv_text(table.records)),
    "markdown": (".md", _markdown),
    "latex": (".tex", _latex),
}
"""For each format, the file extension and the function that writes it."""
TABLES = dict(FORMATS.values())


def write_table(table: Table, plot: Callable[[Document, str], bytes], path: Path) -> None:
    """Write a table, or its plot, in the format of the file's extension."""
    suffix = path.suffix.lower()
    if suffix in TABLES:
        (write_csv if suffix == ".csv" else write_text)(path, TABLES[suffix](table))
        return
    with replacing(path) as partial:
        partial.write_bytes(plot(table.document, suffix[1:]))
