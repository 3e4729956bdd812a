"""Augmented batches, prefetched in threads. A batch depends only on the seed and its number, so runs can resume."""

import math
import os
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache
from itertools import count, groupby, islice, product

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from agrizoo.datasets.examples import Example
from agrizoo.imagery.image import Array
from agrizoo.imagery.preprocess import PreparedImage, resized
from agrizoo.imagery.windows import spans
from agrizoo.spec import ModelSpec
from agrizoo.training.augment import Augmenter, downscaled
from agrizoo.training.copies import VERSIONS, version_of
from agrizoo.training.data import TrainingSet
from agrizoo.training.recipe import Recipe

type TrainingBatch = tuple[Tensor, Tensor]
"""N x C x H x W values, and their labels or high-resolution targets."""
FULL_SIZE_FROM = 0.8
"""With progressive resizing (`Recipe.grow`), crops reach their full size at this fraction of the run."""
RARE_CLASS_FRACTION = 0.1
"""A class with less than this fraction of the labelled pixels is oversampled."""


class Batches:
    """Samples and augments batches from a training set."""

    def __init__(self, dataset: TrainingSet, spec: ModelSpec, recipe: Recipe, seed: int) -> None:
        self.dataset, self.spec, self.recipe, self.seed = dataset, spec, recipe, seed
        self.side: int = spec.input_size if spec.task == "classification" else recipe.crop  # type: ignore[assignment]
        self._versions = VERSIONS if recipe.copies else VERSIONS[:1]
        crops = np.tile(self._crops_to_cover(dataset.train), len(self._versions))
        self.steps_per_epoch = float(crops.sum() / recipe.batch_size)
        self._pool = np.repeat(np.arange(len(crops)), np.maximum(1, np.round(crops / np.median(crops))).astype(int))
        self._epoch_order = lru_cache(4)(lambda epoch: np.random.default_rng([seed, 0, epoch]).permutation(self._pool))
        self._rare_classes: dict[int, NDArray[np.float64]] = {}
        """For each rare class, the probability of sampling each example. The square root favours small patches."""
        if dataset.counts:
            counts = np.array([dataset.counts[example] for example in dataset.train])
            rare = np.flatnonzero((counts.sum(0) > 0) & (counts.sum(0) < RARE_CLASS_FRACTION * counts.sum()))
            self._rare_classes = {
                int(index): np.sqrt(counts[:, index]) / np.sqrt(counts[:, index]).sum() for index in rare
            }

    def _crops_to_cover(self, examples: Sequence[Example]) -> NDArray[np.float64]:
        """Return how many crops it takes to cover each example once."""
        if self.spec.task == "classification":
            return np.ones(len(examples))
        return np.array([self.dataset.pixels(example) for example in examples]) / self.side**2

    def steps_over(self, examples: Sequence[Example]) -> float:
        """Return how many batches it takes to cover the examples once."""
        return float(self._crops_to_cover(examples).sum() / self.recipe.batch_size)

    def batch(self, number: int, done: float = 1) -> TrainingBatch:
        """Return batch `number`, when the fraction `done` of the run is complete.

        Each epoch goes through a shuffled pool of examples, in which larger images appear more often.
        """
        size, side = self.recipe.batch_size, self.side
        positions = (divmod(card, len(self._pool)) for card in range(number * size, (number + 1) * size))
        samples = [self._read_from_pool(self._epoch_order(epoch)[index]) for epoch, index in positions]
        if done < FULL_SIZE_FROM:
            fraction = self.recipe.grow + (1 - self.recipe.grow) * (done / FULL_SIZE_FROM) ** 2
            side = side if fraction == 1 else min(side, 32 * max(2, round(side * fraction / 32)))
        rng, required_class = np.random.default_rng([self.seed, 1, number]), {}
        if self._rare_classes:
            for index in np.flatnonzero(rng.random(size) < self.recipe.balance).tolist():
                rare = required_class[index] = int(rng.choice(list(self._rare_classes)))
                samples[index] = self._read_from_pool(rng.choice(len(self.dataset.train), p=self._rare_classes[rare]))
        return self._make(samples, self.recipe, side, rng, required_class)

    def _read_from_pool(self, entry: int) -> tuple[PreparedImage, Array | None]:
        """Return an image and its label. The pool numbers the training examples first, and then their copies."""
        version, index = divmod(int(entry), len(self.dataset.train))
        image, label = self.dataset.read(self.dataset.train[index])
        return version_of(image, self._versions[version], index), label

    def plain_sample(self, examples: Sequence[Example], batches: int) -> list[TrainingBatch]:
        """Return random crops without other augmentation, which are the same on every call."""
        plain = replace(self.recipe, scale=(1, 1), turn=False, light=0, blur=1, degrade=0, mosaic=False)
        rng, size = np.random.default_rng(0), plain.batch_size
        order = rng.permutation(len(examples))
        # A classifier sees each image whole, so a second look at one would add nothing.
        sampled = order[: batches * size] if self.spec.task == "classification" else np.resize(order, batches * size)
        rows = (sampled[start : start + size] for start in range(0, len(sampled), size))
        return [
            self._make([self.dataset.read(examples[each]) for each in row], plain, self.side, rng, {}) for row in rows
        ]

    def covering(self, examples: Sequence[Example]) -> Iterator[TrainingBatch]:
        """Yield batches that hold all of the examples once, without augmentation. Large images are cut into tiles."""
        samples = (sample for example in examples for sample in self._whole(example))
        for shape, alike in groupby(samples, lambda sample: sample[1].shape[:2]):
            size = self.recipe.batch_size * self.side**2 // math.prod(shape or (self.side, self.side))
            while batch := list(islice(alike, max(1, size))):
                images, labels = zip(*batch, strict=True)
                yield _as_tensor(np.stack(images)), _as_tensor(np.stack(labels))

    def _whole(self, example: Example) -> Iterator[tuple[Array, Array]]:
        """Yield an example as the network's inputs, each with its target."""
        spec, (image, label) = self.spec, self.dataset.read(example)
        if spec.resize and label is not None:
            yield resized(image, spec.resize, spec.neutral), label
            return
        scale = spec.scale
        rows, columns = (spans(slice(0, side // scale * scale), spec.tile * scale) for side in image.shape)
        for window in product(rows, columns):
            values = image.values(window, spec.neutral)
            if label is None:
                yield downscaled(values, scale, image), values
            else:
                yield values, label[window]

    def _make(
        self,
        labelled: list[tuple[PreparedImage, Array | None]],
        recipe: Recipe,
        side: int,
        rng: np.random.Generator,
        required_class: dict[int, int],
    ) -> TrainingBatch:
        augmenter, task = Augmenter(recipe, side, self.spec.neutral, rng), self.spec.task
        samples: list[tuple[Array, Array]] = []
        for index, (image, label) in enumerate(labelled):
            if label is None:
                samples.append(augmenter.for_superres(image, self.spec.scale))
            elif task == "segmentation":
                samples.append(augmenter.for_segmentation(image, label, required_class.get(index)))
            else:
                samples.append(augmenter.for_classification(image, label))
        images, labels = (np.stack(part) for part in zip(*samples, strict=True))
        if task == "segmentation" and recipe.mosaic and len(images) % 4 == 0:
            images, labels = _mosaic(images), _mosaic(labels)
        return _as_tensor(images), _as_tensor(labels)

    def stream(self, first: int, stride: int, done: Callable[[int], float]) -> Generator[TrainingBatch]:
        """Yield every `stride`th batch from `first`. `done(number)` is the fraction of the run complete by then."""
        workers = min(4, max(1, (os.cpu_count() or 1) // 4))
        with ThreadPoolExecutor(workers) as executor:
            fractions_done = map(done, count(first, stride))
            yield from executor.map(self.batch, count(first, stride), fractions_done, buffersize=workers)


def _mosaic(crops: Array) -> Array:
    """Join the crops two by two, which gives a quarter as many images with twice the side."""
    return np.concatenate(np.split(np.concatenate(np.split(crops, 2), 2), 2), 1)


def _as_tensor(array: Array) -> Tensor:
    """Convert an array without reordering its memory, so that images become channels-last tensors."""
    tensor = torch.from_numpy(np.ascontiguousarray(array))
    return tensor.permute(0, 3, 1, 2) if tensor.ndim == 4 else tensor
