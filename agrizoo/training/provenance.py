"""The record of how a model was made: its licence and credit, its commands and its training curves."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from agrizoo.evaluation.report import write_figure
from agrizoo.spec import About, ModelSpec


def inherit_about(about: About, parents: Mapping[str, About], trained_on: str) -> About:
    """Return `about` with the licences and credits of its parents added.

    `parents` maps a role, such as `Teacher`, to the `About` of weights that the model started from or learned from.
    `trained_on` is used if `about` does not state it.
    """
    licenses = dict.fromkeys(name for each in (*parents.values(), about) for name in each.license.split(" AND "))
    credit = about.credit
    for role, parent in parents.items():
        if inherited := parent.credit.removeprefix(about.credit).strip():
            credit += f" {inherited}" if inherited.startswith(tuple(parents)) else f" {role}: {inherited}"
    return About(about.trained_on or trained_on, about.limits, " AND ".join(filter(None, licenses)), credit.strip())


def lineage(initial: ModelSpec) -> dict[str, Any]:
    """Return the commands that made the starting weights, earliest first, under the key `after`."""
    training = initial.training or {}
    earlier = training.get("after")
    return (
        {"after": [*(earlier if isinstance(earlier, list) else ()), training["command"]]}
        if "command" in training
        else {}
    )


def command(model: str, data: str, options: Mapping[str, Any]) -> str:
    """Return the shell command that repeats a run. Options that are empty, zero or False are left out."""
    words = ["agrizoo", "train", model, data, "--out", "RUN"]
    for option, value in options.items():
        if not value:
            continue
        for each in value if isinstance(value, list) else [value]:
            words.append(f"--{option}")
            if each is not True:
                words.append(f"{each:g}" if type(each) is float else str(each))
    return shlex.join(words)


def write_curves(path: Path, curve: list[dict[str, Any]], metric: str, best_step: int | None) -> None:
    """Plot the losses, the main metric and the learning rate against the step, and mark the step that was kept."""
    val = "a sample of val" if best_step is None else "val"
    panels = {
        "loss": {"loss": "train, augmented", "val_loss": val},
        metric: {f"train_{metric}": "a sample of train", f"val_{metric}": val},
        "learning rate": {"learning_rate": "learning rate"},
    }
    figure = Figure(figsize=(12, 3.5), layout="constrained")
    for axes, (title, lines) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        for column, label in lines.items():
            axes.plot([point["step"] for point in curve], [point.get(column) for point in curve], ".-", label=label)
        if best_step is not None:
            axes.axvline(best_step, color="gray", linestyle=":", label="the saved weights")
        axes.set(xlabel="step", ylabel=title)
        if len(lines) > 1:
            axes.legend()
    write_figure(figure, path)
