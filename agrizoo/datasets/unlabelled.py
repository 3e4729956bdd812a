"""Images without any shape: they show bare ground, or nobody has labelled them yet. Few formats say which."""

from collections.abc import Collection, Sequence
from pathlib import Path

from agrizoo.datasets.examples import Example
from agrizoo.datasets.shapes import Annotations
from agrizoo.errors import NoLabelsError
from agrizoo.log import log


def leave_out(examples: list[Example], unlabelled: Collection[Example]) -> list[Example]:
    """Return the examples without those that are known to be unlabelled."""
    if not unlabelled:
        return examples
    skipped, first = set(unlabelled), next(iter(unlabelled)).image
    if len(skipped) == len(examples):
        raise NoLabelsError(f"{first}: neither it nor any other image of its split has labels. Label some.")
    log.warning("%d of %d images have no labels and are left out, such as %s.", len(skipped), len(examples), first)
    return [example for example in examples if example not in skipped]


def leave_out_if_most(examples: list[Example], doubtful: Collection[Example]) -> list[Example]:
    """Leave out the images that could be either, if they are the majority. Bare ground is seldom most of a dataset."""
    return leave_out(examples, doubtful) if 2 * len(doubtful) > len(examples) else examples


def without_shapes(examples: list[Example]) -> list[Example]:
    return [example for example in examples if isinstance(example.label, Annotations) and not example.label.shapes]


def warn_of_empty_labels(empty: Sequence[Path], total: int) -> None:
    """Say which images count as bare ground."""
    if empty:
        log.warning(
            "%d of %d images have no object in their labels, such as %s, so they count as all background. "
            "Remove any that are not labelled yet.",
            len(empty),
            total,
            empty[0],
        )
