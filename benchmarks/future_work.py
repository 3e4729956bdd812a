"""Measures the gain or loss from each piece of the papers' future work, for docs/future-work.md.

python benchmarks/future_work.py train DATA OUT [RUN ...] [--steps N]
python benchmarks/future_work.py table DATA OUT
python benchmarks/future_work.py costs [--speed]

DATA holds beet_weeds and rice_diseases. `train` makes all the runs, or those named, and resumes if it is run again.
"""

import argparse
import json
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import agrizoo
from agrizoo.training.pruning import prune
from agrizoo.weights.complexity import count_macs

INPUTS = Path(__file__).parent.parent / "model_cards" / "inputs"
FEHRNET = "fehrnet.rice_diseases"
PRUNED = (FEHRNET, "reslmffnet.soy_weeds", "scoutnet.soy_weeds")
SEEDS = range(3)
BEET = {"scratch": True, "bands": "nir,green,red", "recipe": {"steps": 1500, "dropout": True}}
LITE = {"recipe": INPUTS / "rice_diseases-lite.recipe.json", "about": INPUTS / "rice_diseases.about.json"}
TUNED = {"recipe": {"steps": 500, "batch_size": 24, "grow": 1, "scale": [0.95, 1.3], "light": 0.4}}
RUNS: dict[str, tuple[str, str, dict[str, Any]]] = {
    **{f"plain-{seed}": ("reslmffnet", "beet_weeds", BEET | {"seed": seed}) for seed in SEEDS},
    **{
        f"cbam-{seed}": ("reslmffnet", "beet_weeds", BEET | {"seed": seed, "arch_args": {"cbam": True}})
        for seed in SEEDS
    },
    "lite": ("fehrnet_lite.imagenet", "rice_diseases", LITE),
    "lite-degrade": ("fehrnet_lite.imagenet", "rice_diseases", LITE | {"degrade": True}),
    "unpruned": (FEHRNET, "rice_diseases", TUNED),
    "pruned": (FEHRNET, "rice_diseases", TUNED | {"prune": 0.5}),
}


def train(data: Path, out: Path, runs: list[str], steps: int | None) -> None:
    for run in runs or RUNS:
        model, dataset, options = RUNS[run]
        if steps:
            recipe = options["recipe"]
            recipe = json.loads(recipe.read_text()) if isinstance(recipe, Path) else recipe
            options = options | {"recipe": recipe | {"steps": steps}}
        agrizoo.train(model, data / dataset, out / run, resume=True, **options)


def saved_score(run: Path, metric: str) -> float:
    return json.loads((run / "scores.json").read_text())[metric]


def gmacs(model: str | Path) -> float:
    return count_macs(agrizoo.create_model(model), 224) / 1e9


def table(data: Path, out: Path) -> None:
    def row(change: str, metric: str, before: list[float], after: list[float], models: tuple[Any, Any]) -> None:
        cells = [f"{fmean(each):.3f}" + (f" ± {stdev(each):.3f}" if each[1:] else "") for each in (before, after)]
        gain, cost = 100 * (fmean(after) - fmean(before)), " to ".join(f"{gmacs(model):.2f}" for model in models)
        print(f"| {change} | {metric} | {cells[0]} | {cells[1]} | {gain:+.1f} | {cost} |", flush=True)

    print("| Change | Score on val | Without | With | Gain, in points | GMACs at 224 px |\n|---|---|--:|--:|--:|--:|")
    plain, cbam = ([saved_score(out / f"{kind}-{seed}", "miou") for seed in SEEDS] for kind in ("plain", "cbam"))
    row("CBAM in ResLMFFNet", "Mean IoU, beet", plain, cbam, (out / "plain-0", out / "cbam-0"))
    rice, lites = data / "rice_diseases", (out / "lite", out / "lite-degrade")
    released = agrizoo.evaluate(FEHRNET, rice, check=False)["accuracy"]
    without, with_it = (agrizoo.evaluate(run, rice, degrade=True, check=False) for run in lites)
    row("FEHRNet-Lite in place of FEHRNet", "Accuracy, rice", [released], [without["accuracy"]], (FEHRNET, lites[0]))
    unpruned, pruned = ([saved_score(out / run, "accuracy")] for run in ("unpruned", "pruned"))
    row("`--prune 0.5` on FEHRNet", "Accuracy, rice", unpruned, pruned, (FEHRNET, out / "pruned"))
    before, after = ([fmean(each["accuracy"] for each in scores["degraded"])] for scores in (without, with_it))
    row("`train --degrade` on FEHRNet-Lite", "Accuracy, degraded rice", before, after, lites)
    row("The same", "Accuracy, rice", [without["accuracy"]], [with_it["accuracy"]], lites)

    print("\n| Degradation | Strength | Trained without | Trained with `--degrade` |\n|---|--:|--:|--:|")
    for one, other in zip(without["degraded"], with_it["degraded"], strict=True):
        print(f"| {one['degradation']} | {one['strength']} | {one['accuracy']:.3f} | {other['accuracy']:.3f} |")
    print(f"\nMean IoU of each seed: without CBAM {plain}, with CBAM {cbam}")


def costs(timed: bool) -> None:
    """Print each network's size and speed. They do not depend on its weights, so no run is needed."""
    lite = agrizoo.create_model("fehrnet_lite", classes=agrizoo.create_model(FEHRNET).spec.classes)
    models = {"fehrnet_lite": lite, "reslmffnet, CBAM": agrizoo.create_model("reslmffnet", num_classes=3, cbam=True)}
    for name in PRUNED:
        smaller = agrizoo.create_model(name)
        prune(smaller, 0.5)
        models |= {name: agrizoo.create_model(name), f"{name}, pruned": smaller}
    results = agrizoo.benchmark(list(models.values()), seconds=2 if timed else None)["results"]
    for name, row in zip(models, results, strict=True):
        speed = f", {row['fps']:.1f} images a second in {row['engine']}, {row['precision']}" if row["fps"] else ""
        print(f"{name}: {row['params']:,} parameters, {row['gmacs']:.3f} GMACs{speed} {row['error'] or ''}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    stages = parser.add_subparsers(dest="stage", required=True)
    training, scoring = stages.add_parser("train"), stages.add_parser("table")
    for stage in (training, scoring):
        stage.add_argument("data", type=Path)
        stage.add_argument("out", type=Path)
    training.add_argument("runs", nargs="*", choices=RUNS)
    training.add_argument("--steps", type=int, help="a shorter length, to try the script")
    stages.add_parser("costs").add_argument("--speed", action="store_true", help="also time each network")
    args = parser.parse_args()
    if args.stage == "train":
        train(args.data, args.out, args.runs, args.steps)
    elif args.stage == "table":
        table(args.data, args.out)
    else:
        costs(args.speed)


if __name__ == "__main__":
    main()
