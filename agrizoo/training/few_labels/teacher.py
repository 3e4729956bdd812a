"""The teacher: a linear classifier of pixels, fitted to the marks, which labels everything that was not marked.

Its features tell kinds of plant apart, but are coarse. The canopy model is sharp, but knows only plant and soil. So the
canopy model chooses between the plant classes and the ground classes, and the features choose among them.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from agrizoo.errors import DatasetError
from agrizoo.imagery.masks import Mask
from agrizoo.spec import NODATA
from agrizoo.training.few_labels.marks import find_marks
from agrizoo.training.few_labels.patches import Patch
from agrizoo.training.few_labels.ridge import fit_ridge
from agrizoo.training.vegetation import SURE_SOIL

PENALTY = 2.0
FEATURE_SAY, PLANT_THRESHOLD = 4.0, 0.5
"""The features' lead of a plant class over the ground, times the first number, is added to the canopy's log-odds.

The pixel is a plant if the sum is above the second. So marks can teach a faint grass that the canopy model misses.
"""
ON_A_PLANT = 0.1
"""A mark is on a plant if the canopy model finds this fraction of it to be plant. A loose outline holds much soil."""
LOOSE = 0.2
"""An outline of a plant is loose if more than this fraction of it is surely soil."""
SOIL_SAMPLES = 20
"""The number of unmarked pixels of each patch that serve as examples of the background."""


class MarkTeacher:
    def __init__(
        self, maps: Mapping[Patch, list[Tensor]], classes: Sequence[str], background: int, rng: np.random.Generator
    ) -> None:
        """Fit to the marks of the patches, which are given with their feature maps."""
        self.background = background
        share = _share_on_plants(list(maps), background)
        # A class that is marked on plants and on the ground, such as a lesion, may be found on both.
        self.plants = [label for label in share if share[label] >= 1 / 3]
        self.ground = sorted({background, *(label for label in share if share[label] < 1 / 2)})
        self._supplies_soil = bool(self.plants) and (background not in share or self.ground == [background])
        samples = {patch: self._sample(patch, rng) for patch in maps}
        labels = torch.from_numpy(np.concatenate([labels for _, labels in samples.values()]))
        counts = labels.bincount(minlength=len(classes))
        if not counts[background] and not self.plants:
            raise DatasetError(
                f"Nothing is marked as {classes[background]}, and the marks are not on plants that agrizoo can tell "
                f"from the ground. Add some marks of the class {classes[background]}."
            )
        features = torch.cat([_at(maps[patch], pixels, patch) for patch, (pixels, _) in samples.items()])
        self._ridge = fit_ridge(features, labels, len(classes), PENALTY, 1 / counts[labels])
        self._unmarked = counts == 0

    def _sample(self, patch: Patch, rng: np.random.Generator) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Return the rows and columns of some labelled pixels, and their classes. A larger mark gives more."""
        marks, pixels, labels = self._tightened(patch), [np.zeros((0, 2), np.int64)], []
        for label, (rows, columns), inside in find_marks(marks):
            found = np.argwhere(inside) + np.array([rows.start, columns.start])
            pixels.append(rng.choice(found, round(len(found) ** 0.5), replace=False))
            labels += [label] * len(pixels[-1])
        if self._supplies_soil and len(soil := np.argwhere((marks == NODATA) & (patch.plant_odds < SURE_SOIL))):
            pixels.append(rng.choice(soil, SOIL_SAMPLES))
            labels += [self.background] * SOIL_SAMPLES
        return np.concatenate(pixels), np.array(labels, np.int64)

    def _tightened(self, patch: Patch) -> Mask:
        """Return the marks of a patch, without the soil in the loose outlines of plants."""
        marks = patch.marks.copy()
        for label, window, inside in find_marks(patch.marks):
            odds = patch.plant_odds[window]
            is_loose = (odds[inside] < SURE_SOIL).mean() > LOOSE and (odds[inside] > 0).mean() >= ON_A_PLANT
            if is_loose and label not in self.ground:
                marks[window][inside & (odds <= 0)] = NODATA
        return marks

    def label(self, patch: Patch, maps: list[Tensor] | None) -> Mask:
        """Return the marks of a patch, with the rest filled in. Without feature maps, only sure soil is filled in."""
        if maps is None:
            is_soil = (patch.plant_odds < SURE_SOIL) & (self.ground == [self.background]) & self._supplies_soil
            filled = np.where(is_soil, self.background, NODATA)
        else:
            filled = self._classify(self._scores(maps, patch), patch.plant_odds)
        marks = self._tightened(patch)
        labels = np.where(marks == NODATA, filled, marks).astype(np.uint8)
        return labels if patch.image.valid is None else np.where(patch.image.valid, labels, np.uint8(NODATA))

    def _scores(self, maps: list[Tensor], patch: Patch) -> Tensor:
        """Return K x H x W scores. The classifier is linear, so each map is scored before it is enlarged."""
        ridge = self._ridge
        scores = (ridge.share - ridge.weight @ ridge.mean)[:, None, None]
        for weight, each in zip(ridge.weight.split([len(each) for each in maps], 1), maps, strict=True):
            small = torch.einsum("kc,chw->khw", weight, each.float())
            scores = scores + F.interpolate(small[None], patch.image.shape, mode="bilinear")[0]
        scores[self._unmarked] = -1
        return scores

    def _classify(self, scores: Tensor, plant_odds: NDArray[np.float32]) -> NDArray[np.int64]:
        if not self.plants:
            return scores.argmax(0).numpy()
        plant, ground = scores[self.plants].max(0), scores[self.ground].max(0)
        is_plant = plant_odds + FEATURE_SAY * (plant.values - ground.values).numpy() > PLANT_THRESHOLD
        return np.where(
            is_plant, np.take(self.plants, plant.indices.numpy()), np.take(self.ground, ground.indices.numpy())
        )


def _share_on_plants(patches: Sequence[Patch], background: int) -> dict[int, float]:
    """Return for each marked class the share of its marks that are on plants. A mark counts by its diameter."""
    total, on_plants = defaultdict[int, float](float), defaultdict[int, float](float)
    for patch in patches:
        for label, window, inside in find_marks(patch.marks):
            fraction, diameter = (patch.plant_odds[window][inside] > 0).mean(), inside.sum() ** 0.5
            total[label] += diameter
            on_plants[label] += diameter * (fraction >= (0.5 if label == background else ON_A_PLANT))
    return {label: on_plants[label] / total[label] for label in sorted(total)}


def _at(maps: list[Tensor], pixels: NDArray[np.int64], patch: Patch) -> Tensor:
    """Return the N x C features at the centres of some pixels."""
    grid = torch.tensor((2 * (pixels + 0.5) / patch.image.shape - 1)[:, ::-1].copy(), dtype=torch.float32)[None, None]
    sampled = (F.grid_sample(each[None].float(), grid, padding_mode="border", align_corners=False) for each in maps)
    return torch.cat([each[0, :, 0].T for each in sampled], 1)
