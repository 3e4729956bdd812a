"""Score a model that marks the centre of each plant by its counts, which say more than its IoU."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import ndimage

from agrizoo.fields.plant_files import PlantFile
from agrizoo.fields.plant_mask import PlantMask
from agrizoo.fields.plant_search import Lengths, find_plants
from agrizoo.imagery.masks import CENTRE_SUFFIX, Mask
from agrizoo.spec import NODATA


class CountErrors:
    """Compares what `count` finds in each predicted mask with the number of discs in its labels."""

    def __init__(self, classes: Sequence[str]) -> None:
        self._classes = {value: name for value, name in enumerate(classes) if name.endswith(CENTRE_SUFFIX)}
        self._errors, self._plants = dict.fromkeys(self._classes, 0), dict.fromkeys(self._classes, 0)

    def add(self, image: Path, truth: Mask, predicted: Mask) -> None:
        labelled = np.where(truth == NODATA, truth, predicted)
        for value, name in self._classes.items():
            mask = PlantMask((truth.shape[0], truth.shape[1]), labelled.__getitem__, [value])
            stand, _ = find_plants(image, PlantFile(mask, None, (name,), {}), Lengths(None, None, None))
            _, plants = ndimage.label(truth == value)
            self._errors[value] += abs(len(stand.points) - plants)
            self._plants[value] += plants

    def scores(self) -> dict[str, float | None]:
        """Return each class's mean error in an image, as a fraction of the mean count. Without plants it is None."""
        return {
            name: self._errors[value] / self._plants[value] if self._plants[value] else None
            for value, name in self._classes.items()
        }
