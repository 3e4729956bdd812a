"""Refuse an option that takes one value but is given twice. The parser would silently use only the last."""

from collections import Counter
from typing import Any

from typer.core import TyperCommand, TyperOption

from agrizoo.cli.reporting import finish, report_of
from agrizoo.errors import UsageError


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        values, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(given).items():
            if times > 1 and isinstance(option, TyperOption) and not (option.multiple or option.is_flag):
                error = UsageError(
                    f"{option.opts[0]} is given {times} times, but takes one value. "
                    "Give it once, or run the command once for each value."
                )
                finish(report_of(error), as_json=bool(values.get("as_json")))
        return super().parse_args(ctx, args)
