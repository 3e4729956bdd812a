"""The options `--format` and `--out` of the commands that make a table of models."""

from pathlib import Path
from typing import Annotated

from typer import Option

from agrizoo.bench.formats import FORMATS, PLOTS, TABLES
from agrizoo.errors import UsageError, require_choice
from agrizoo.writing import require_new, require_writable

Style = Annotated[str, Option("--format", help=f"What to print: {', '.join(FORMATS)}.")]
TableFiles = Annotated[
    list[Path] | None,
    Option(help=f"A new file for the table ({', '.join(TABLES)}) or the plot ({', '.join(PLOTS)}). Repeatable."),
]


def require_outputs(style: str, paths: list[Path]) -> None:
    """Check both options, before any work is done."""
    require_choice("format", style, FORMATS)
    for path in paths:
        if path.suffix.lower() not in (*TABLES, *PLOTS):
            raise UsageError(f"{path}: --out takes a file that ends in {', '.join([*TABLES, *PLOTS])}.")
        require_new(path)
        require_writable(path.parent)
