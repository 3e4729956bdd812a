"""Segmentation scores, pooled over all labelled pixels."""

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


def scores(counts: NDArray[np.int64], classes: Sequence[str]) -> dict[str, Any]:
    """IoU and F1 by class, and the mean IoU. A class that is neither labelled nor predicted has None."""
    rows = list(zip(classes, counts.diagonal().tolist(), (counts.sum(0) + counts.sum(1)).tolist(), strict=True))
    iou = {name: hits / (both - hits) if both else None for name, hits, both in rows}
    f1 = {name: 2 * hits / both if both else None for name, hits, both in rows}
    present = [value for value in iou.values() if value is not None]
    return {"iou": iou, "f1": f1, "miou": sum(present) / len(present) if present else None}
