"""The command line. Each command is a thin module, which imports what it needs only when it runs."""

import io
import sys
import warnings
from collections.abc import Sequence

import typer

from agrizoo.cli import (
    bench,
    compare,
    count,
    demo,
    evaluate,
    export,
    growth,
    height,
    info,
    listing,
    plots,
    predict,
    prescribe,
    push,
    reproduce,
    rows,
    train,
)
from agrizoo.cli.repeats import Command
from agrizoo.cli.reporting import reported

app = typer.Typer(
    help="Crop cover, plot tables and spray maps from photos and orthomosaics. Start with `agrizoo demo`.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_COMMANDS = {
    "demo": demo,
    "list": listing,
    "info": info,
    "predict": predict,
    "plots": plots,
    "rows": rows,
    "count": count,
    "height": height,
    "growth": growth,
    "prescribe": prescribe,
    "train": train,
    "eval": evaluate,
    "compare": compare,
    "reproduce": reproduce,
    "export": export,
    "push": push,
    "bench": bench,
}
for _name, _module in _COMMANDS.items():
    app.command(_name, cls=Command, context_settings=getattr(_module, "SETTINGS", None))(reported(_module.command))


def main(args: Sequence[str] | None = None) -> None:
    warnings.filterwarnings("ignore", module="PIL")  # These are about metadata. A damaged image raises an error.
    if isinstance(sys.stdout, io.TextIOWrapper):  # A pipe on Windows cannot encode every character.
        sys.stdout.reconfigure(errors="backslashreplace")
    app(args, prog_name="agrizoo")
