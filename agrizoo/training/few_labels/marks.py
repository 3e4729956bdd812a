"""Marks, which are the connected pieces of a class in a sparse mask, and scoring on those that are held out."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from agrizoo.datasets.examples import Example
from agrizoo.evaluation.metrics import Scores, classification_scores
from agrizoo.imagery.masks import Mask, count_values
from agrizoo.imagery.windows import Window, full_window, intersection, relative_window
from agrizoo.models.base import Network
from agrizoo.spec import NODATA
from agrizoo.training.data import TrainingSet
from agrizoo.training.vegetation import logits

HOLD_OUT_EVERY = 5
MIN_MARKS = 50
"""With fewer marks of a class, a score on a fifth of them would say little, and the model needs them all."""
CONTEXT = 96
"""A held-out mark is predicted with this many pixels around it."""


class Mark(NamedTuple):
    label: int
    window: Window
    inside: NDArray[np.bool_]
    """Its pixels within `window`."""


def find_marks(mask: Mask) -> Iterator[Mark]:
    for label in np.flatnonzero(count_values(mask)[:NODATA]).tolist():
        numbered, _ = ndimage.label(mask == label, np.ones((3, 3)))
        for number, window in enumerate(ndimage.find_objects(numbered), 1):
            yield Mark(label, window, numbered[window] == number)


def hold_out(masks: Mapping[Example, Mask], background: int) -> list[tuple[Example, Mark]]:
    """Choose a fifth of the marks, or none if a class other than the background has too few. The seed has no say."""
    by_class = defaultdict(list)
    for example, mask in masks.items():
        for mark in find_marks(mask):
            by_class[mark.label].append((example, mark))
    if any(len(marks) < MIN_MARKS for label, marks in by_class.items() if label != background):
        return []
    held_out = []
    for marks in (marks for marks in by_class.values() if len(marks) >= MIN_MARKS):
        whole = [(example, mark) for example, mark in marks if not _may_continue(example, mark, masks[example])]
        chosen = np.random.default_rng(0).permutation(len(whole))[: len(marks) // HOLD_OUT_EVERY]
        held_out += [whole[index] for index in chosen]
    return held_out


def _may_continue(example: Example, mark: Mark, mask: Mask) -> bool:
    """Return whether a mark touches the edge of its block of a raster, so that a part may be in the next block."""
    touches = any(span.start == 0 or span.stop == side for span, side in zip(mark.window, mask.shape, strict=True))
    return touches and example.window is not None


def score_marks(model: Network, dataset: TrainingSet, marks: list[tuple[Example, Mark]], background: int) -> Scores:
    """Score a model on marks. Each counts once, with the class that the model gives most of its pixels.

    A loose outline of a plant holds much soil. So the background counts in it only if the model finds nothing else.
    """
    counts = np.zeros((len(dataset.classes),) * 2, np.int64)
    for example, mark in marks:
        image = dataset.read(example)[0]
        rows, columns = (slice(span.start - CONTEXT, span.stop + CONTEXT) for span in mark.window)
        around = intersection((rows, columns), full_window(image.shape))
        predicted = logits(model, image.crop(around)).argmax(0).numpy()[relative_window(mark.window, around)]
        votes = np.bincount(predicted[mark.inside], minlength=len(counts))
        if mark.label != background and votes[background] < votes.sum():
            votes[background] = 0
        counts[mark.label, votes.argmax()] += 1
    scores = classification_scores(counts, dataset.classes) | {"confusion": counts.tolist()}
    images = len({example.image for example, _ in marks})
    return scores | {"split": f"{len(marks)} held-out marks", "marks": len(marks), "images": images}
