"""Plots a comparison: each score, its difference from the first model, and the score against the cost."""

import warnings
from io import BytesIO
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from agrizoo.bench.formats import Document
from agrizoo.comparison.tables import score_title

_MARKERS = "osD^vP"
MAX_TITLE = 50


def plot(document: Document, kind: str) -> bytes:
    """Return a `png`, `svg` or `pdf` plot. The bars are 95 % intervals, and the small marks are single runs."""
    rows = document["results"]
    cost, cost_title = ("fps", "Images per second") if all(row.get("fps") for row in rows) else ("gflops", "GFLOPs")
    has_costs = any(row.get(cost) for row in rows)
    figure = Figure((13 if has_costs else 10, max(3.2, 1.2 + 0.35 * len(rows))), dpi=120, layout="constrained")
    scores, differences, *others = figure.subplots(1, 2 + has_costs)
    for index, row in enumerate(rows):
        style = {"color": f"C{index % 10}", "marker": _MARKERS[index % len(_MARKERS)], "capsize": 3}
        scores.errorbar(row["score"], index, xerr=_bar(row["score"], row["interval"]), **style)
        if len(row["values"]) > 1:
            scores.plot(row["values"], [index + 0.2] * len(row["values"]), "|", color=style["color"])
        if row["difference"] is not None:
            differences.errorbar(
                row["difference"], index, xerr=_bar(row["difference"], row["difference_interval"]), **style
            )
        if row.get(cost):
            others[0].errorbar(row[cost], row["score"], yerr=_bar(row["score"], row["interval"]), **style)
    names = [row["model"] if len(row["model"]) <= MAX_TITLE else f"...{row['model'][-MAX_TITLE:]}" for row in rows]
    scores.set_yticks(range(len(rows)), names, parse_math=False)
    scores.set_xlabel(f"{score_title(document)}, with its 95 % interval", parse_math=False)
    differences.set(xlabel="Paired difference from the first model", yticks=[])
    differences.axvline(0, color="0.5", linewidth=1)
    for axes in (scores, differences):
        axes.locator_params("x", nbins=5)
        axes.set_ylim(len(rows) - 0.5, -0.5)
    for axes in others:
        axes.set(xlabel=cost_title, xscale="log")
        axes.set_ylabel(score_title(document), parse_math=False)
        costs = [row[cost] for row in rows if row.get(cost)]
        axes.set_xlim(min(costs) / 2, max(costs) * 2)
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    file = BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The table has the names in full.
        figure.savefig(file, format=kind)
    return file.getvalue()


def _bar(value: float, interval: list[float]) -> Any:
    return [[max(0, value - interval[0])], [max(0, interval[1] - value)]]
