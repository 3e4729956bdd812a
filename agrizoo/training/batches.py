"""An endless stream of augmented batches from labelled pairs."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from agrizoo.training.augmenting import random_crop
from agrizoo.training.dataset import TrainingSet
from agrizoo.training.recipe import Recipe


def batches(dataset: TrainingSet, fill: Sequence[float], recipe: Recipe, seed: int) -> Iterator[tuple[Tensor, Tensor]]:
    """N x C x H x W values from 0 to 1, with N x H x W labels. Images are drawn in proportion to their size."""
    rng = np.random.default_rng(seed)
    chances = np.divide(dataset.train_pixels, sum(dataset.train_pixels))
    while True:
        drawn = rng.choice(len(chances), recipe.batch_size, p=chances)
        crops = [random_crop(*dataset.read(dataset.train[index]), fill, recipe, rng) for index in drawn]
        images, labels = (torch.stack(part) for part in zip(*crops, strict=True))
        if recipe.batch_size % 4 == 0 and rng.random() < recipe.mosaic:
            images, labels = _join(images), _join(labels)
        yield images, labels.long()


def _join(crops: Tensor) -> Tensor:
    """A quarter as many pictures, each of two by two crops."""
    return torch.cat(torch.cat(crops.chunk(2), -1).chunk(2), -2)
