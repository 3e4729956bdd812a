"""The loss and the main metric of a network while it trains, for the curves and for keeping the best weights."""

import math
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor

from agrizoo.datasets.examples import Example
from agrizoo.engines.graph import for_each_class
from agrizoo.evaluation.metrics import MAIN_METRIC, confusion, psnr, segmentation_scores
from agrizoo.training.batches import Batches, TrainingBatch
from agrizoo.training.losses import Objective

SAMPLE_BATCHES = 2


class Monitor:
    """Measures the same sample of each split every time. For `Recipe.keep_best`, it measures all of `val`."""

    def __init__(self, objective: Objective, batches: Batches, val: Sequence[Example], device: str) -> None:
        self.objective, self.batches, self.val, self.device = objective, batches, val, device
        self.metric = MAIN_METRIC[batches.spec.task]
        self._train_sample = batches.plain_sample(batches.dataset.train, SAMPLE_BATCHES)
        self._val_sample = None if batches.recipe.keep_best or not val else batches.plain_sample(val, SAMPLE_BATCHES)

    @torch.no_grad()
    def measure(self) -> dict[str, float | None]:
        """Return the columns of one point of the curves. The network must be in eval mode."""
        _, train_score = self._loss_and_score(self._train_sample)
        if not self.val:
            return {f"train_{self.metric}": train_score}
        val_loss, val_score = self._loss_and_score(self._val_sample or self.batches.covering(self.val))
        return {"val_loss": val_loss, f"train_{self.metric}": train_score, f"val_{self.metric}": val_score}

    def _loss_and_score(self, batches: Iterable[TrainingBatch]) -> tuple[float | None, float | None]:
        """Return None for both if an output is not finite."""
        spec = self.batches.spec
        losses, sizes, image_scores = [], [], []
        classes = spec.classes if spec.task == "segmentation" else ()
        counts = np.zeros((len(classes), len(classes)), np.int64)
        for batch in batches:
            values, target = (part.to(self.device) for part in batch)
            outputs = self.objective.outputs(values)
            if not all(output.isfinite().all() for output, _ in outputs):
                return None, None
            losses.append(self.objective.loss(outputs, target).item())
            sizes.append(target.numel())
            output = outputs[0][0].float()
            if spec.task == "superres":
                image_scores += self._psnr(output, target)
            elif spec.task == "classification":
                image_scores += (for_each_class(output).argmax(1) == target).tolist()
            else:
                predicted = for_each_class(output).max(1).indices.to(torch.uint8)
                truth, mask = (each.flatten(0, 1).cpu().numpy() for each in (target, predicted))
                counts += confusion(truth, mask, len(classes))
        return fmean(losses, sizes), segmentation_scores(counts, classes)["miou"] if classes else fmean(image_scores)

    def _psnr(self, output: Tensor, target: Tensor) -> list[float]:
        spec, upscaled = self.batches.spec, self.objective.normalise.undo(output).clamp(0, 1)
        images, truths = (each.permute(0, 2, 3, 1).cpu().numpy() for each in (upscaled, target))
        return [psnr(image, truth, spec.bands) for image, truth in zip(images, truths, strict=True)]


def best_point(curve: list[dict[str, Any]], metric: str, by: str = "metric") -> dict[str, Any]:
    """Return the point with the highest score on `val`, and of equal scores the lowest loss. Or go `by` loss alone."""

    def loss(point: dict[str, Any]) -> float:
        return math.inf if point["val_loss"] is None else point["val_loss"]

    if by == "loss":
        return min(curve, key=loss)
    return max(curve, key=lambda point: (point[f"val_{metric}"] or 0, -loss(point)))
