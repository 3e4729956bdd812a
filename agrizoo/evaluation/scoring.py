"""Scoring a model on labelled examples, for each task, from the results that `predict` would write."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np

from agrizoo.datasets.discover import find_set
from agrizoo.datasets.examples import EVERYTHING, Example, for_each
from agrizoo.datasets.labels import Labels, scan_labels
from agrizoo.datasets.layout import split_name
from agrizoo.datasets.splits import in_blocks
from agrizoo.errors import DatasetError, ImageError, require_choice
from agrizoo.evaluation import metrics
from agrizoo.evaluation.metrics import WINDOW, Scores, upscaling_scores
from agrizoo.evaluation.report import open_report
from agrizoo.files import FilePath, as_path
from agrizoo.imagery.image import Array
from agrizoo.imagery.preprocess import PreparedImage, resample
from agrizoo.imagery.windows import FULL_WINDOW
from agrizoo.inference.predictor import Predictor
from agrizoo.spec import NODATA, Score, class_order
from agrizoo.store.names import ModelLike

BLOCK = 4096
"""A georeferenced raster with a longer side is scored in blocks."""
type Callback = Callable[[Example, PreparedImage, Any, Any], None]
"""Is shown each example, its image, the truth and the prediction."""
type Each = Callable[[Callable[[Example], Any]], list[Any]]
_KEPT = ("iou", "f1", "miou", "accuracy", "macro_f1", "recall", "psnr", "ssim")


def evaluate(
    name: ModelLike,
    data: FilePath,
    split: str | None = None,
    *,
    out: FilePath | None = None,
    labels: FilePath | None = None,
    class_field: str | None = None,
    **options: Any,
) -> Scores:
    """Score a model on the `val` split of a labelled set, or else on all of it.

    Args:
        name: as for `Predictor`.
        data: a labelled folder, in splits or not, or a raster with `labels`.
        split: another split to score.
        out: a new or empty folder for the scores, the confusion matrix, and pictures of what went right and wrong.
        labels: a file of polygons, or a COCO file.
        class_field: the polygons' attribute that names their class.
        **options: go to `Predictor`.

    Returns:
        The `split` and the number of `images`, with `iou` and `f1` by class and `miou`; or `accuracy`, `macro_f1`,
        and `precision`, `recall` and `f1` by class; or `psnr`, `ssim`, `noise_variance` and `snr`, and those of
        `bicubic`. `confusion` has a row for each true class and a column for each predicted one.
    """
    root, predictor = as_path(data), Predictor(name, **options)
    spec = predictor.spec
    found = find_set(root, spec.task, labels, class_field)
    split = split_name(split) if split else "val" if "val" in found.splits else EVERYTHING
    require_choice(f"split of {root}", split, {*found.splits, EVERYTHING})
    examples = [each for part, listing in found.splits.items() if split in (part, EVERYTHING) for each in listing()]
    blocks = in_blocks(examples, BLOCK)
    meaning = scan_labels(found, blocks, spec.classes)
    if class_order(meaning.classes, spec.classes) is None:
        shown = ", ".join(spec.classes[:30]) + ", ..." * (len(spec.classes) > 30)
        raise DatasetError(
            f"{root} lists {', '.join(meaning.classes)}, but the model knows {shown}. "
            "Use the model's names there, or train it on this set."
        )
    with nullcontext() if out is None else open_report(as_path(out), root, spec) as review:
        scores = score(predictor, blocks, meaning, review) | {"split": split, "images": len(examples)}
        if review:
            review.finish(scores)
    return scores


def score(
    predictor: Predictor,
    examples: Sequence[Example],
    labels: Labels,
    callback: Callback | None = None,
    enough: Callable[[], bool] = bool,
) -> Scores:
    """The labels' classes are matched with the model's by name."""
    scorer = {"segmentation": _segmentation, "classification": _classification, "superres": _superres}
    each = partial(for_each, examples, title="Scoring", enough=enough)
    if not (scores := scorer[predictor.spec.task](predictor, each, labels, callback or (lambda *_: None))):
        raise DatasetError(f"{examples[0].image.parent}: no pixel has both data and a label. 255 means unlabelled.")
    return scores


def require_scorable(example: Example, shape: tuple[int, int], scale: int) -> None:
    if min(shape) < (smallest := 3 * scale + WINDOW):
        raise ImageError(f"{example.image}: it is too small to score at x{scale}. Use sides of {smallest} px or more.")


def _segmentation(predictor: Predictor, each: Each, labels: Labels, callback: Callback) -> Scores:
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
            callback(example, scene, truth, predicted)

    each(add)
    return metrics.segmentation_scores(counts, classes) | {"confusion": counts.tolist()} if counts.any() else {}


def _classification(predictor: Predictor, each: Each, labels: Labels, callback: Callback) -> Scores:
    known = predictor.spec.classes
    to_model = class_order(labels.classes, known) or []

    def answer(example: Example) -> tuple[str, str]:
        scene = predictor.prepare(example.read(predictor.bands))
        truth, result = known[to_model[int(labels.read(example, scene))]], predictor.classify(scene)  # type: ignore[arg-type]
        callback(example, scene, truth, result)
        return truth, result.label

    answers = each(answer)
    seen = {name for pair in answers for name in pair}
    # A table of all the classes of a model with thousands would be nearly empty.
    index = {name: place for place, name in enumerate(name for name in known if len(known) <= NODATA or name in seen)}
    counts = np.zeros((len(index), len(index)), np.int64)
    for truth, predicted in answers:
        counts[index[truth], index[predicted]] += 1
    return metrics.classification_scores(counts, list(index)) | {"confusion": counts.tolist()}


def _superres(predictor: Predictor, each: Each, _: Labels, callback: Callback) -> Scores:
    scale = predictor.spec.scale

    def compare(example: Example) -> list[dict[str, float]]:
        scene = predictor.prepare(example.read(predictor.bands), enlarging=False)
        if scene.valid is not None and not scene.valid.any():
            return []
        height, width = (side // scale * scale for side in scene.shape)
        require_scorable(example, scene.shape, scale)
        truth = scene.values((slice(height), slice(width)), None)

        def as_stored(values: Array) -> PreparedImage:
            if scene.pixels.dtype != np.uint8:
                return PreparedImage(values.clip(0, 1), scene.bands, 1, None)
            return PreparedImage((values * 255).round().clip(0, 255).astype(np.uint8), scene.bands, 255, None)

        low = as_stored(resample(truth, (height // scale, width // scale)))
        ours = replace(low, pixels=predictor.enlarge(low).image)
        bicubic = as_stored(resample(low.values(FULL_WINDOW, None), (height, width)))
        callback(example, as_stored(truth), bicubic, ours)
        return [
            upscaling_scores(image.values(FULL_WINDOW, None), truth, scene.bands, scale) for image in (ours, bicubic)
        ]

    if not (rows := [row for row in each(compare) if row]):
        return {}
    ours, bicubic = ({key: fmean(row[which][key] for row in rows) for key in rows[0][0]} for which in (0, 1))
    return ours | {"bicubic": bicubic}


def as_scores(scores: Scores, dataset: str, split: str) -> tuple[Score, ...]:
    """The figures for a card. A classifier has its recall by class, in place of F1."""
    kept = {metric: scores[metric] for metric in scores if metric in _KEPT and (metric != "f1" or "iou" in scores)}
    kept |= {f"bicubic_{metric}": value for metric, value in scores.get("bicubic", {}).items() if metric in _KEPT}
    return tuple(
        Score(metric, round(value, 4), dataset, split, name)
        for metric, values in kept.items()
        for name, value in (values if isinstance(values, dict) else {None: values}).items()
        if value is not None
    )
