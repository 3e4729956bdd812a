"""What a finished run writes in the spec: its scores, its terms, and how to run it again."""

import shlex
from collections.abc import Mapping
from typing import Any

from agrizoo.spec import About, ModelSpec, Score
from agrizoo.training.scoring import Scores

_KEPT = ("iou", "f1", "miou", "accuracy", "macro_f1", "recall", "psnr", "ssim")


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


def describe(about: About, forebears: Mapping[str, About], trained_on: str) -> About:
    """Weights are bound by the licence, and owe the credit, of those that they started from and learned from."""
    licenses = dict.fromkeys(name for each in (*forebears.values(), about) for name in each.license.split(" AND "))
    credit = about.credit
    for role, terms in forebears.items():
        if owed := terms.credit.removeprefix(about.credit).strip():
            credit += f" {owed}" if owed.startswith(tuple(forebears)) else f" {role}: {owed}"
    return About(about.trained_on or trained_on, about.limits, " AND ".join(filter(None, licenses)), credit.strip())


def lineage(start: ModelSpec) -> dict[str, Any]:
    """The commands that made the starting weights, the earliest first."""
    made = start.training or {}
    earlier = made.get("after")
    return {"after": [*(earlier if isinstance(earlier, list) else ()), made["command"]]} if "command" in made else {}


def command(model: str, data: str, options: Mapping[str, Any]) -> str:
    words = ["agrizoo", "train", model, data, "--out", "RUN"]
    for option, value in options.items():
        for each in value if isinstance(value, list) else [value] if value else []:
            words += (
                [f"--{option}"] if each is True else [f"--{option}", f"{each:g}" if type(each) is float else str(each)]
            )
    return shlex.join(words)
