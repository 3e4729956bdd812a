"""Scores from a confusion matrix of all labelled pixels, or of pictures."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agrizoo.imagery.masks import Mask, count_values


def confusion(truth: Mask, predicted: Mask, classes: int) -> NDArray[np.int64]:
    """Pixel counts, with a row for each true class and a column for each predicted one."""
    counts = np.zeros((classes, classes), np.int64)
    for index in np.flatnonzero(count_values(truth)[:classes]):
        counts[index] = count_values(predicted[truth == index][None])[:classes]
    return counts


def segmentation_scores(counts: NDArray[np.int64], classes: Sequence[str]) -> dict[str, Any]:
    """IoU and F1 by class, and the mean IoU. A class that is neither labelled nor predicted has None."""
    hits, both = counts.diagonal(), counts.sum(0) + counts.sum(1)
    iou = _shares(classes, hits, both - hits)
    return {"iou": iou, "f1": _shares(classes, 2 * hits, both), "miou": _mean_of_present(iou)}


def classification_scores(counts: NDArray[np.int64], classes: Sequence[str]) -> dict[str, Any]:
    """Accuracy, and precision, recall and F1 by class. A share of no pictures is None."""
    hits, f1 = counts.diagonal().tolist(), segmentation_scores(counts, classes)["f1"]
    return {
        "accuracy": sum(hits) / int(counts.sum()),
        "macro_f1": _mean_of_present(f1),
        "precision": _shares(classes, hits, counts.sum(0)),
        "recall": _shares(classes, hits, counts.sum(1)),
        "f1": f1,
    }


def _shares(classes: Sequence[str], parts: Any, wholes: NDArray[np.int64]) -> dict[str, float | None]:
    rows = zip(classes, parts, wholes.tolist(), strict=True)
    return {name: float(part / whole) if whole else None for name, part, whole in rows}


def _mean_of_present(values: dict[str, float | None]) -> float | None:
    present = [value for value in values.values() if value is not None]
    return sum(present) / len(present) if present else None
