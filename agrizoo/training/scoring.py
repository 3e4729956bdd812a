"""A predictor's scores on some examples, for each task, from the results that `predict` would write."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np

from agrizoo.errors import DatasetError, ImageError
from agrizoo.imagery.picture import WHOLE, Array
from agrizoo.imagery.resizing import resample
from agrizoo.imagery.scene import Scene
from agrizoo.inference.predictor import Predictor
from agrizoo.spec import NODATA, class_order
from agrizoo.training import metrics
from agrizoo.training.fidelity import WINDOW, fidelity
from agrizoo.training.sets.example import Example, for_each
from agrizoo.training.sets.labels import Labels

Scores = dict[str, Any]
Witness = Callable[[Example, Scene, Any, Any], None]
"""Is shown each example, its image, the truth and the prediction."""
Each = Callable[[Callable[[Example], Any]], list[Any]]


def score(
    predictor: Predictor,
    examples: Sequence[Example],
    labels: Labels,
    witness: Witness | None = None,
    enough: Callable[[], bool] = bool,
) -> Scores:
    """The labels' classes are matched with the model's by name."""
    scorer = {"segmentation": _segmentation, "classification": _classification, "superres": _superres}
    each = partial(for_each, examples, title="Scoring", enough=enough)
    if not (scores := scorer[predictor.spec.task](predictor, each, labels, witness or (lambda *_: None))):
        raise DatasetError(f"{examples[0].image.parent}: no pixel has both data and a label. 255 means unlabelled.")
    return scores


def require_scorable(example: Example, shape: tuple[int, int], scale: int) -> None:
    if min(shape) < (smallest := 3 * scale + WINDOW):
        raise ImageError(f"{example.image}: it is too small to score at x{scale}. Use sides of {smallest} px or more.")


def _segmentation(predictor: Predictor, each: Each, labels: Labels, witness: Witness) -> Scores:
    classes = predictor.spec.classes
    to_model = np.full(256, NODATA, np.uint8)
    to_model[: len(labels.classes)] = np.array(class_order(labels.classes, classes))
    counts = np.zeros((len(classes), len(classes)), np.int64)

    def add(example: Example) -> None:
        scene = predictor.prepare(example.read(predictor.bands))
        truth = to_model[labels.read(example, scene)]
        if truth.min() < NODATA:
            predicted = predictor.segment(scene).mask
            counts[:] += metrics.confusion(truth, predicted, len(classes))
            witness(example, scene, truth, predicted)

    each(add)
    return metrics.segmentation_scores(counts, classes) | {"confusion": counts.tolist()} if counts.any() else {}


def _classification(predictor: Predictor, each: Each, labels: Labels, witness: Witness) -> Scores:
    known = predictor.spec.classes
    to_model = class_order(labels.classes, known) or []

    def answer(example: Example) -> tuple[str, str]:
        scene = predictor.prepare(example.read(predictor.bands))
        truth, result = known[to_model[int(labels.read(example, scene))]], predictor.classify(scene)  # type: ignore[arg-type]
        witness(example, scene, truth, result)
        return truth, result.label

    answers = each(answer)
    seen = {name for pair in answers for name in pair}
    # A table of all the classes of a model with thousands would be nearly empty.
    index = {name: place for place, name in enumerate(name for name in known if len(known) <= NODATA or name in seen)}
    counts = np.zeros((len(index), len(index)), np.int64)
    for truth, predicted in answers:
        counts[index[truth], index[predicted]] += 1
    return metrics.classification_scores(counts, list(index)) | {"confusion": counts.tolist()}


def _superres(predictor: Predictor, each: Each, _: Labels, witness: Witness) -> Scores:
    scale = predictor.spec.scale

    def compare(example: Example) -> list[dict[str, float]]:
        scene = predictor.prepare(example.read(predictor.bands), enlarging=False)
        if scene.valid is not None and not scene.valid.any():
            return []
        height, width = (side // scale * scale for side in scene.shape)
        require_scorable(example, scene.shape, scale)
        truth = scene.values((slice(height), slice(width)), None)

        def as_stored(values: Array) -> Scene:
            if scene.pixels.dtype != np.uint8:
                return Scene(values.clip(0, 1), scene.bands, 1, None)
            return Scene((values * 255).round().clip(0, 255).astype(np.uint8), scene.bands, 255, None)

        low = as_stored(resample(truth, (height // scale, width // scale)))
        ours = replace(low, pixels=predictor.enlarge(low).image)
        bicubic = as_stored(resample(low.values(WHOLE, None), (height, width)))
        witness(example, as_stored(truth), bicubic, ours)
        return [fidelity(image.values(WHOLE, None), truth, scene.bands, scale) for image in (ours, bicubic)]

    if not (rows := [row for row in each(compare) if row]):
        return {}
    ours, bicubic = ({key: fmean(row[which][key] for row in rows) for key in rows[0][0]} for which in (0, 1))
    return ours | {"bicubic": bicubic}
