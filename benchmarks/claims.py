"""Tests the papers' claims with equal training, over three seeds or folds, for docs/claims.md.

python benchmarks/claims.py train DATA OUT [--work FOLDER] [--steps N]
python benchmarks/claims.py report OUT

DATA is a folder that holds the datasets beet_weeds and five_crops. `train` keeps each run's curves and its result on
each image in OUT. It resumes if it is run again, and several copies of it can share the runs. `report` makes the tables
and plots of `agrizoo compare` from those files, so it does not need the data.
"""

import argparse
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import torch
from filelock import FileLock, Timeout

from agrizoo.bands import RGB
from agrizoo.bench.formats import FORMATS, write_table
from agrizoo.comparison.curves import CURVES, write_curves
from agrizoo.comparison.plot import plot
from agrizoo.comparison.summary import summarise
from agrizoo.comparison.tables import comparison_table
from agrizoo.comparison.tallies import Tally, take_tally
from agrizoo.datasets.discover import find_set
from agrizoo.datasets.examples import EVERYTHING
from agrizoo.datasets.split_files import split_text
from agrizoo.datasets.splits import Fold
from agrizoo.engines.base import device_name
from agrizoo.files import read_json, to_record
from agrizoo.imagery.preprocess import prepare
from agrizoo.inference.predictor import Predictor
from agrizoo.papers.ji_yang import ABLATIONS
from agrizoo.papers.twins import group_twins
from agrizoo.text import csv_text
from agrizoo.training.fit import fit_by_gradient_descent
from agrizoo.training.options import Options
from agrizoo.training.prepare import prepare_run
from agrizoo.weights.complexity import count_macs, count_parameters
from agrizoo.writing import write_csv, write_json, write_text

REPEATS = 3
RESULT = "result.json"


class Study(NamedTuple):
    options: Options
    folds: bool
    """Whether the repeats are folds. Otherwise they are seeds, and are scored on val."""
    rows: dict[str, tuple[str, dict[str, Any]]]
    """The model of each row, and the options in which it differs."""


STUDIES = {
    "beet_weeds": Study(
        Options(
            recipe={"steps": 2000, "batch_size": 4, "crop": 96, "scratch": True, "dropout": True},
            bands=["nir", "green", "red"],
        ),
        folds=False,
        rows={
            "ResLMFFNet": ("reslmffnet", {}),
            "LMFFNet": ("lmffnet", {}),
            "ResLMFFNet with CBAM": ("reslmffnet", {"arch_args": {"cbam": True}}),
            "ResLMFFNet without dropout": ("reslmffnet", {"arch_args": {"dropout": 0}}),
        },
    ),
    "five_crops": Study(
        Options(recipe={"steps": 400, "batch_size": 8, "crop": 128, "grow": 1}),
        folds=True,
        rows={
            "FEHRNet": ("fehrnet.imagenet", {}),
            **{title: ("fehrnet.imagenet", {"arch_args": arch_args}) for title, arch_args in ABLATIONS.items()},
            "ResNet-18": ("resnet18.imagenet", {}),
            "MobileNetV3": ("mobilenetv3.imagenet", {}),
        },
    ),
}


def run_folder(name: str, title: str, repeat: int) -> Path:
    return Path(name, title.lower().replace(" ", "-"), f"run{repeat + 1}")


def train(data: Path, out: Path, work: Path, steps: int | None) -> None:
    """Train each run that is not finished, and that no other process has taken."""
    for name, study in STUDIES.items():
        group = write_twins(data / name, work / name / "groups.csv") if study.folds else None
        for repeat in range(REPEATS):
            for title, (model, changes) in study.rows.items():
                folder = run_folder(name, title, repeat)
                recipe = {**study.options.recipe, **({"steps": steps} if steps else {})}
                options = replace(study.options, recipe=recipe, group=group, seed=repeat, resume=True, **changes)
                fold = Fold(repeat + 1, REPEATS) if study.folds else None
                with suppress(Timeout), FileLock(work / folder.with_suffix(".lock"), timeout=0):
                    if not (out / folder / RESULT).exists():
                        train_one(model, data / name, work / folder, options, fold, out / folder)


def write_twins(data: Path, path: Path) -> Path:
    """Write a table of groups that keeps the copies of a picture in one fold, as `agrizoo reproduce` does."""
    examples = find_set(data, "classification").splits["train"]()
    groups = group_twins(examples, data, lambda example: prepare(example.read(None), RGB))
    write_csv(path, split_text({EVERYTHING: examples}, data, groups))
    return path


def train_one(name: str, data: Path, work: Path, options: Options, fold: Fold | None, out: Path) -> None:
    """Fit one run as `agrizoo train` does, and keep its scores but not its weights."""
    run = prepare_run(name, data, work, options, fold)
    fitted, model, size = fit_by_gradient_descent(run), run.model, run.recipe.crop
    predictor = Predictor(model, engine="torch", precision="float32", bands=options.bands, check=False)
    tally = take_tally(predictor, run.validation.examples, run.dataset.labels, data)
    costs = {"params": count_parameters(model), "gflops": 2 * count_macs(model, size) / 1e9}
    costs["input_shape"] = [1, len(model.spec.bands), size, size]
    record = {"device": device_name(run.distributed.device), "torch": torch.__version__, "precision": fitted.precision}
    write_text(out / CURVES, csv_text(fitted.state.curve))
    write_json(out / RESULT, record | {"costs": costs, "tally": msgspec.to_builtins(tally)})
    run.checkpoint.path.unlink()


def is_finished(out: Path, name: str, repeat: int) -> bool:
    """Return whether every network of a study has its result for one repeat."""
    return all((out / run_folder(name, title, repeat) / RESULT).exists() for title in STUDIES[name].rows)


def report(out: Path) -> None:
    for name, study in STUDIES.items():
        finished = [each for each in range(REPEATS) if is_finished(out, name, each)]
        if not finished:
            print(f"No repeat of {name} is finished.\n")
            continue
        folders = {title: [out / run_folder(name, title, each) for each in finished] for title in study.rows}
        results = {title: [read_json(folder / RESULT) for folder in each] for title, each in folders.items()}
        tallies = {title: [to_record(Tally, run["tally"]) for run in runs] for title, runs in results.items()}
        for class_name in [None] if study.folds else [None, "beet", "weed"]:
            document = summarise(tallies, class_name=class_name)
            for row, runs in zip(document["results"], results.values(), strict=True):
                row |= runs[0]["costs"]
            split = f"{len(finished)} of {REPEATS} folds" if study.folds else "val"
            document |= {"data": name, "split": split, "warnings": []}
            table = comparison_table(document)
            print(FORMATS["markdown"][1](table))
            for suffix in (".json", ".png") if class_name is None else ():
                write_table(table, plot, out / f"{name}{suffix}")
        print("Trained on {device}, with torch {torch}, in {precision}.\n".format(**runs[0]))
        write_curves(out / f"{name}-curves.png", folders)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    training = commands.add_parser("train")
    training.add_argument("data", type=Path)
    training.add_argument("out", type=Path)
    training.add_argument("--work", type=Path, help="the folder for checkpoints; by default OUT/work")
    training.add_argument("--steps", type=int, help="another length for every run")
    commands.add_parser("report").add_argument("out", type=Path)
    args = parser.parse_args()
    if args.command == "train":
        train(args.data, args.out, args.work or args.out / "work", args.steps)
    else:
        report(args.out)


if __name__ == "__main__":
    main()
