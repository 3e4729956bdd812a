"""What a finished run writes in the spec: its scores, its terms, and how to run it again."""

import os
import shlex
from pathlib import Path
from typing import Any

from agrizoo.spec import About, Score
from agrizoo.training.dataset import TrainingSet


def as_scores(scores: dict[str, Any], dataset: TrainingSet) -> tuple[Score, ...]:
    figures = [(metric, name, value) for metric in ("iou", "f1") for name, value in scores[metric].items()]
    return tuple(
        Score(metric, round(value, 4), dataset.name, dataset.val_name, name)
        for metric, name, value in [*figures, ("miou", None, scores["miou"])]
        if value is not None
    )


def describe(about: About, start: About, dataset: TrainingSet) -> About:
    """Weights are bound by the licence, and owe the credit, of the weights that they started from."""
    licenses = dict.fromkeys(name for both in (start.license, about.license) for name in both.split(" AND ") if name)
    credit = f"Starting weights: {start.credit}" if start.credit not in ("", about.credit) else ""
    trained_on = about.trained_on or f"{len(dataset.train)} images of {dataset.name}."
    return About(trained_on, about.limits, " AND ".join(licenses), f"{about.credit} {credit}".strip())


def command(model: str, dataset: TrainingSet, options: dict[str, Any], files: dict[str, Any]) -> str:
    """The command line of a run. Files stand by their names alone, so that a card shows nobody's folders."""
    names = {option: Path(file).name for option, file in files.items() if isinstance(file, str | os.PathLike)}
    words = ["agrizoo", "train", model, dataset.name, "--out", "RUN"]
    for option, value in (options | names).items():
        if value:
            words += [f"--{option}"] if value is True else [f"--{option}", str(value)]
    return shlex.join(words)
