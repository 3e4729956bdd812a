"""`eval --degrade`: score a model under noise, motion blur and low resolution, and draw the curves."""

import copy
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from agrizoo.engines.base import Batch, Engine
from agrizoo.evaluation.metrics import MAIN_METRIC, Scores
from agrizoo.evaluation.report import write_figure
from agrizoo.imagery.degradations import DEGRADATIONS, Degradation
from agrizoo.inference.predictor import Predictor
from agrizoo.log import log
from agrizoo.text import csv_text
from agrizoo.writing import write_csv


class DegradingEngine:
    """Degrades each batch on its way to an engine, so that a strength is in the pixels that the network sees."""

    def __init__(self, engine: Engine, degradation: Degradation, strength: float) -> None:
        self._engine, self._degradation, self._strength = engine, degradation, strength
        self.name, self.device, self.precision = engine.name, engine.device, engine.precision
        self.threads, self.streams = engine.threads, engine.streams

    def __call__(self, batch: Batch, throughput: bool = False) -> NDArray[Any]:
        values = batch.astype(np.float32, order="C")
        if batch.dtype == np.uint8:
            values /= 255
        # Each image is its own seed, so the result does not depend on the order of the images, or on threads.
        degraded = [
            self._degradation.apply(image, self._strength, np.random.default_rng(zlib.crc32(image.data)))
            for image in values
        ]
        return self._engine(np.stack(degraded), throughput)


def score_degraded(predictor: Predictor, score: Callable[[Predictor], Scores]) -> list[dict[str, Any]]:
    """Return a row with the main metric for each degradation and strength."""
    metric, rows = MAIN_METRIC[predictor.spec.task], []
    for name, degradation in DEGRADATIONS.items():
        log.info("Scoring with %s.", name.replace("_", " "))
        for strength in degradation.strengths:
            degraded = copy.copy(predictor)
            degraded.engine = DegradingEngine(predictor.engine, degradation, strength)
            rows.append({"degradation": name, "strength": strength, metric: score(degraded)[metric]})
    return rows


def write_degraded(folder: Path, scores: Scores, task: str) -> None:
    """Write `degraded.csv`, and `degraded.png`, which has a curve for each degradation."""
    metric = MAIN_METRIC[task]
    clean = {"degradation": "none", "strength": None, metric: scores[metric]}
    write_csv(folder / "degraded.csv", csv_text([clean, *scores["degraded"]]))
    figure = Figure(figsize=(10, 3.5), layout="constrained")
    panels = figure.subplots(1, len(DEGRADATIONS), sharey=True)
    for axes, (name, degradation) in zip(panels, DEGRADATIONS.items(), strict=True):
        values = [row[metric] for row in scores["degraded"] if row["degradation"] == name]
        axes.plot([degradation.harmless, *degradation.strengths], [scores[metric], *values], "o-")
        axes.set(title=name.replace("_", " "), xlabel=degradation.unit)
        axes.grid(alpha=0.3)
    panels[0].set(ylabel=metric)
    write_figure(figure, folder / "degraded.png")
