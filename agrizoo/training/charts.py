"""Charts of a run's curves and of a confusion matrix."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from agrizoo.writing import replacing

MOST_LABELLED = 30


def write_curves(path: Path, curve: list[dict[str, Any]]) -> None:
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    losses, rate = figure.subplots(1, 2)
    columns = {key: [point[key] for point in curve] for key in curve[0]}
    losses.plot(columns["step"], columns["loss"], ".-", label="train, augmented")
    losses.plot(columns["step"], columns["val_loss"], ".-", label="a sample of val")
    losses.set(xlabel="step", ylabel="loss")
    losses.legend()
    rate.plot(columns["step"], columns["learning_rate"], ".-")
    rate.set(xlabel="step", ylabel="learning rate")
    _write(figure, path)


def write_confusion(path: Path, classes: Sequence[str], counts: NDArray[np.int64]) -> None:
    shares = counts / np.maximum(1, counts.sum(1, keepdims=True))
    side = 3.5 + 0.45 * min(len(classes), MOST_LABELLED)
    figure = Figure(figsize=(side, side), layout="constrained")
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.set(xlabel="predicted", ylabel="true", title="Per cent of each true class")
    if len(classes) <= MOST_LABELLED:
        names = [name[:30] for name in classes]
        axes.set_xticks(range(len(names)), names, rotation=45, ha="right", parse_math=False)
        axes.set_yticks(range(len(names)), names, parse_math=False)
        for (row, column), share in np.ndenumerate(shares):
            if counts[row, column]:
                axes.text(
                    column, row, f"{100 * share:.1f}", ha="center", va="center", color="w" if share > 0.5 else "k"
                )
    _write(figure, path)


def _write(figure: Figure, path: Path) -> None:
    with replacing(path) as partial, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The table beside it has the names in full.
        figure.savefig(partial, format="png", dpi=110)
