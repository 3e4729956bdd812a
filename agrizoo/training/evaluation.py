"""`evaluate`: a model's scores on a labelled set."""

from contextlib import nullcontext
from typing import Any

from agrizoo.errors import DatasetError, require_choice
from agrizoo.files import FilePath, as_path
from agrizoo.inference.predictor import ModelLike, Predictor
from agrizoo.spec import class_order
from agrizoo.training.review import reviewing
from agrizoo.training.scoring import Scores, score
from agrizoo.training.sets.dividing import in_blocks
from agrizoo.training.sets.example import EVERYTHING
from agrizoo.training.sets.finding import find_set
from agrizoo.training.sets.labels import survey
from agrizoo.training.sets.layout import split_name

BLOCK = 4096
"""A georeferenced raster with a longer side is scored in blocks."""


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
    meaning = survey(found, blocks, spec.classes)
    if class_order(meaning.classes, spec.classes) is None:
        shown = ", ".join(spec.classes[:30]) + ", ..." * (len(spec.classes) > 30)
        raise DatasetError(
            f"{root} lists {', '.join(meaning.classes)}, but the model knows {shown}. "
            "Use the model's names there, or train it on this set."
        )
    with nullcontext() if out is None else reviewing(as_path(out), root, spec) as review:
        scores = score(predictor, blocks, meaning, review) | {"split": split, "images": len(examples)}
        if review:
            review.finish(scores)
    return scores
