"""How every command ends: text or JSON on stdout, a user's mistake on stderr, and the exit status."""

import functools
import inspect
import json
import sys
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple

import typer

from agrizoo.errors import AgrizooError
from agrizoo.text import printable

Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]


class Report(NamedTuple):
    document: Any
    text: str
    status: int = 0


def status_of(rows: Sequence[dict[str, Any]]) -> int:
    """0 if no row has an error, 2 if all have, and else 1."""
    failed = [bool(row["error"]) for row in rows]
    return any(failed) + all(failed)


def reported(command: Callable[..., Report]) -> Callable[..., None]:
    """Give a command `--json`, and print its report or its error."""

    @functools.wraps(command)
    def run(*, as_json: bool, **options: Any) -> None:
        try:
            report = command(**options)
        except (AgrizooError, OSError) as error:
            print(printable(f"Error: {error}"), file=sys.stderr)
            report = Report({"error": str(error)}, "", 2)
        if (as_json and report.document is not None) or report.text:
            typer.echo(json.dumps(report.document, indent=2) if as_json else printable(report.text))
        raise typer.Exit(report.status)

    flag = inspect.Parameter("as_json", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=Json)
    run.__signature__ = inspect.Signature([*inspect.signature(command).parameters.values(), flag])  # type: ignore[attr-defined]
    run.__annotations__ = command.__annotations__ | {"as_json": Json}
    return run
