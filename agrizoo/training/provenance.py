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


def write_curves(path: Path, curve: list[dict[str, Any]]) -> None:
    """Plot the losses and the learning rate against the step."""
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    losses, rate = figure.subplots(1, 2)
    columns = {key: [point[key] for point in curve] for key in curve[0]}
    losses.plot(columns["step"], columns["loss"], ".-", label="train, augmented")
    losses.plot(columns["step"], columns["val_loss"], ".-", label="a sample of val")
    losses.set(xlabel="step", ylabel="loss")
    losses.legend()
    rate.plot(columns["step"], columns["learning_rate"], ".-")
    rate.set(xlabel="step", ylabel="learning rate")
    write_figure(figure, path)
