"""Measuring the training images for the input check, and choosing its threshold by cross-validation."""

import math
from collections import defaultdict
from collections.abc import Callable
from itertools import chain, zip_longest
from typing import NamedTuple

import numpy as np

from agrizoo.bands import RGB
from agrizoo.datasets.examples import Example
from agrizoo.imagery.preprocess import PreparedImage, resample
from agrizoo.imagery.thumbnails import Thumbnail, thumbnail
from agrizoo.imagery.windows import Window, full_window
from agrizoo.inference.domain import Features, Gaussian, Viewer
from agrizoo.models.base import Network
from agrizoo.spec import Domain, ModelSpec
from agrizoo.training.data import TrainingSet
from agrizoo.weights.complexity import count_macs
from agrizoo.weights.create import load_network

MIN_IMAGES, MAX_IMAGES = 20, 2000
AUGMENTED_VIEWS = 2000
"""The images together give at least this many random views, so that a covariance can be estimated from few images."""
FOLDS, MARGIN = 5, 1.05
"""The threshold is at least `MARGIN` times a high quantile of the distances of images that were held out."""
SHRINKAGE = 0.02
MIN_ZOOM, MAX_ZOOM = 1.4, 2
SLOW_CLASSIFIER_MACS = 3e9
"""Beside a classifier that takes this many operations, there is time for deeper features."""


class View(NamedTuple):
    """The first three fields of `Domain`."""

    size: int
    layers: tuple[int, ...]
    window: int | None


VIEWS = {
    "scene": View(64, tuple(range(7)), 192),
    "texture": View(112, tuple(range(7)), 112),
    "object": View(64, (0, 1, 3, 6, 10), None),
    "detailed-object": View(128, (6, 10, 11, 12, 13, 14), None),
}
"""`texture` sees single pixels. It tells similar soils apart, but also refuses a slightly blurred image sooner."""


def default_view(model: Network) -> View:
    """Return the view that suits a model's task and cost."""
    spec = model.spec
    if spec.resize is None:
        return VIEWS["object" if spec.whole else "scene"]
    macs = count_macs(load_network(model).cpu(), spec.resize.size)
    return VIEWS["detailed-object" if macs >= SLOW_CLASSIFIER_MACS else "object"]


def measure_domain(
    model: Network,
    dataset: TrainingSet,
    view: View | None = None,
    margin: float = MARGIN,
    overdue: Callable[[], bool] = bool,
) -> Domain | None:
    """Measure the `train` split of a dataset. Return None if it has too few images, or for super-resolution.

    Args:
        overdue: once it returns True, no more images are measured than the minimum.
    """
    spec = model.spec
    if spec.task == "superres" or len(dataset.train) < MIN_IMAGES:
        return None
    view = view or default_view(model)
    if view.window:  # A window is no larger than a typical training image, if a multiple of the size allows that.
        typical = int(np.median([min(dataset.read(example)[0].shape) for example in dataset.train[:MAX_IMAGES]]))
        view = view._replace(window=min(view.window, view.size * max(1, typical // view.size)))
    viewer, rng = Viewer(*view), np.random.default_rng(0)
    chosen = _interleave_folds(dataset.train, rng)[:MAX_IMAGES]
    repeats = math.ceil(AUGMENTED_VIEWS / len(chosen))
    # A model that shrinks its input below the size of a thumbnail is given both sharp images and tiny ones.
    input_side = spec.whole or spec.input_size
    tiny = view.window is None and input_side < view.size
    samples = []
    for fold, example in chosen:
        image = dataset.read_original(example) if tiny else dataset.read(example)[0]
        augmented = [_augmented_view(image, viewer, _zoom_range(spec), rng) for _ in range(repeats)]
        if tiny:
            augmented.append(_at_low_resolution(augmented[0], input_side))
        plain = viewer.features(image, viewer.windows(image))
        samples.append(_Sample(fold, plain, np.array([viewer.extract(each) for each in augmented])))
        if len(samples) >= MIN_IMAGES and overdue():
            break
    return Domain(*view, _choose_threshold(samples, margin), len(samples), _fit_gaussian(samples).encode())


class _Sample(NamedTuple):
    """The features of one image: of the windows that the check would take, and of random views."""

    fold: int
    plain: Features
    augmented: Features


def _interleave_folds(examples: list[Example], rng: np.random.Generator) -> list[tuple[int, Example]]:
    """Return each example with its fold, in an order in which any first part is a fair sample of all the folds.

    A fold is a run of neighbouring files of each class. Neighbours often come from one flight or video, so holding them
    out together shows how far away another flight would be.
    """
    classes = defaultdict(list)
    for example in examples:
        classes[example.label if isinstance(example.label, str) else None].append(example)
    folds: list[list[tuple[int, Example]]] = [[] for _ in range(FOLDS)]
    for number, members in enumerate(classes.values()):
        for index, example in enumerate(members):
            fold = (number + index * FOLDS // len(members)) % FOLDS
            folds[fold].append((fold, example))
    shuffled = ([members[index] for index in rng.permutation(len(members))] for members in folds)
    return list(filter(None, chain.from_iterable(zip_longest(*shuffled))))


def _zoom_range(spec: ModelSpec) -> float:
    """Return the largest factor by which a view is zoomed in or out. It covers the model's ground resolutions."""
    finest, coarsest = spec.ground_resolution_m or (1, 1)
    return float(np.clip(math.sqrt(coarsest / finest), MIN_ZOOM, MAX_ZOOM))


def _augmented_view(image: PreparedImage, viewer: Viewer, zoom: float, rng: np.random.Generator) -> Thumbnail:
    """Return a thumbnail with a random position, scale, orientation and exposure."""
    if viewer.window is None:
        view = thumbnail(image, full_window(image.shape), viewer.size)
    else:
        side = round(viewer.window * zoom ** rng.uniform(-1, 1))
        view = thumbnail(image, _random_window(image, side, rng), viewer.size, side)
    view = np.rot90(view, int(rng.integers(4)))[:: rng.choice([-1, 1])]
    gain = np.exp(rng.uniform(-0.25, 0.25) + rng.uniform(-0.06, 0.06, len(RGB)))
    return (view * gain).round().clip(0, 255).astype(np.uint8)


def _random_window(image: PreparedImage, side: int, rng: np.random.Generator) -> Window:
    """Return a window around a random pixel that has data."""
    height, width = image.shape
    if image.valid is None:
        row, column = rng.integers(height), rng.integers(width)
    else:
        row = rng.choice(np.flatnonzero(image.valid.any(1)))
        column = rng.choice(np.flatnonzero(image.valid[row]))
    top, left = (max(0, min(int(centre) - side // 2, n - side)) for centre, n in ((row, height), (column, width)))
    return slice(top, min(height, top + side)), slice(left, min(width, left + side))


def _at_low_resolution(view: Thumbnail, side: int) -> Thumbnail:
    small = PreparedImage(resample(view, (side, side)), RGB, 255, None)
    return thumbnail(small, full_window(small.shape), len(view))


def _fit_gaussian(samples: list[_Sample]) -> Gaussian:
    features = np.concatenate([part for sample in samples for part in (sample.plain, sample.augmented)])
    mean, scale = features.mean(0), features.std(0) + np.float32(1e-3)
    standard = (features - mean) / scale
    covariance = (1 - SHRINKAGE) * (standard.T @ standard) / len(standard) + SHRINKAGE * np.eye(len(mean))
    return Gaussian(mean, scale, np.linalg.cholesky(np.linalg.inv(covariance)).astype(np.float32))


def _choose_threshold(samples: list[_Sample], margin: float) -> float:
    """Return a threshold a little above nearly every image's distance from the statistics of the other folds."""
    distances = []
    for fold in range(FOLDS):
        gaussian = _fit_gaussian([sample for sample in samples if sample.fold != fold])
        distances += [float(np.median(gaussian.distances(each.plain))) for each in samples if each.fold == fold]
    # In a small set, two odd images should not decide the quantile, but the estimate is less sure and needs more room.
    slack = 2 / len(samples)
    quantile = float(np.quantile(distances, np.clip(1 - slack, 0.98, 0.99)))
    return round(max(margin * (1 + slack) * quantile, 0.01), 4)
