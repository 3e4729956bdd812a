"""`agrizoo train`."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from agrizoo.cli.options import (
    Bands,
    ClassField,
    Data,
    Device,
    FullScale,
    Group,
    Labels,
    Model,
    Network,
    Nodata,
    SplitFile,
    Undrawn,
    model_name,
)
from agrizoo.cli.reporting import Report
from agrizoo.errors import UsageError
from agrizoo.text import aligned, format_number


def command(
    model: Model,
    data: Data,
    out: Annotated[Path, Option(help="A new folder for the trained model.")],
    epochs: Annotated[float | None, Option(help="The number of passes over the training data.")] = None,
    minutes: Annotated[float | None, Option(help="The time limit for the whole run, with scoring.")] = None,
    scratch: Annotated[bool, Option("--scratch", help="Start from randomly initialised weights.")] = False,
    resume: Annotated[bool, Option("--resume", help="Continue from the last checkpoint in --out.")] = False,
    recipe: Annotated[
        str | None, Option(help="ours, few_labels, ulku, ulku_wheat_rust, ji_yang, or a JSON file.")
    ] = None,
    lr: Annotated[float | None, Option(help="The peak learning rate, in place of the recipe's.")] = None,
    batch_size: Annotated[int | None, Option(help="The number of crops in a step, in place of the recipe's.")] = None,
    freeze: Annotated[bool, Option("--freeze", help="Keep the backbone as it is, and train the rest.")] = False,
    keep_best: Annotated[bool, Option("--keep-best", help="Save the weights that score best on val.")] = False,
    degrade: Annotated[bool, Option("--degrade", help="Augment with noise, motion blur and low resolution.")] = False,
    prune: Annotated[float | None, Option(help="Remove this fraction of the channels first, such as 0.5.")] = None,
    arg: Annotated[list[str] | None, Option(help="An argument of the architecture, such as scale=2.")] = None,
    teacher: Annotated[str | None, Option(help="A trained model to distil from, in addition to the labels.")] = None,
    labels: Labels = None,
    class_field: ClassField = None,
    undrawn: Undrawn = None,
    count: Annotated[
        bool, Option("--count", help="Every plant has one point or shape. Learn to mark its centre.")
    ] = False,
    about: Annotated[Path | None, Option(help="A JSON file with trained_on, limits, license and credit.")] = None,
    bands: Bands = None,
    use: Annotated[str | None, Option(help="The bands that the model takes, such as ndvi. By default all.")] = None,
    full_scale: FullScale = None,
    nodata: Nodata = None,
    device: Device = "auto",
    seed: Annotated[int, Option(help="The seed for initialisation, augmentation and dropout.")] = 0,
    folds: Annotated[int | None, Option(help="Cross-validate with this many folds of the train split.")] = None,
    seeds: Annotated[int | None, Option(help="Repeat the run with this many seeds.")] = None,
    group: Group = None,
    split_file: SplitFile = None,
    network: Network = None,
) -> Report:
    """Train or fine-tune on a labelled dataset."""
    from agrizoo.training.run import cross_validate, train

    name = model_name(model, network)
    options: dict[str, Any] = {"epochs": epochs, "minutes": minutes, "scratch": scratch, "resume": resume}
    options |= {"recipe": recipe, "arch_args": _arguments(arg or []), "about": about}
    options |= {"lr": lr, "batch_size": batch_size, "freeze": freeze, "keep_best": keep_best}
    options |= {"degrade": degrade, "prune": prune}
    options |= {"teacher": teacher and model_name(teacher), "labels": labels, "class_field": class_field}
    options |= {"bands": bands, "use": use, "full_scale": full_scale, "nodata": nodata, "device": device, "seed": seed}
    options |= {"group": group, "split_file": split_file, "undrawn": undrawn, "count": count}
    if folds is not None or seeds is not None:
        summary = cross_validate(name, data, out, folds=folds, seeds=1 if seeds is None else seeds, **options)
        columns = ["mean", "deviation"]
    else:
        summary, columns = train(name, data, out, **options).spec.to_dict(), ["value"]
    if os.environ.get("RANK", "0") != "0" and "WORLD_SIZE" in os.environ:
        return Report(None, "")  # Under torchrun, the first process reports for all.
    return Report({"folder": str(out), **summary}, _table(summary["scores"], columns, out))


def _table(scores: list[dict[str, Any]], columns: list[str], out: Path) -> str:
    if not scores:
        return (
            f"There are too few labels to score the model. Look at its results before you trust them.\nSaved in {out}."
        )
    scored_on = f"Scored on: {scores[0]['split']}. " if "split" in scores[0] else ""
    rows = (
        [f"{score['metric']} {score['class_name'] or ''}", *(format_number(score[column]) for column in columns)]
        for score in scores
        if score["metric"] != "f1"
    )
    return f"{aligned([['score', *columns], *rows])}\n{scored_on}Saved in {out}."


def _arguments(texts: list[str]) -> dict[str, Any]:
    """Parse each `--arg`. A name may be given only once."""
    arguments = {}
    for name, value in map(_argument, texts):
        if name in arguments:
            raise UsageError(f"--arg {name} is given twice, but takes one value. Give it once.")
        arguments[name] = value
    return arguments


def _argument(text: str) -> tuple[str, Any]:
    """Parse `name=value`. The value is read as JSON, or as a string if it is not JSON."""
    name, equals, value = text.partition("=")
    if not equals:
        raise UsageError(f"--arg takes a name and a value, such as scale=2, not '{text}'.")
    with suppress(ValueError):
        return name, json.loads(value)
    return name, value
