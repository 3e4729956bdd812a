"""Plots a benchmark's speed against its number of operations."""

from io import BytesIO
from typing import Any

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from matplotlib.transforms import Bbox

from agrizoo.bench.formats import Document

_STYLES = {"segmentation": ("#0072b2", "o"), "classification": ("#d55e00", "s"), "superres": ("#009e73", "^")}
_LABEL_OFFSETS = [(dx, dy) for dy in (0, -9, 9, -18, 18, -27, 27) for dx in (7, -7)]


def plot(document: Document, kind: str) -> bytes:
    """Return a `png`, `svg` or `pdf` plot of FPS against GMACs, on log scales. A row that lacks either is left out."""
    rows = [row for row in document["results"] if row["fps"] and row["gmacs"]]
    figure = Figure((9, 6), dpi=150, layout="constrained")
    FigureCanvasAgg(figure)
    axes = figure.subplots()
    machine = document["machine"]
    engines = ", ".join(sorted({f"{row['engine']} {row['precision']}" for row in rows}))
    axes.set(xlabel="GMACs for one image", ylabel="Images per second (FPS)", xscale="log", yscale="log")
    axes.set_title(f"{machine['gpu'] or machine['processor']}: {engines}")
    axes.margins(0.15)
    axes.grid(color="0.9")
    axes.set_axisbelow(True)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_minor_formatter(NullFormatter())
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    for task, (colour, marker) in _STYLES.items():
        if points := [(row["gmacs"], row["fps"]) for row in rows if row["task"] == task]:
            axes.scatter(*zip(*points, strict=True), color=colour, marker=marker, label=task)
            axes.legend(loc="upper right")
    figure.draw_without_rendering()
    _label(axes, rows)
    file = BytesIO()
    figure.savefig(file, format=kind)
    return file.getvalue()


def _label(axes: Any, rows: list[dict[str, Any]]) -> None:
    """Put each name beside its point, at the offset where it covers the fewest points and other names."""
    points = [(row["gmacs"], row["fps"]) for row in rows]
    taken = [Bbox(axes.transData.transform([point, point])).padded(6) for point in points]
    for row, point in zip(rows, points, strict=True):
        style = {"textcoords": "offset points", "va": "center", "size": 8, "parse_math": False}
        label = axes.annotate(row["model"], point, (0, 0), **style)

        def overlaps(offset: tuple[int, int], label: Any = label) -> int:
            label.set(position=offset, ha="left" if offset[0] > 0 else "right")
            return label.get_window_extent().count_overlaps(taken)

        offset = min(_LABEL_OFFSETS, key=overlaps)
        overlaps(offset)
        taken.append(label.get_window_extent())
        if offset[1]:  # A name that is not level with its point could be taken for another's.
            line = {"arrowstyle": "-", "linewidth": 0.5, "shrinkA": 0}
            axes.annotate("", point, offset, textcoords="offset points", arrowprops=line)
