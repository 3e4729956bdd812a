"""Compute metrics from a confusion matrix, and the quality metrics of an upscaled image."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agrizoo.bands import BLACK, LUMA, LUMA_RANGE, RGB
from agrizoo.imagery.masks import Mask, count_values

type Values = NDArray[np.float32]
SSIM_WINDOW = 11
MAX_DECIBELS = 100.0
"""The score of an image without any error."""
type Scores = dict[str, Any]
MAIN_METRIC = {"segmentation": "miou", "classification": "accuracy", "superres": "psnr"}


def confusion(truth: Mask, predicted: Mask, classes: int) -> NDArray[np.int64]:
    """Return pixel counts, with a row for each true class and a column for each predicted one."""
    counts = np.zeros((classes, classes), np.int64)
    for index in np.flatnonzero(count_values(truth)[:classes]):
        counts[index] = count_values(predicted[truth == index][None])[:classes]
    return counts


def segmentation_scores(counts: NDArray[np.int64], classes: Sequence[str]) -> dict[str, Any]:
    """Return the IoU and F1 of each class, and the mean IoU. A class that is never labelled or predicted gets None."""
    correct, both = counts.diagonal(), counts.sum(0) + counts.sum(1)
    iou = _ratios(classes, correct, both - correct)
    return {"iou": iou, "f1": _ratios(classes, 2 * correct, both), "miou": _mean_of_present(iou)}


def classification_scores(counts: NDArray[np.int64], classes: Sequence[str]) -> dict[str, Any]:
    """Return the accuracy, and each class's precision, recall and F1. A score with a zero denominator is None."""
    correct, f1 = counts.diagonal().tolist(), segmentation_scores(counts, classes)["f1"]
    return {
        "accuracy": sum(correct) / int(counts.sum()),
        "macro_f1": _mean_of_present(f1),
        "precision": _ratios(classes, correct, counts.sum(0)),
        "recall": _ratios(classes, correct, counts.sum(1)),
        "f1": f1,
    }


def _ratios(classes: Sequence[str], numerators: Any, denominators: NDArray[np.int64]) -> dict[str, float | None]:
    rows = zip(classes, numerators, denominators.tolist(), strict=True)
    return {name: float(top / bottom) if bottom else None for name, top, bottom in rows}


def _mean_of_present(values: dict[str, float | None]) -> float | None:
    present = [value for value in values.values() if value is not None]
    return sum(present) / len(present) if present else None


def upscaling_scores(image: Values, truth: Values, bands: tuple[str, ...], border: int) -> dict[str, float]:
    """Score the luminance of an RGB image, or else all bands, without a `border`. Values must be from 0 to 1."""
    result, true = (_luminance_or_bands(each, bands)[border:-border, border:-border] for each in (image, truth))
    return {"psnr": psnr(result, true), "ssim": _ssim(result, true)} | noise_scores(image, bands)


def psnr(image: Values, truth: Values, bands: tuple[str, ...] = ()) -> float:
    """Return the PSNR in decibels: of the luminance if `bands` are RGB, and otherwise of all values."""
    error = _luminance_or_bands(image, bands) - _luminance_or_bands(truth, bands)
    return _decibels(1, float(np.square(error).mean(dtype=np.float64)))


def noise_scores(image: Values, bands: tuple[str, ...]) -> dict[str, float]:
    """Return equations 10 and 11 of Ji & Yang 2025, which need no true image.

    `noise_variance` is the variance of the image's own grey values, from 0 to 255. `snr` is their squared mean divided
    by that variance, in decibels.
    """
    grey = (_luminance_or_bands(image, bands) - BLACK) / LUMA_RANGE if set(bands) == set(RGB) else image.mean(2)
    mean, variance = float(grey.mean(dtype=np.float64)), float(grey.var(dtype=np.float64))
    return {"noise_variance": 255**2 * variance, "snr": _decibels(mean**2, variance)}


def _luminance_or_bands(values: Values, bands: tuple[str, ...]) -> Values:
    if set(bands) != set(RGB):
        return values
    return BLACK + values @ np.array([[LUMA[band]] for band in bands], np.float32)


def _decibels(signal: float, noise: float) -> float:
    return min(MAX_DECIBELS, 10 * math.log10(max(signal, 1e-10) / noise)) if noise else MAX_DECIBELS


def _ssim(a: Values, b: Values) -> float:
    """Return the SSIM of Wang et al. 2004, over the windows that fit inside the image. Strips limit the memory."""
    taps = np.exp(-((np.arange(SSIM_WINDOW) - SSIM_WINDOW // 2) ** 2) / (2 * 1.5**2))
    taps /= taps.sum()

    def mean(x: NDArray[np.float64]) -> NDArray[np.float64]:
        for axis in (0, 1):
            x = np.lib.stride_tricks.sliding_window_view(x, SSIM_WINDOW, axis) @ taps
        return x

    total, count = 0.0, 0
    for top in range(0, len(a) - SSIM_WINDOW + 1, 256):
        x, y = (each[top : top + 255 + SSIM_WINDOW].astype(np.float64) for each in (a, b))
        mx, my = mean(x), mean(y)
        squares = mx**2 + my**2
        index = (2 * mx * my + 0.01**2) * (2 * (mean(x * y) - mx * my) + 0.03**2)
        index /= (squares + 0.01**2) * (mean(x**2 + y**2) - squares + 0.03**2)
        total, count = total + index.sum(), count + index.size
    return float(total / count)
