"""Measures what the input check refuses, and what it costs.

python benchmarks/input_check.py refusals DATA...       each DATA is a dataset with a val split
python benchmarks/input_check.py cost MODEL PHOTOS
"""

import argparse
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

import agrizoo
from agrizoo.bands import RGB
from agrizoo.imagery.preprocess import PreparedImage, prepare
from agrizoo.imagery.sources import read_image
from agrizoo.inference.domain import DomainCheck
from agrizoo.log import quiet
from agrizoo.spec import Domain
from agrizoo.store.names import resolve, trained_folder
from agrizoo.text import markdown_table

ROUNDS = 3


def val_images(data: Path) -> list[PreparedImage]:
    paths = sorted(path for path in (data / "val").rglob("*") if path.suffix in (".jpg", ".png"))
    return [prepare(read_image(path), RGB) for path in paths if path.parent.name != "masks"]


def refusals(args: argparse.Namespace) -> None:
    """Print the number of refused images of each dataset. Weights with the same statistics share a row."""
    names: dict[Domain, list[str]] = defaultdict(list)
    for name in agrizoo.list_models(pretrained=True):
        if domain := trained_folder(resolve(name)).spec.domain:
            names[domain].append(name)
    checks = {", ".join(group): DomainCheck(domain, group[0]) for domain, group in names.items()}
    columns = [["Weights", *checks]]
    for data in args.data:
        images = val_images(data)
        counts = [str(sum(map(check.is_unlike, images))) for check in checks.values()]
        columns.append([f"{data.name} ({len(images)})", *counts])
    print(markdown_table(list(zip(*columns, strict=True)), left=1))


def cost(args: argparse.Namespace) -> None:
    """Print the check's part of the processor time of `predict`. Other programs disturb that less than the clock."""
    predictor, spent = agrizoo.Predictor(args.model, "cpu"), []
    distance = predictor.check.distance

    def timed(image: PreparedImage) -> float:
        start = time.thread_time()  # The feature extractor runs in the thread that calls it.
        found = distance(image)
        spent.append(time.thread_time() - start)
        return found

    predictor.check.distance = timed
    rounds = []
    for _ in range(1 + ROUNDS):  # The first round warms up.
        spent.clear()
        with tempfile.TemporaryDirectory() as out, quiet(True):
            start = time.process_time()
            rows = agrizoo.predict(predictor, args.photos, out)
            rounds.append([sum(spent) / len(rows), (time.process_time() - start) / len(rows)])
    check, total = 1000 * np.median(rounds[1:], axis=0)
    print(f"{args.model}: the check takes {check:.2f} of {total:.1f} ms per photo, or {100 * check / total:.1f} %.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    first, second = commands.add_parser("refusals"), commands.add_parser("cost")
    first.add_argument("data", nargs="+", type=Path)
    first.set_defaults(run=refusals)
    second.add_argument("model")
    second.add_argument("photos")
    second.set_defaults(run=cost)
    arguments = parser.parse_args()
    arguments.run(arguments)
