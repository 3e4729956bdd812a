"""The options `--format` and `--out` of the commands that make a table of models."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Option

from agrizoo.bench.formats import FORMATS, PLOTS, TABLES
from agrizoo.errors import UsageError, require_choice
from agrizoo.writing import new_files

Style = Annotated[str, Option("--format", help=f"What to print: {', '.join(FORMATS)}.")]
TableFiles = Annotated[
    list[Path] | None,
    Option(help=f"A new file for the table ({', '.join(TABLES)}) or the plot ({', '.join(PLOTS)}). Repeatable."),
]


@contextmanager
def table_files(style: str, paths: list[Path] | None, request: object) -> Iterator[list[Path]]:
    """Check both options before any work is done, and yield the drafts of the files. `request` is as in `new_files`."""
    require_choice("format", style, FORMATS)
    for path in paths or []:
        if path.suffix.lower() not in (*TABLES, *PLOTS):
            raise UsageError(f"{path}: --out takes a file that ends in {', '.join([*TABLES, *PLOTS])}.")
    with new_files(paths or [], request) as drafts:
        yield list(drafts.values())
