"""Choose the examples to score, and check that their labels suit a model."""

from collections.abc import Sequence
from pathlib import Path

from agrizoo.datasets.examples import EVERYTHING, Example, LabelledSet
from agrizoo.datasets.labels import Labels, scan_labels
from agrizoo.datasets.layout import split_name
from agrizoo.errors import DatasetError, require_choice
from agrizoo.evaluation.cautions import listed
from agrizoo.log import log
from agrizoo.spec import ModelSpec, class_order


def choose_split(found: LabelledSet, root: Path, split: str | None) -> tuple[str, list[Example]]:
    """Return the name and the examples of `split`. By default that is `val`, or else all the images."""
    split = split_name(split) if split else "val" if "val" in found.splits else EVERYTHING
    require_choice(f"split of {root}", split, {*found.splits, EVERYTHING})
    return split, [each for part, listing in found.splits.items() if split in (part, EVERYTHING) for each in listing()]


def labels_for(
    spec: ModelSpec, found: LabelledSet, root: Path, examples: Sequence[Example], undrawn: str | None = None
) -> Labels:
    """Scan the labels of the examples. Raise a DatasetError if they have a class that the model does not know."""
    scanned = scan_labels(found, examples, spec.classes, undrawn)
    if scanned.background_is_assumed:
        log.info(
            "The area between the polygons is %s. If not, pass --undrawn unknown.", scanned.classes[scanned.background]
        )
    if class_order(scanned.classes, spec.classes) is None:
        raise DatasetError(
            f"{root} lists {', '.join(scanned.classes)}, but the model knows {listed(spec.classes)}. "
            "Use the model's class names there, or train it on this dataset."
        )
    return scanned
