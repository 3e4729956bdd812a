"""From the tallies of several models to the rows of a comparison."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from agrizoo.comparison.intervals import Bootstrap, Ratios
from agrizoo.comparison.tallies import Tally, join_folds
from agrizoo.errors import DatasetError, UsageError, require_choice
from agrizoo.evaluation.metrics import MAIN_METRIC, MAX_DECIBELS


def summarise(
    models: Mapping[str, Sequence[Tally]], groups: Mapping[str, str] | None = None, class_name: str | None = None
) -> dict[str, Any]:
    """Return each model's score on the images that all of them scored, and its difference from the first model.

    Args:
        models: the tallies of each model's runs.
        groups: the group of each image. Groups are then resampled in place of images.
        class_name: compare the IoU of this class, and not the mean IoU.
    """
    joined = {title: join_folds(tallies) for title, tallies in models.items()}
    first, *others = (tally for tallies in joined.values() for tally in tallies)
    names = [name for name in first.images if all(name in tally.images for tally in others)]
    if not names:
        raise DatasetError("No image is new to every model. Compare them on other images, or name a --split.")
    if class_name is not None and first.task != "segmentation":
        raise UsageError(f"--class is for segmentation, and these models are for {first.task}.")
    _, units = np.unique([groups[name] if groups else name for name in names], return_inverse=True)
    limits = (0, MAX_DECIBELS if first.task == "superres" else 1)
    rows = []
    reference: Bootstrap | None = None
    for title, tallies in joined.items():
        if len({tally.classes for tally in tallies}) > 1:
            raise UsageError(f"The runs of {title} have different classes. Name each run by itself.")
        ratios = _by_unit(tallies, names, units)
        bootstrap = Bootstrap(ratios if class_name is None else _of_class(ratios, tallies[0], class_name), limits)
        estimate = bootstrap.score(is_proportion=first.task == "classification")
        paired = reference and bootstrap.minus(reference)
        reference = reference or bootstrap
        rows.append(
            {
                "model": title,
                MAIN_METRIC[first.task]: float(ratios.scores().mean()),
                "score": estimate.value,
                "interval": list(estimate.interval),
                "runs": len(models[title]),
                "values": bootstrap.runs.tolist(),
                "deviation": float(bootstrap.runs.std(ddof=1)) if len(tallies) > 1 else None,
                "difference": paired and paired.value,
                "difference_interval": paired and list(paired.interval),
                "p_value": paired and paired.p_value,
            }
            | _by_class(tallies, names, ratios)
        )
    return {
        "metric": MAIN_METRIC[first.task] if class_name is None else "iou",
        "class_name": class_name,
        "images": len(names),
        "groups": int(units.max()) + 1 if groups else None,
        "results": rows,
    }


def _by_unit(tallies: Sequence[Tally], names: list[str], units: Any) -> Ratios:
    """Return the counts of the named images, summed over each unit."""
    counts = np.array([[tally.images[name][:2] for tally in tallies] for name in names], np.float64)
    sums = np.zeros((units.max() + 1, *counts.shape[1:]))
    np.add.at(sums, units, counts)
    return Ratios(*np.ascontiguousarray(sums.transpose(2, 1, 0, 3)))


def _of_class(ratios: Ratios, tally: Tally, class_name: str) -> Ratios:
    known = [name.casefold() for name in tally.classes]
    require_choice("class", class_name.casefold(), known)
    column = [known.index(class_name.casefold())]
    if not ratios.denominators[..., column].any((1, 2)).all():
        raise DatasetError(f"The scored images have no {class_name}, so it has no IoU. Choose another class.")
    return Ratios(ratios.numerators[..., column], ratios.denominators[..., column])


def _by_class(tallies: Sequence[Tally], names: list[str], ratios: Ratios) -> dict[str, Any]:
    """Return the `iou` and `f1`, or the `recall`, of each class, as means over the runs."""
    if tallies[0].task == "classification":
        hits = defaultdict(list)
        for counts in (tally.images[name] for tally in tallies for name in names):
            hits[counts.truth].append(counts.numerators[0])
        return {"recall": {name: fmean(hits[name]) for name in tallies[0].classes if name in hits}}
    if tallies[0].task != "segmentation":
        return {}
    scores: dict[str, dict[str, float | None]] = {"iou": {}, "f1": {}}
    both, either = ratios.numerators.sum(1).T, ratios.denominators.sum(1).T
    for name, top, bottom in zip(tallies[0].classes, both, either, strict=True):
        iou = top[bottom > 0] / bottom[bottom > 0]
        scores["iou"][name] = float(iou.mean()) if iou.size else None
        scores["f1"][name] = float((2 * iou / (1 + iou)).mean()) if iou.size else None
    return scores
