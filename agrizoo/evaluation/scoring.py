"""Score a model on labelled examples, with the same results that `predict` would write."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np

from agrizoo.datasets.centres import are_centres
from agrizoo.datasets.discover import find_set
from agrizoo.datasets.examples import EVERYTHING, Example, for_each
from agrizoo.datasets.labels import Labels
from agrizoo.datasets.split_files import with_split_file
from agrizoo.datasets.splits import in_blocks
from agrizoo.errors import DatasetError, ImageError, UnlikeTrainingDataError
from agrizoo.evaluation import metrics
from agrizoo.evaluation.cautions import cautions
from agrizoo.evaluation.metrics import SSIM_WINDOW, Scores, noise_scores, upscaling_scores
from agrizoo.evaluation.report import open_report
from agrizoo.evaluation.robustness import score_degraded, write_degraded
from agrizoo.evaluation.seen import Fingerprints, may_have_seen
from agrizoo.evaluation.selection import choose_split, labels_for
from agrizoo.files import FilePath, as_path
from agrizoo.imagery.image import Array
from agrizoo.imagery.preprocess import PreparedImage, resample
from agrizoo.imagery.windows import FULL_WINDOW, full_window
from agrizoo.inference.checks import ModelInput
from agrizoo.inference.leaves import is_leaf_model
from agrizoo.inference.predictor import Predictor
from agrizoo.inference.tiled import TiledPredictor
from agrizoo.log import log
from agrizoo.spec import NODATA, Score, class_order
from agrizoo.store.names import ModelLike

BLOCK = 4096
"""A georeferenced raster with a longer side is compared with its labels in blocks."""
type Callback = Callable[[Example, PreparedImage, Any, Any], None]
"""A function that is called with each example, its image, the truth and the prediction."""
type ForEach = Callable[[Callable[[Example], Any]], list[Any]]
"""A function that calls another on each example, and returns the results."""
CHOSEN_ON = ", on which the weights were chosen"
"""It follows the name of the split, for weights that were kept because they scored best there."""
_CARD_METRICS = ("iou", "f1", "miou", "count_error", "accuracy", "macro_f1", "recall", "psnr", "ssim")


def evaluate(
    name: ModelLike,
    data: FilePath,
    split: str | None = None,
    *,
    split_file: FilePath | None = None,
    out: FilePath | None = None,
    labels: FilePath | None = None,
    class_field: str | None = None,
    undrawn: str | None = None,
    degrade: bool = False,
    **options: Any,
) -> Scores:
    """Score a model on the `val` split of a labelled dataset, or on all of it if it has no such split.

    Images that the model was trained on are left out, unless you name a `split` or there are no others.

    Args:
        name: anything that `Predictor` accepts.
        data: a labelled folder, with or without splits, or a raster with `labels`.
        split: another split to score.
        split_file: a `split.csv`, or a run that has one, whose splits replace those of the dataset.
        out: a new or empty folder for the scores, the confusion matrix, and images of correct and wrong predictions.
        labels: a file of polygons, or a COCO file.
        class_field: the attribute that holds each polygon's class.
        undrawn: `background` or `unknown`: what the pixels outside all shapes are. Unknown ones are not scored.
        degrade: also score under noise, motion blur and low resolution. The result then has `degraded`, with a row
            for each `degradation` and `strength`.
        **options: passed to `Predictor`.

    Returns:
        The `split` and the number of `images`, and the scores of the task. Segmentation has `iou` and `f1` by class,
        and `miou`. Classification has `accuracy` and `macro_f1`, and `precision`, `recall` and `f1` by class. Both
        have `confusion`, with a row for each true class and a column for each predicted one. Super-resolution has
        `psnr`, `ssim`, `noise_variance` and `snr`, the same for `bicubic` upscaling, and the last two for the
        `original`. If the model has an input check, `refused` is the fraction of the images that `predict` would
        refuse. They are scored all the same. `seen` counts the scored images that the model was trained on, and
        `warnings` lists the reasons to distrust the scores. A model that counts also has `count_error` by class.
    """
    root, predictor = as_path(data), Predictor(name, **options)
    spec = predictor.spec
    found = with_split_file(find_set(root, spec.task, labels, class_field, are_centres(spec.classes)), root, split_file)
    is_default_split = not split
    split, examples = choose_split(found, root, split)
    blocks = in_blocks(examples, BLOCK)
    scanned = labels_for(spec, found, root, blocks, undrawn)
    was_chosen_here = split in ("val", EVERYTHING) and (spec.training or {}).get("chosen_on") == found.name
    unseen = Fingerprints(predictor.bands).unseen(blocks, spec.seen)
    seen, images, warnings = len({each.image for each in set(blocks) - set(unseen)}), len(examples), []
    if seen and unseen and is_default_split:
        warnings.append(
            f"The model was trained on {seen} of the {images} images, or on parts of them. The scores leave that out. "
            f"Pass --split {split} to score everything."
        )
        blocks, split, seen, images = unseen, f"{split}, without training data", 0, len({e.image for e in unseen})
    elif seen:
        warnings.append(f"The model was trained on {seen} of these {images} images, so the scores are too high.")
        split += ", seen in training"
    elif split != "val" and may_have_seen(spec, found.name):
        warnings.append(f"The model was trained on a dataset called {found.name}, so the scores may be too high.")
    if was_chosen_here:
        split += CHOSEN_ON
    with nullcontext() if out is None else open_report(as_path(out), root, spec) as report:
        refused: list[float] = []

        def record(example: Example, image: PreparedImage, truth: Any, predicted: Any) -> None:
            if predictor.check:
                refused.append(_refused_fraction(predictor, example, image))
            if report:
                report(example, image, truth, predicted)

        scores = score(predictor, blocks, scanned, record)
        warnings += cautions(scores)
        scores |= {"split": split, "images": images, "seen": seen, "warnings": warnings}
        if refused:
            scores["refused"] = fmean(refused)
        if degrade:
            scores["degraded"] = score_degraded(predictor, partial(score, examples=blocks, labels=scanned))
            if report:
                write_degraded(report.out, scores, spec.task)
        if report:
            report.finish(scores)
    for warning in warnings:
        log.warning("Warning: %s", warning)
    return scores


def _refused_fraction(predictor: Predictor, example: Example, image: PreparedImage) -> float:
    """Return how much of an example `predict` would give no result for: all or none of a photo, or a raster's tiles."""
    assert predictor.check
    if example.raster and predictor.spec.task == "segmentation":
        opened = predictor.open(example.raster)
        return predictor.tiled(opened).unlike_fraction(example.window or full_window(opened.source.shape))
    is_unlike = predictor.check.is_unlike(image)
    if is_unlike and is_leaf_model(predictor.spec):  # Its leaves may pass one by one.
        with suppress(UnlikeTrainingDataError):
            predictor.segment(ModelInput.from_prepared(image))
            return 0.0
    return float(is_unlike)


def score(
    predictor: Predictor,
    examples: Sequence[Example],
    labels: Labels,
    callback: Callback | None = None,
    enough: Callable[[], bool] = bool,
) -> Scores:
    """Score a predictor on examples, and stop early once `enough()` is true. Classes are matched by name.

    No example is refused as unlike the training data.
    """
    scorer = {"segmentation": _segmentation, "classification": _classification, "superres": _superres}
    run = partial(for_each, examples, title="Scoring", enough=enough)
    if not (
        scores := scorer[predictor.spec.task](predictor.without_check(), run, labels, callback or (lambda *_: None))
    ):
        raise DatasetError(f"{examples[0].image.parent}: no pixel has both data and a label. 255 means unlabelled.")
    return scores


def require_scorable(example: Example, shape: tuple[int, int], scale: int) -> None:
    """Raise an ImageError if an image is too small for the super-resolution metrics."""
    if min(shape) < (smallest := 3 * scale + SSIM_WINDOW):
        raise ImageError(f"{example.image}: it is too small to score at x{scale}. Use sides of {smallest} px or more.")


def _segmentation(predictor: Predictor, run: ForEach, labels: Labels, callback: Callback) -> Scores:
    classes = predictor.spec.classes
    to_model = np.full(256, NODATA, np.uint8)
    to_model[: len(labels.classes)] = np.array(class_order(labels.classes, classes))
    counts = np.zeros((len(classes), len(classes)), np.int64)
    tiled: TiledPredictor | None = None
    count_errors = None
    if are_centres(classes):
        from agrizoo.evaluation.counts import CountErrors

        count_errors = CountErrors(classes)

    def add(example: Example) -> None:
        nonlocal tiled
        # The blocks of one raster share its checks, and the tiles that lie on their edges.
        if tiled is None or example.raster is None or tiled.image.source.name != example.raster.name:
            tiled = predictor.tiled(predictor.open(example.raster or example.image))
        image = tiled.image.read(example.window)
        truth = to_model[labels.read(example, image)]
        if truth.min() < NODATA:
            predicted = tiled.predict_window(example.window) if example.window else predictor.segment(tiled.image).mask
            counts[:] += metrics.confusion(truth, predicted, len(classes))
            if count_errors:
                count_errors.add(example.image, truth, predicted)
            callback(example, image, truth, predicted)

    run(add)
    if not counts.any():
        return {}
    scores = metrics.segmentation_scores(counts, classes) | {"confusion": counts.tolist()}
    return scores | {"count_error": count_errors.scores()} if count_errors else scores


def _classification(predictor: Predictor, run: ForEach, labels: Labels, callback: Callback) -> Scores:
    known = predictor.spec.classes
    to_model = class_order(labels.classes, known) or []

    def classify(example: Example) -> tuple[str, str]:
        opened = predictor.open(example.image)
        image, result = opened.read(), predictor.classify(opened)
        truth = known[to_model[int(labels.read(example, image))]]  # type: ignore[arg-type]
        callback(example, image, truth, result)
        return truth, result.label

    pairs = run(classify)
    seen = {name for pair in pairs for name in pair}
    # For a model with thousands of classes, the matrix holds only those that occur.
    names = [name for name in known if len(known) <= NODATA or name in seen]
    index = {name: position for position, name in enumerate(names)}
    counts = np.zeros((len(names), len(names)), np.int64)
    for truth, predicted in pairs:
        counts[index[truth], index[predicted]] += 1
    return metrics.classification_scores(counts, names) | {"confusion": counts.tolist()}


def _superres(predictor: Predictor, run: ForEach, _: Labels, callback: Callback) -> Scores:
    scale = predictor.spec.scale

    def compare(example: Example) -> list[dict[str, float]]:
        """Shrink an image, and return the scores of the model's upscaling, of bicubic upscaling and of the image."""
        image = predictor.open(example.raster or example.image).read(example.window)
        if not image.has_data():
            return []
        height, width = (side // scale * scale for side in image.shape)
        require_scorable(example, image.shape, scale)
        truth = image.values((slice(height), slice(width)), None)

        def as_stored(values: Array) -> PreparedImage:
            if image.pixels.dtype != np.uint8:
                return PreparedImage(values.clip(0, 1), image.bands, 1, None)
            return PreparedImage((values * 255).round().clip(0, 255).astype(np.uint8), image.bands, 255, None)

        small = as_stored(resample(truth, (height // scale, width // scale)))
        upscaled = replace(small, pixels=predictor.upscale(ModelInput.from_prepared(small)).image)
        bicubic = as_stored(resample(small.values(FULL_WINDOW, None), (height, width)))
        callback(example, as_stored(truth), bicubic, upscaled)
        results = (result.values(FULL_WINDOW, None) for result in (upscaled, bicubic))
        scores = [upscaling_scores(result, truth, image.bands, scale) for result in results]
        return [*scores, noise_scores(truth, image.bands)]

    if not (rows := [row for row in run(compare) if row]):
        return {}
    model, bicubic, original = (
        {key: fmean(each[key] for each in column) for key in column[0]} for column in zip(*rows, strict=True)
    )
    return model | {"bicubic": bicubic, "original": original}


def as_scores(scores: Scores, dataset: str, split: str) -> tuple[Score, ...]:
    """Return the scores for a model card. A classifier's card has the recall of each class instead of its F1."""
    kept = {name: scores[name] for name in scores if name in _CARD_METRICS and (name != "f1" or "iou" in scores)}
    kept |= {f"bicubic_{name}": value for name, value in scores.get("bicubic", {}).items() if name in _CARD_METRICS}
    return tuple(
        Score(metric, round(value, 4), dataset, split, name)
        for metric, values in kept.items()
        for name, value in (values if isinstance(values, dict) else {None: values}).items()
        if value is not None
    )
