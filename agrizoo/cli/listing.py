"""`agrizoo list`."""

from typing import Annotated

from typer import Argument, Option

from agrizoo.cli.reporting import Report
from agrizoo.registry import list_models


def command(
    pattern: Annotated[str, Argument(help="A wildcard, such as 'res*'.")] = "*",
    task: Annotated[str | None, Option(help="List only the models for this task.")] = None,
    pretrained: Annotated[bool, Option("--pretrained", help="List released weights.")] = False,
) -> Report:
    """List the architectures, or the released weights."""
    names = list_models(pattern, task, pretrained)
    return Report(names, "\n".join(names))
