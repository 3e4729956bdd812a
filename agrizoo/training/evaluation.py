"""`evaluate`: a model's scores on a labelled folder, from the masks that `predict` would write."""

from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np

from agrizoo.errors import DatasetError, UsageError, require_choice
from agrizoo.files import FilePath, as_path
from agrizoo.inference.predictor import ModelLike, Predictor
from agrizoo.notes import progress
from agrizoo.spec import NODATA, ModelSpec, class_order
from agrizoo.training import metrics
from agrizoo.training.labels import Labels, for_each, survey
from agrizoo.training.layout import WHOLE, Pair, find_pairs, find_splits, read_classes, split_name


def evaluate(name: ModelLike, data: FilePath, split: str | None = None, **options: Any) -> dict[str, Any]:
    """Score a model on the `val` split of a labelled folder, or else on all of it.

    Args:
        name: as for `Predictor`.
        data: a folder with `images` and `masks`, in splits or not.
        split: another split to score.
        **options: go to `Predictor`.

    Returns:
        `iou` and `f1` by class name, `miou`, the `split`, and the number of `images`.
    """
    root = as_path(data)
    splits = find_splits(root)
    split = split_name(split.lower()) if split else "val" if "val" in splits else WHOLE
    require_choice(f"split of {root}", split, {*splits, WHOLE})
    pairs = [pair for part, folders in splits.items() if split in (part, WHOLE) for pair in find_pairs(folders)]
    predictor = Predictor(name, **options)
    require_segmentation(predictor.spec, "eval")
    classes = read_classes(root) or predictor.spec.classes
    if class_order(classes, predictor.spec.classes) is None:
        raise DatasetError(
            f"{root / 'classes.txt'} lists {', '.join(classes)}, but the model knows "
            f"{', '.join(predictor.spec.classes)}. Use the model's names there, or train it on this set."
        )
    return score(predictor, pairs, survey(pairs, classes)) | {"split": split, "images": len(pairs)}


def require_segmentation(spec: ModelSpec, command: str) -> None:
    if spec.task != "segmentation":
        raise UsageError(f"`{command}` takes segmentation networks, and {spec.architecture} is for {spec.task}.")


def score(predictor: Predictor, pairs: Sequence[Pair], labels: Labels) -> dict[str, Any]:
    """The scores on some pairs. The labels' classes are matched with the model's by name."""
    classes = predictor.spec.classes
    to_model = np.full(256, NODATA, np.uint8)
    to_model[: len(labels.classes)] = np.array(class_order(labels.classes, classes))
    counts = np.zeros((len(classes), len(classes)), np.int64)
    done = count(1)

    def add(pair: Pair) -> None:
        scene = predictor.read(pair.image, labelled=True)
        counts[:] += metrics.confusion(to_model[labels.read(pair, scene)], predictor.segment(scene).mask, len(classes))
        show(next(done))

    with progress("Scoring", len(pairs)) as show:
        for_each(pairs, add)
    return metrics.scores(counts, classes)
