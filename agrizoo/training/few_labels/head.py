"""Classification with few labels: extract frozen features once, and fit only the head."""

from collections.abc import Iterator
from itertools import batched, islice

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from agrizoo.datasets.examples import Example
from agrizoo.datasets.splits import stratified_groups
from agrizoo.engines.graph import Normalise
from agrizoo.evaluation import metrics
from agrizoo.imagery.image import Array
from agrizoo.imagery.preprocess import PreparedImage, resized
from agrizoo.log import log, progress
from agrizoo.models.classification.dinov2 import DinoV2
from agrizoo.spec import ModelSpec
from agrizoo.training.budget import TrainingBudget
from agrizoo.training.checkpoints import TrainState
from agrizoo.training.few_labels.mark_next import PLACES, Place, doubt, write_places
from agrizoo.training.few_labels.patches import read_unlabelled
from agrizoo.training.few_labels.ridge import Ridge, fit_ridge
from agrizoo.training.fit import FitResult
from agrizoo.training.hardware import choose_precision
from agrizoo.training.prepare import Run
from agrizoo.training.validation import fair_order
from agrizoo.weights.save import round_for_storage
from agrizoo.writing import require_writable

VIEW_BUDGET, MAX_VIEWS = 500, 4
"""A small dataset is also seen mirrored and cropped, as long as all the views together are at most the first number."""
BATCH_SIZE = 8
FOLDS = 5
MIN_SCORED_PER_CLASS = 3
PENALTY = 0.5
"""The ridge penalty, as a fraction of the mean squared length of an image's features."""
LAST_TOKEN_EMPHASES, MIN_IMAGES_TO_CHOOSE = (2.0, 8.0), 50
"""The last class token says most about what a photo shows, such as a crop, and the other features about its details,
such as lesions. With enough images, the emphasis that does better on held-out ones is used, and otherwise the first.
"""
TIME_FRACTION = 0.7
"""In a timed run, no more images are taken after this fraction of the time."""
MAX_UNLABELLED = 100


@torch.no_grad()
def fit_head(run: Run) -> FitResult:
    """Fit the head by ridge regression, and scale its logits so that they give honest probabilities."""
    model, classes = run.model, run.dataset.classes
    assert isinstance(model, DinoV2)
    require_writable(run.out)
    budget = TrainingBudget(run.start_time, 1, run.options.minutes and 60 * run.options.minutes, 0)
    precision = choose_precision(run.recipe, run.distributed.device)
    round_for_storage(model)
    extractor = _Extractor(model.eval().to(run.distributed.device), run.distributed.device, precision)
    examples, features = _extract(run, extractor, budget)
    labels = torch.tensor([int(run.dataset.read(example)[1]) for example in examples])  # type: ignore[arg-type]
    folds, trials = _folds(run, examples), []
    for factor in LAST_TOKEN_EMPHASES if len(examples) >= MIN_IMAGES_TO_CHOOSE else LAST_TOKEN_EMPHASES[:1]:
        emphasis = torch.ones(features.shape[-1])
        emphasis[-model.body.embed_dim :] = factor
        trials.append((emphasis, _held_out_scores(features, labels, len(classes), emphasis, folds)))
    targets = F.one_hot(labels, len(classes)).float()
    emphasis, held_out_scores = min(trials, key=lambda trial: F.mse_loss(trial[1], targets).item())
    gain = _calibrate(held_out_scores, labels)
    ridge = _fit(features, labels, len(classes), emphasis)
    if run.distributed.is_main:
        write_places(
            run.out, _least_sure(run, extractor, ridge, gain) or _places(run, examples, gain * held_out_scores)
        )
    _set_head(model.cpu(), ridge, gain)

    loss = F.cross_entropy(gain * ridge(features[:, 0]), labels).item()
    state = TrainState(1, 1.0, budget.elapsed(), [{"step": 1, "loss": loss}])
    scores = None
    if labels.bincount().min() >= MIN_SCORED_PER_CLASS:
        counts = np.zeros((len(classes), len(classes)), np.int64)
        np.add.at(counts, (labels.numpy(), held_out_scores.argmax(1).numpy()), 1)
        scores = metrics.classification_scores(counts, classes) | {"confusion": counts.tolist()}
        scores |= {"split": f"{len(examples)} images, each held out in one of {FOLDS} folds", "images": len(examples)}
    too_few = f"A score needs {MIN_SCORED_PER_CLASS} images of each class, or a val split."
    return FitResult(state, budget, str(precision).removeprefix("torch."), scores or too_few)


class _Extractor:
    def __init__(self, model: DinoV2, device: str, precision: torch.dtype) -> None:
        self.model, self.device, self.precision = model, device, precision

    def __call__(self, images: list[PreparedImage], views: int) -> Tensor:
        """Return images x views x features. The first view is the one that `predict` takes."""
        spec = self.model.spec
        values = np.stack([view for image in images for view in islice(_views(image, spec), views)])
        batch = Normalise(spec)(torch.from_numpy(values).permute(0, 3, 1, 2)).to(self.device)
        with torch.autocast(batch.device.type, self.precision, enabled=self.precision != torch.float32):
            return self.model.features(batch).float().cpu().view(len(images), views, -1)


def _views(image: PreparedImage, spec: ModelSpec) -> Iterator[Array]:
    assert spec.resize
    whole = resized(image, spec.resize, spec.neutral)
    yield whole
    yield whole[:, ::-1]
    rows, columns = (slice(side // 10, side - side // 10) for side in image.shape)
    middle = resized(image.crop((rows, columns)), spec.resize, spec.neutral)
    yield middle
    yield middle[:, ::-1]


def _extract(run: Run, extractor: _Extractor, budget: TrainingBudget) -> tuple[list[Example], Tensor]:
    """Return the training examples that there was time for, which include every class, and their features."""
    dataset, ordered = run.dataset, fair_order(run.dataset.train)
    views = min(MAX_VIEWS, max(1, VIEW_BUDGET // len(ordered)))
    examples: list[Example] = []
    features = []
    with progress("Extracting features", len(ordered)) as show:
        for batch in batched(ordered, BATCH_SIZE // views, strict=False):
            features.append(extractor([dataset.read(example)[0] for example in batch], views))
            examples += batch
            show(len(examples))
            if budget.has_used(TIME_FRACTION) and len(dataset.classes) <= len(examples) < len(ordered):
                log.warning("Time ran out, so the head learns from %d of the %d images.", len(examples), len(ordered))
                break
    return examples, torch.cat(features)


def _folds(run: Run, examples: list[Example]) -> Tensor:
    """Return the fold of each example. Copies of one image share a fold."""
    groups = (group for stratum in stratified_groups(examples) for group in stratum)
    numbers = {example: number % FOLDS for number, group in enumerate(groups) for example in group}
    of_pixels: dict[str, int] = {}
    return torch.tensor([of_pixels.setdefault(run.dataset.fingerprints.of(each), numbers[each]) for each in examples])


def _fit(features: Tensor, labels: Tensor, classes: int, emphasis: Tensor) -> Ridge:
    count, views, _ = features.shape
    penalty = PENALTY * emphasis.square().sum().item() / count
    rows = features.flatten(0, 1)
    return fit_ridge(rows, labels.repeat_interleave(views), classes, penalty, torch.ones(len(rows)), emphasis)


def _held_out_scores(features: Tensor, labels: Tensor, classes: int, emphasis: Tensor, folds: Tensor) -> Tensor:
    """Return the scores of each image from a head that was fitted to the other folds."""
    scores = torch.zeros(len(labels), classes)
    for fold in folds.unique():
        if (rest := folds != fold).any():
            scores[~rest] = _fit(features[rest], labels[rest], classes, emphasis)(features[~rest, 0])
    return scores


def _calibrate(scores: Tensor, labels: Tensor) -> float:
    """Return the factor that best turns held-out scores into logits. Few images cannot prove certainty."""
    smoothing = 1 / (len(labels) + 1)
    gains = np.geomspace(1, 50, 40).tolist()
    return min(gains, key=lambda gain: F.cross_entropy(gain * scores, labels, label_smoothing=smoothing).item())


def _set_head(model: DinoV2, ridge: Ridge, gain: float) -> None:
    weight, offset = gain * ridge.weight, gain * ridge.share
    if model.spec.num_classes == 1:
        weight, offset = weight[1:] - weight[:1], offset[1:] - offset[:1]
    weight = weight.half().float()  # The bias must match the weights as they are stored.
    model.classifier.weight.copy_(weight)
    model.classifier.bias.copy_(offset - weight @ ridge.mean)


def _least_sure(run: Run, extractor: _Extractor, ridge: Ridge, gain: float) -> list[Place]:
    """Return a place for each of the unlabelled photos."""
    places = []
    for example, image in read_unlabelled(run.dataset, run.unlabelled[:MAX_UNLABELLED]):
        [logits] = gain * ridge(extractor([image], 1)[:, 0])
        places.append(Place.whole(example, image, logits.softmax(0), run.dataset.classes))
    return places


def _places(run: Run, examples: list[Example], logits: Tensor) -> list[Place]:
    """Return the training photos that were hardest to tell when they were held out."""
    dataset, probabilities = run.dataset, logits.softmax(1)
    hardest = doubt(probabilities.T).argsort(descending=True)[:PLACES].tolist()
    return [Place.whole(examples[i], dataset.read(examples[i])[0], probabilities[i], dataset.classes) for i in hardest]
