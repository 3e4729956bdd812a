"""Write docs/commands.md and docs/api.md from the commands' help and the functions' docstrings."""

import ast
import inspect
import textwrap
from pathlib import Path
from typing import Any

import typer

import agrizoo
from agrizoo import errors
from agrizoo.cli import app
from agrizoo.inference import results
from agrizoo.training.options import Options

DOCS = Path(__file__).parent.parent / "docs"
COMMANDS = """# Commands

`agrizoo` and `python -m agrizoo` are the same. Every command takes `--help`, and `--json`, which prints one JSON
document to stdout. Log messages and progress bars go to stderr. No command asks for input.

| Exit status | Meaning |
|---|---|
| 0 | Everything succeeded. |
| 1 | Some inputs failed, and the rest were written. |
| 2 | Nothing could be done. The error names the file, the cause and the fix. |
| 130 | Ctrl-C stopped it. |
"""
API = """# Python API

The public API is the names in `agrizoo` itself, and the results and errors that they give. Each architecture also has a
factory, such as `agrizoo.scoutnet(pretrained=True)`, which takes the arguments of `create_model`. Modules inside
the package may change. To silence log messages and progress bars, raise the level of the `agrizoo` logger.
"""


def _command(name: str, command: Any) -> str:
    usage, rows = [], []
    for option in (each for each in command.params if not each.hidden and each.name != "as_json"):
        is_argument = option.param_type_name == "argument"
        title = option.name.upper() if is_argument else option.opts[0]
        if option.nargs == -1:
            title += "..."
        if is_argument or option.required:
            words = title if is_argument else f"{title} {title[2:].upper()}"
            usage.append(words if option.required else f"[{words}]")
        default = "" if option.default is None or option.default is False or option.required else f"`{option.default}`"
        rows.append(f"| `{title}` | {default} | {option.help} |")
    table = "\n".join(["| | Default | Meaning |", "|---|---|---|", *rows])
    return f"\n## `agrizoo {name}`\n\n{command.help}\n\n    agrizoo {' '.join([name, *usage])}\n\n{table}\n"


def _entry(obj: Any, title: str) -> str:
    """Return the section for a public name: its signature without types, its docstring, and its fields."""
    parameters = [each.replace(annotation=each.empty) for each in inspect.signature(obj).parameters.values()]
    fields = _fields(obj) if inspect.isclass(obj) else []
    call = title if fields else f"{title}{inspect.Signature(parameters)}"
    described = obj.__doc__ and not obj.__doc__.startswith(f"{obj.__name__}(")
    calling = inspect.getdoc(vars(obj)["__call__"]) if "__call__" in vars(obj) else ""
    fields += [f"predictor(image)\n\n{calling}"] if calling else []
    parts = [textwrap.fill(call, 112, subsequent_indent="    "), inspect.getdoc(obj) if described else "", *fields]
    return f"\n## `{title}`\n\n```text\n" + "\n\n".join(filter(None, parts)) + "\n```\n"


def _fields(record: type) -> list[str]:
    body, lines = ast.parse(inspect.getsource(record)).body[0].body, []
    for node, after in zip(body, [*body[1:], None], strict=True):
        if isinstance(node, ast.AnnAssign) and not node.target.id.startswith("_"):
            lines.append(f"{node.target.id}: {ast.unparse(node.annotation).strip(chr(39))}")
            lines += [f"    {after.value.value}"] if isinstance(after, ast.Expr) else []
        elif isinstance(node, ast.FunctionDef) and "property" in " ".join(map(ast.unparse, node.decorator_list)):
            lines += [f"{node.name}: {ast.unparse(node.returns)}", f"    {ast.get_docstring(node)}"]
    return ["\n".join(lines)] if lines else []


def pages() -> dict[Path, str]:
    commands = "".join(_command(*each) for each in typer.main.get_command(app).commands.items())
    public = {f"agrizoo.{name}": getattr(agrizoo, name) for name in sorted(agrizoo.__all__[1:], key=str.lower)}
    public["The options of train"] = Options
    public |= {name: getattr(results, name) for name in ("Segmentation", "Classification", "Enlargement")}
    kinds = [kind for kind in vars(errors).values() if inspect.isclass(kind) and issubclass(kind, errors.AgrizooError)]
    failures = "".join(f"| `{kind.__name__}` | {kind.__doc__} |\n" for kind in kinds)
    entries = "".join(_entry(obj, title) for title, obj in public.items())
    return {
        DOCS / "commands.md": COMMANDS + commands,
        DOCS / "api.md": f"{API}{entries}\n## `agrizoo.errors`\n\n| Error | Meaning |\n|---|---|\n{failures}",
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")
