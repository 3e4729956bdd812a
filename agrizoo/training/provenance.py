"""What a finished run writes in the spec: its scores, its terms, and how to run it again."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from agrizoo.evaluation.report import write_figure
from agrizoo.spec import About, ModelSpec


def describe(about: About, parents: Mapping[str, About], trained_on: str) -> About:
    """Weights are bound by the licence, and owe the credit, of those that they started from and learned from."""
    licenses = dict.fromkeys(name for each in (*parents.values(), about) for name in each.license.split(" AND "))
    credit = about.credit
    for role, terms in parents.items():
        if owed := terms.credit.removeprefix(about.credit).strip():
            credit += f" {owed}" if owed.startswith(tuple(parents)) else f" {role}: {owed}"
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


def write_curves(path: Path, curve: list[dict[str, Any]]) -> None:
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
