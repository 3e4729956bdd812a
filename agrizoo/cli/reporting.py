"""The output of every command: text or JSON on stdout, errors on stderr, and the exit status."""

import functools
import inspect
import json
import sys
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple, NoReturn

import typer

from agrizoo.errors import AgrizooError
from agrizoo.text import printable

Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]


class Report(NamedTuple):
    """What a command returns: the `document` for `--json`, the `text` otherwise, and the exit status."""

    document: Any
    text: str
    status: int = 0


def status_of(rows: Sequence[dict[str, Any]]) -> int:
    """Return the exit status: 0 if every row succeeded, 2 if every row failed, and 1 for a mixture or no rows."""
    failed = [bool(row["error"]) for row in rows]
    if any(failed):
        return 2 if all(failed) else 1
    return 0 if rows else 1


def report_of(error: Exception) -> Report:
    """Print an error, and return the report of a command that did nothing."""
    print(printable(f"Error: {error}"), file=sys.stderr)
    return Report({"error": str(error)}, "", 2)


def finish(report: Report, as_json: bool) -> NoReturn:
    """Print a report, and exit with its status."""
    if (as_json and report.document is not None) or report.text:
        typer.echo(json.dumps(report.document, indent=2) if as_json else printable(report.text))
    raise typer.Exit(report.status)


def reported(command: Callable[..., Report]) -> Callable[..., None]:
    """Give a command `--json`, and print its report or its error."""

    @functools.wraps(command)
    def run(*, as_json: bool, **options: Any) -> None:
        try:
            report = command(**options)
        except (AgrizooError, OSError) as error:
            report = report_of(error)
        finish(report, as_json)

    flag = inspect.Parameter("as_json", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=Json)
    run.__signature__ = inspect.Signature([*inspect.signature(command).parameters.values(), flag])  # type: ignore[attr-defined]
    run.__annotations__ = command.__annotations__ | {"as_json": Json}
    return run
