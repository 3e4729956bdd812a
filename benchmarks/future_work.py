"""Measures the gain or loss from each piece of the papers' future work, for docs/future-work.md.

python benchmarks/future_work.py train DATA OUT [RUN ...] [--steps N]
python benchmarks/future_work.py table DATA OUT CLAIMS
python benchmarks/future_work.py costs [--speed]

DATA holds soy_weeds and rice_diseases. `train` makes all the runs, or those named, and resumes if it is run again.
CLAIMS is the folder in which benchmarks/claims.py has written its report. It has the runs with CBAM.
"""

import argparse
import json
from pathlib import Path
from statistics import fmean
from typing import Any

import agrizoo
from agrizoo.training.pruning import prune

INPUTS = Path(__file__).parent.parent / "model_cards" / "inputs"
FEHRNET, SCOUTNET = "fehrnet.rice_diseases", "scoutnet.soy_weeds"
PRUNED = (FEHRNET, "reslmffnet.soy_weeds", SCOUTNET)
LITE = {"recipe": INPUTS / "rice_diseases-lite.recipe.json", "about": INPUTS / "rice_diseases.about.json"}
RUNS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "lite": ("fehrnet_lite.imagenet", "rice_diseases", LITE),
    "pruned": (SCOUTNET, "soy_weeds", {"recipe": {"steps": 1000}, "prune": 0.5}),
    "degraded": (SCOUTNET, "soy_weeds", {"recipe": {"steps": 500}, "degrade": True}),
}


def train(data: Path, out: Path, runs: list[str], steps: int | None) -> None:
    for run in runs or RUNS:
        model, dataset, options = RUNS[run]
        if steps:
            recipe = options["recipe"]
            recipe = json.loads(recipe.read_text()) if isinstance(recipe, Path) else recipe
            options = options | {"recipe": recipe | {"steps": steps}}
        agrizoo.train(model, data / dataset, out / run, resume=True, **options)


def table(data: Path, out: Path, claims: Path) -> None:
    def row(change: str, metric: str, before: float, after: float) -> None:
        print(f"| {change} | {metric} | {before:.3f} | {after:.3f} | {100 * (after - before):+.1f} |", flush=True)

    print("| Change | Score on val | Without | With | Gain, in points |\n|---|---|--:|--:|--:|")
    beet = {each["model"]: each["miou"] for each in json.loads((claims / "beet_weeds.json").read_text())["results"]}
    row("CBAM in ResLMFFNet", "Mean IoU, beet", beet["ResLMFFNet"], beet["ResLMFFNet with CBAM"])
    rice = (agrizoo.evaluate(model, data / "rice_diseases")["accuracy"] for model in (FEHRNET, out / "lite"))
    row("FEHRNet-Lite in place of FEHRNet", "Accuracy, rice", *rice)
    soy = data / "soy_weeds"
    without, with_it = (agrizoo.evaluate(model, soy, degrade=True) for model in (SCOUTNET, out / "degraded"))
    row("`--prune 0.5` on ScoutNet", "Mean IoU, soy", without["miou"], agrizoo.evaluate(out / "pruned", soy)["miou"])
    degraded = (fmean(each["miou"] for each in scores["degraded"]) for scores in (without, with_it))
    row("`train --degrade` on ScoutNet", "Mean IoU, degraded soy", *degraded)
    row("The same", "Mean IoU, soy", without["miou"], with_it["miou"])

    print("\n| Degradation | Strength | Trained without | Trained with `--degrade` |\n|---|--:|--:|--:|")
    for one, other in zip(without["degraded"], with_it["degraded"], strict=True):
        print(f"| {one['degradation']} | {one['strength']} | {one['miou']:.3f} | {other['miou']:.3f} |")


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
    scoring.add_argument("claims", type=Path)
    training.add_argument("runs", nargs="*", choices=RUNS)
    training.add_argument("--steps", type=int, help="a shorter length, to try the script")
    stages.add_parser("costs").add_argument("--speed", action="store_true", help="also time each network")
    args = parser.parse_args()
    if args.stage == "train":
        train(args.data, args.out, args.runs, args.steps)
    elif args.stage == "table":
        table(args.data, args.out, args.claims)
    else:
        costs(args.speed)


if __name__ == "__main__":
    main()
