"""Measure what `agrizoo train` learns from few labels, beside plain fine-tuning and a random forest.

    python benchmarks/few_labels.py DATASETS --results few-labels.json [--rows ROW ...] [--methods METHOD ...]
    python benchmarks/few_labels.py DATASETS --results few-labels.json --rows --plot docs/few-labels.png

DATASETS holds five_crops, rice_diseases, bean_diseases, maize_drone and bean_weeds. Each result is added to the JSON
file, which is then printed. Wall-clock `seconds` are given only for runs that reused no features of an earlier run.
Plain fine-tuning gets as many CPU seconds as the default run of the same row took, so that must be in the file first.
`--rows curves` measures the other points of the plot. The random forest needs the extra `dev`.
"""

import argparse
import json
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean
from timeit import timeit
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import rasterio
import shapely
import torch
from matplotlib.figure import Figure
from PIL import Image
from rasterio.features import shapes
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier

import agrizoo
from agrizoo.datasets.splits import Fold
from agrizoo.evaluation.metrics import confusion, segmentation_scores
from agrizoo.evaluation.report import write_figure
from agrizoo.imagery.image import Array
from agrizoo.imagery.vectors import Features, write_features
from agrizoo.log import quiet
from agrizoo.models.classification.dinov2 import DinoV2
from agrizoo.spec import NODATA
from agrizoo.store.folder import checksum
from agrizoo.text import aligned
from agrizoo.training.options import Options
from agrizoo.training.prepare import prepare_run
from agrizoo.training.run import finish_run

METHODS = {"default": "agrizoo train", "plain": "plain fine-tuning, equal time", "forest": "random forest"}
SCORES = ("accuracy", "crop IoU", "weed IoU")
MAIZE_IMAGES = (7, 11, 12)
"""The last image of each of the three flights in which there are weeds."""
BEAN_IMAGES, BEAN_MOSAIC = (13, 40, 66), (10, 30, 50, 70)
DRAWS, DISC_RADIUS = 5, 4
PHOTOS_PER_CLASS, DISCS_PER_CLASS = (1, 2, 5, 10), (2, 10, 30)
TIMED_CALLS = 50
FOREST_PIXELS, FOREST_STRIDE = 50_000, 3


class Task(NamedTuple):
    """One training run. It is scored on the `val` split of `scored`, or else on its fold."""

    data: Path
    is_classification: bool
    scored: Path | None = None
    labels: Path | None = None
    fold: Fold | None = None
    ships: bool = False
    """Whether the model is also exported, and timed against `scoutnet.canopy`."""


def five_crops(root: Path, _: Path) -> Iterator[Task]:
    for number in range(1, 6):
        yield Task(root / "five_crops", True, fold=Fold(number, 5))


def rice_diseases(root: Path, _: Path) -> Iterator[Task]:
    yield Task(root / "rice_diseases", True, root / "rice_diseases")


def bean_diseases(root: Path, work: Path, photos: int) -> Iterator[Task]:
    """Draw photos of each class. One more serves as the run's own `val`, so that no method holds any out."""
    for draw in range(DRAWS):
        rng = np.random.default_rng(draw)
        for folder in sorted((root / "bean_diseases/train").iterdir()):
            files = sorted(folder.iterdir())
            spare, *drawn = (files[index] for index in rng.permutation(len(files))[: photos + 1])
            for split, chosen in (("train", drawn), ("val", [spare])):
                (target := work / f"draw{draw}" / split / folder.name).mkdir(parents=True)
                for file in chosen:
                    shutil.copy(file, target)
        yield Task(work / f"draw{draw}", True, root / "bean_diseases")


def maize_drone(
    root: Path, work: Path, discs: int | None = None, chosen: Sequence[int] = MAIZE_IMAGES
) -> Iterator[Task]:
    """Train on three images, and score on the other ten, which the run does not see even without labels."""
    images = sorted((root / "maize_drone/val/images").iterdir())
    train = [images[index] for index in chosen]
    _write_set(work, root / "maize_drone", train, [image for image in images if image not in train])
    rng = np.random.default_rng(0)
    for path in sorted((work / "train/masks").iterdir()) if discs else ():
        Image.fromarray(_discs(np.array(Image.open(path)), discs or 0, rng)).save(path)
    yield Task(work, False, work, ships=discs == 10)


def _discs(mask: Array, count: int, rng: np.random.Generator) -> Array:
    """Keep the pixels of each class that lie in `count` discs around random pixels of that class."""
    marks, (rows, columns) = np.full_like(mask, NODATA), np.indices(mask.shape)
    for label in np.unique(mask[mask != NODATA]):
        for row, column in rng.choice(np.argwhere(mask == label), count):
            marks[((rows - row) ** 2 + (columns - column) ** 2 <= DISC_RADIUS**2) & (mask == label)] = label
    return marks


def bean_weeds(root: Path, work: Path) -> Iterator[Task]:
    train, val = (sorted((root / "bean_weeds" / split / "images").iterdir()) for split in ("train", "val"))
    _write_set(work, root / "bean_weeds", [train[index] for index in BEAN_IMAGES], val)
    yield Task(work, False, work)


def bean_raster(root: Path, work: Path, every: int) -> Iterator[Task]:
    """Join four photos into a GeoTIFF, and outline a random one in `every` of the plants of each class."""
    images = sorted((root / "bean_weeds/train/images").iterdir())
    pixels, mask = (
        np.vstack([np.hstack([np.array(Image.open(path)) for path in row]) for row in (paths[:2], paths[2:])])
        for paths in ([images[index] for index in BEAN_MOSAIC], [_mask_of(images[index]) for index in BEAN_MOSAIC])
    )
    place: dict[str, Any] = {"crs": "EPSG:32632", "transform": rasterio.Affine(0.001, 0, 500_000, 0, -0.001, 5_000_000)}
    size = {"height": mask.shape[0], "width": mask.shape[1], "count": 3, "dtype": "uint8"}
    with rasterio.open(work / "ortho.tif", "w", **size, **place) as target:
        target.write(pixels.transpose(2, 0, 1))
    classes = (root / "bean_weeds/classes.txt").read_text("utf-8").split()
    outlines, names = [], []
    for label, name in enumerate(classes[1:], 1):
        plants = [shapely.geometry.shape(each) for each, _ in shapes(mask, mask == label, 4, place["transform"])]
        chosen = np.random.default_rng(0).permutation(len(plants))[::every]
        outlines += [plants[index] for index in chosen]
        names += [name] * len(chosen)
    file = work / "plants.gpkg"
    write_features(file, Features(file, np.array(outlines), {"class": names}, place["crs"]))
    yield Task(work / "ortho.tif", False, root / "bean_weeds", file)


def _mask_of(image: Path) -> Path:
    return image.parent.parent / "masks" / f"{image.stem}.png"


def _write_set(folder: Path, source: Path, train: list[Path], val: list[Path]) -> None:
    shutil.copy(source / "classes.txt", folder)
    for split, images in (("train", train), ("val", val)):
        for part, files in (("images", images), ("masks", map(_mask_of, images))):
            (folder / split / part).mkdir(parents=True)
            for file in files:
                shutil.copyfile(file, folder / split / part / file.name)


type Row = Callable[[Path, Path], Iterator[Task]]
ROWS: dict[str, Row] = {
    "five_crops": five_crops,
    "rice_diseases": rice_diseases,
    "bean_diseases-5": partial(bean_diseases, photos=5),
    "maize_drone": maize_drone,
    "bean_weeds": bean_weeds,
    "maize_discs-10": partial(maize_drone, discs=10),
    "raster-all": partial(bean_raster, every=1),
    "raster-third": partial(bean_raster, every=3),
}
_CURVES: dict[str, Row] = {
    **{f"bean_diseases-{count}": partial(bean_diseases, photos=count) for count in PHOTOS_PER_CLASS},
    **{f"maize_discs-{count}": partial(maize_drone, discs=count) for count in DISCS_PER_CLASS},
}
CURVES = {name: row for name, row in _CURVES.items() if name not in ROWS}
OTHER_ROWS: dict[str, Row] = {"maize_without_last_flight": partial(maize_drone, chosen=(3, 7, 11))}


class RememberedFeatures:
    """Computes DINOv2's features of each photo once, so that folds and draws are cheap. It counts the time saved."""

    def __init__(self) -> None:
        self._compute, self.saved_seconds = DinoV2.features, 0.0
        self._known: dict[str, tuple[torch.Tensor, float]] = {}

    def __call__(self, model: DinoV2, batch: torch.Tensor) -> torch.Tensor:
        keys = [checksum(image.numpy().tobytes()) for image in batch]
        self.saved_seconds += sum(self._known[key][1] for key in keys if key in self._known)
        if new := [index for index, key in enumerate(keys) if key not in self._known]:
            start = time.process_time()
            features = self._compute(model, batch[new])
            seconds = (time.process_time() - start) / len(new)
            self._known |= {keys[index]: (each, seconds) for index, each in zip(new, features, strict=True)}
        return torch.stack([self._known[key][0] for key in keys])


def train(task: Task, out: Path, cpu_seconds: float | None, features: RememberedFeatures) -> dict[str, float]:
    """Run the default command, or with `cpu_seconds` plain fine-tuning on a clock that counts CPU time."""
    is_default = cpu_seconds is None
    name = ("dinov2" if is_default else "resnet18.imagenet") if task.is_classification else "scoutnet"
    options = Options(labels=task.labels, device="cpu")
    if cpu_seconds:
        options = replace(options, recipe={"compile": False}, minutes=cpu_seconds / 60)
    clock = time if is_default else SimpleNamespace(monotonic=time.process_time)
    wall, cpu, features.saved_seconds = time.monotonic(), time.process_time(), 0
    with (
        patch("agrizoo.training.budget.time", clock),
        patch("agrizoo.training.prepare.time", clock),
        patch.object(DinoV2, "features", lambda model, batch: features(model, batch)),
    ):
        model = finish_run(prepare_run(name, task.data, out, options, task.fold))
        times = {"CPU seconds": time.process_time() - cpu + features.saved_seconds}
        if not features.saved_seconds:
            times["seconds"] = time.monotonic() - wall
        scores = json.loads((out / "scores.json").read_text("utf-8"))
        if task.scored and not (is_default and task.scored == task.data):
            scores = agrizoo.evaluate(model, task.scored, check=False, device="cpu", engine="torch")
    return _headline(scores) | times | (ship(out) if is_default and task.ships else {})


def ship(run: Path) -> dict[str, float]:
    """Export a model, which checks it against torch. Return its time on 512 px over that of `scoutnet.canopy`."""
    for name, kind in (("model.onnx", "onnx"), ("openvino", "openvino")):
        agrizoo.export(run, run.with_name(name), format=kind)
    predictors = [agrizoo.Predictor(name, device="cpu", check=False) for name in (run, "scoutnet.canopy")]
    image = np.random.default_rng(0).integers(0, 256, (512, 512, 3), np.uint8)
    rounds = [[timeit(partial(predictor, image), number=1) for predictor in predictors] for _ in range(TIMED_CALLS)]
    ours, canopy = np.min(rounds, 0)
    return {"time over scoutnet.canopy's": float(ours / canopy)}


def _headline(scores: dict[str, Any]) -> dict[str, float]:
    if "iou" not in scores:
        return {"accuracy": scores["accuracy"]}
    _, crop, weed = scores["iou"].values()
    return {"crop IoU": crop, "weed IoU": weed}


def forest(task: Task) -> dict[str, float]:
    """Fit a random forest to colour, edges and texture at five scales, as ilastik does, and score it on a grid."""
    wall, cpu, rng = time.monotonic(), time.process_time(), np.random.default_rng(0)

    def read(split: str) -> Iterator[tuple[Array, Array]]:
        for path in sorted((task.data / split / "images").iterdir()):
            features = multiscale_basic_features(np.array(Image.open(path)), channel_axis=-1, sigma_min=1, workers=1)
            yield features, np.array(Image.open(_mask_of(path)))

    labelled = [(features[mask != NODATA], mask[mask != NODATA]) for features, mask in read("train")]
    features, labels = (np.concatenate(part) for part in zip(*labelled, strict=True))
    chosen = rng.permutation(len(labels))[:FOREST_PIXELS]
    classifier = RandomForestClassifier(100, random_state=0).fit(features[chosen], labels[chosen])
    times = {"CPU seconds": time.process_time() - cpu, "seconds": time.monotonic() - wall}
    counts, grid = np.zeros((3, 3), np.int64), np.s_[::FOREST_STRIDE, ::FOREST_STRIDE]
    for features, mask in read("val"):
        predicted = classifier.predict(features[grid].reshape(-1, features.shape[2])).reshape(mask[grid].shape)
        counts += confusion(np.ascontiguousarray(mask[grid]), predicted, 3)
    return _headline(segmentation_scores(counts, ("soil", "crop", "weed"))) | times


def measure(
    row: Row, method: str, root: Path, cpu_seconds: float | None, features: RememberedFeatures
) -> dict[str, float] | None:
    """Return the mean of a row's runs, or None if the method is not for this row."""
    results = []
    with tempfile.TemporaryDirectory() as folder:
        (work := Path(folder, "data")).mkdir()
        for number, task in enumerate(row(root, work)):
            if (method != "default" and task.labels) or (method == "forest" and task.is_classification):
                return None
            out = Path(folder, str(number))
            results.append(forest(task) if method == "forest" else train(task, out, cpu_seconds, features))
    return {key: round(fmean(result[key] for result in results if key in result), 3) for key in results[0]}


def plot(results: dict[str, dict[str, dict[str, float]]], path: Path) -> None:
    """Plot accuracy against the number of labels."""
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    panels = (
        ("bean_diseases", PHOTOS_PER_CLASS, "Bean diseases", "photos of each class", "accuracy"),
        ("maize_discs", DISCS_PER_CLASS, "Maize and weeds", "marks of each class in each of 3 images", "mean IoU"),
    )
    for axes, (row, counts, title, across, up) in zip(figure.subplots(1, 2), panels, strict=True):
        for method, label in METHODS.items():
            measured = {n: results[f"{row}-{n}"][method] for n in counts if method in results.get(f"{row}-{n}", {})}
            values = [fmean(value for key, value in each.items() if key in SCORES) for each in measured.values()]
            if measured:
                axes.plot(list(measured), values, "o-", label=label, color=f"C{list(METHODS).index(method)}")
        axes.set(title=title, xlabel=across, ylabel=up if row == "bean_diseases" else f"{up} of crop and weed")
        axes.set(xscale="log", ylim=(0, 1))
        axes.set_xticks(counts, map(str, counts))
        axes.minorticks_off()
        axes.grid(alpha=0.3)
        axes.legend()
    write_figure(figure, path)


def main() -> None:
    rows = CURVES | ROWS | OTHER_ROWS
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("datasets", type=Path)
    parser.add_argument("--results", type=Path, required=True)
    parser.add_argument("--rows", nargs="*", choices=[*rows, "curves"], default=list(ROWS))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--plot", type=Path)
    options, features = parser.parse_args(), RememberedFeatures()
    results = json.loads(options.results.read_text("utf-8")) if options.results.exists() else {}
    for name in (each for row in options.rows for each in (CURVES if row == "curves" else [row])):
        for method in options.methods:
            cpu_seconds = results[name]["default"]["CPU seconds"] if method == "plain" else None
            with quiet():
                result = measure(rows[name], method, options.datasets, cpu_seconds, features)
            if result:
                results.setdefault(name, {})[method] = result
                options.results.write_text(json.dumps(results, indent=1), "utf-8")
    lines = [
        [name, method, ", ".join(f"{key} {value:.3g}" for key, value in result.items())]
        for name, methods in results.items()
        for method, result in methods.items()
    ]
    print(aligned([["row", "method", "mean of the runs"], *lines]))
    if options.plot:
        plot(results, options.plot)


if __name__ == "__main__":
    main()
