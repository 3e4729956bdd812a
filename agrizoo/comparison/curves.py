"""Plots the training curves of several models together."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from agrizoo.comparison.tables import METRIC_TITLES
from agrizoo.errors import UsageError
from agrizoo.evaluation.report import write_figure
from agrizoo.files import read_text

CURVES = "curves.csv"
_DASHES = ("-", "--", ":")


def write_curves(path: Path, models: Mapping[str, Sequence[Path]]) -> None:
    """Plot the losses and the metric against the step, with a colour for each model and a line for each run."""
    curves = {title: [_read(run / CURVES) for run in runs] for title, runs in models.items()}
    titles = {"loss": "Training loss", "val_loss": "Loss on val"}
    for key, title in METRIC_TITLES.items():
        titles |= {f"{part}_{key}": f"{title} on {part}" for part in ("train", "val")}
    columns = [key for key in titles if any(key in run for runs in curves.values() for run in runs)]
    figure = Figure((3.4 * len(columns), 3.6 + 0.08 * len(curves)), layout="constrained")
    styles = [{"color": f"C{index % 10}", "linestyle": _DASHES[index // 10 % 3]} for index in range(len(curves))]
    for axes, column in zip(figure.subplots(1, len(columns), squeeze=False)[0], columns, strict=True):
        axes.set(xlabel="step", title=titles[column])
        for style, runs in zip(styles, curves.values(), strict=True):
            for run in (run for run in runs if column in run):
                axes.plot(run["step"], run[column], marker=".", markersize=3, linewidth=1, alpha=0.8, **style)
    handles = [Line2D([], [], **style) for style in styles]  # type: ignore[arg-type]
    for text in figure.legend(handles, list(curves), loc="outside lower center", ncols=4, frameon=False).get_texts():
        text.set_parse_math(False)
    write_figure(figure, path)


def _read(path: Path) -> dict[str, list[float]]:
    rows = list(csv.DictReader(read_text(path).splitlines()))
    try:
        columns = {key: [float(row[key] or "nan") for row in rows] for key in rows[0]}
        return columns | {key: columns[key] for key in ("step", "loss")}
    except (ValueError, LookupError, TypeError) as error:
        raise UsageError(f"{path}: it is not a table of curves from `agrizoo train`.") from error
