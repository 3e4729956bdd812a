"""Metrics: those of a confusion matrix, and the fidelity of an upscaled image."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agrizoo.bands import BLACK, LUMA, RGB
from agrizoo.imagery.masks import Mask, count_values

type Values = NDArray[np.float32]
WINDOW = 11
BEST = 100.0
"""Decibels for a picture without any error."""
type Scores = dict[str, Any]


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


def upscaling_scores(image: Values, truth: Values, bands: tuple[str, ...], border: int) -> dict[str, float]:
    """Scores on the luminance of a colour picture, or else on all bands, without a `border`. Values are 0 to 1.

    `noise_variance` is the variance of the error in 8-bit steps, and `snr` the true picture's over it, in decibels.
    """
    ours, true = (_compared(each, bands)[border:-border, border:-border] for each in (image, truth))
    noise = float((ours - true).var(dtype=np.float64))
    return {
        "psnr": _decibels(1, float(np.square(ours - true).mean(dtype=np.float64))),
        "ssim": _ssim(ours, true),
        "noise_variance": 255**2 * noise,
        "snr": _decibels(float(true.var(dtype=np.float64)), noise),
    }


def _compared(values: Values, bands: tuple[str, ...]) -> Values:
    if set(bands) != set(RGB):
        return values
    return BLACK + values @ np.array([[LUMA[band]] for band in bands], np.float32)


def _decibels(signal: float, noise: float) -> float:
    return min(BEST, 10 * math.log10(max(signal, 1e-10) / noise)) if noise else BEST


def _ssim(a: Values, b: Values) -> float:
    """Wang et al. 2004, over the Gaussian windows that lie wholly inside. In strips, to bound the memory."""
    taps = np.exp(-((np.arange(WINDOW) - WINDOW // 2) ** 2) / (2 * 1.5**2))
    taps /= taps.sum()

    def mean(x: NDArray[np.float64]) -> NDArray[np.float64]:
        for axis in (0, 1):
            x = np.lib.stride_tricks.sliding_window_view(x, WINDOW, axis) @ taps
        return x

    total, count = 0.0, 0
    for top in range(0, len(a) - WINDOW + 1, 256):
        x, y = (each[top : top + 255 + WINDOW].astype(np.float64) for each in (a, b))
        mx, my = mean(x), mean(y)
        squares = mx**2 + my**2
        index = (2 * mx * my + 0.01**2) * (2 * (mean(x * y) - mx * my) + 0.03**2)
        index /= (squares + 0.01**2) * (mean(x**2 + y**2) - squares + 0.03**2)
        total, count = total + index.sum(), count + index.size
    return float(total / count)
