"""A run's result on each image. It is all that a comparison needs, so it can be kept in place of the weights."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from agrizoo.datasets.examples import Example
from agrizoo.datasets.labels import Labels
from agrizoo.datasets.split_files import example_name
from agrizoo.evaluation.cautions import cautions
from agrizoo.evaluation.metrics import confusion, upscaling_scores
from agrizoo.evaluation.scoring import score
from agrizoo.imagery.preprocess import PreparedImage
from agrizoo.imagery.windows import FULL_WINDOW
from agrizoo.inference.predictor import Predictor


class Counts(NamedTuple):
    """The result on one image: each class's intersection and union, or else a hit or a PSNR, over 1."""

    numerators: list[float]
    denominators: list[float]
    truth: str | None = None
    """The true class, in classification."""


@dataclass(frozen=True)
class Tally:
    task: str
    classes: tuple[str, ...]
    images: dict[str, Counts] = field(default_factory=dict)
    """The keys are from `example_name`."""
    warnings: list[str] = field(default_factory=list)
    """The reasons that `eval` would give to distrust the run."""


def take_tally(predictor: Predictor, examples: Sequence[Example], labels: Labels, data: Path) -> Tally:
    """Score the examples of the dataset `data` as `eval` does, and return the result on each."""
    spec = predictor.spec
    tally = Tally(spec.task, spec.classes)

    def add(example: Example, image: PreparedImage, truth: Any, predicted: Any) -> None:
        if spec.task == "segmentation":
            matrix = confusion(truth, predicted, len(spec.classes))
            both = matrix.diagonal()
            counts = Counts(both.tolist(), (matrix.sum(0) + matrix.sum(1) - both).tolist())
        elif spec.task == "classification":
            counts = Counts([int(predicted.label == truth)], [1], truth)
        else:
            upscaled, original = (each.values(FULL_WINDOW, None) for each in (predicted, image))
            counts = Counts([upscaling_scores(upscaled, original, image.bands, spec.scale)["psnr"]], [1])
        tally.images[example_name(example, data)] = counts

    tally.warnings.extend(cautions(score(predictor, examples, labels, add)))
    return tally


def join_folds(tallies: Sequence[Tally]) -> list[Tally]:
    """Join the runs that scored different images, as the folds of a cross-validation do, into one run each."""
    joined: list[Tally] = []
    for tally in tallies:
        if rest := next((each for each in joined if each.images.keys().isdisjoint(tally.images)), None):
            rest.images.update(tally.images)
        else:
            joined.append(replace(tally, images=dict(tally.images)))
    return joined
