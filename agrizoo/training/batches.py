"""Augmented batches, made ahead in threads. Each depends on the seed and its number alone, so a run can resume."""

import os
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache
from itertools import count

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from agrizoo.datasets.examples import Example
from agrizoo.imagery.image import Array
from agrizoo.spec import ModelSpec
from agrizoo.training.augment import Augmenter
from agrizoo.training.data import TrainingSet
from agrizoo.training.recipe import Recipe

type TrainingBatch = tuple[Tensor, Tensor]
"""N x C x H x W values, and their labels or sharp images."""
GROWN = 0.8
"""The share of the run after which growing pictures have their full size."""
RARE = 0.1
"""The share of the labelled pixels under which a class is sought out."""


class Batches:
    def __init__(self, dataset: TrainingSet, spec: ModelSpec, recipe: Recipe, seed: int) -> None:
        self.dataset, self.spec, self.recipe, self.seed = dataset, spec, recipe, seed
        self.side: int = spec.resize.size if spec.resize else recipe.crop  # type: ignore[assignment]
        crops = self._crops(dataset.train)
        self._deck = np.repeat(np.arange(len(crops)), np.maximum(1, np.round(crops / np.median(crops))).astype(int))
        self._shuffled = lru_cache(4)(lambda turn: np.random.default_rng([seed, 0, turn]).permutation(self._deck))
        self._rare: dict[int, NDArray[np.float64]] = {}
        """For each rare class, the chance of each example to show it. Small patches get more than their share."""
        if dataset.counts:
            counts = np.array([dataset.counts[example] for example in dataset.train])
            rare = np.flatnonzero((counts.sum(0) > 0) & (counts.sum(0) < RARE * counts.sum()))
            self._rare = {int(index): np.sqrt(counts[:, index]) / np.sqrt(counts[:, index]).sum() for index in rare}

    def _crops(self, examples: Sequence[Example]) -> NDArray[np.float64]:
        """How many samples cover each example once."""
        if self.spec.task == "classification":
            return np.ones(len(examples))
        return np.array([self.dataset.pixels(example) for example in examples]) / self.side**2

    def steps_over(self, examples: Sequence[Example]) -> float:
        """How many batches cover some examples once."""
        return float(self._crops(examples).sum() / self.recipe.batch_size)

    def batch(self, number: int, done: float = 1) -> TrainingBatch:
        """Examples are dealt from a shuffled deck, in which larger ones have more cards."""
        size, side = self.recipe.batch_size, self.side
        cards = (divmod(card, len(self._deck)) for card in range(number * size, (number + 1) * size))
        examples = [self.dataset.train[self._shuffled(turn)[index]] for turn, index in cards]
        if done < GROWN:
            share = self.recipe.grow + (1 - self.recipe.grow) * (done / GROWN) ** 2
            side = side if share == 1 else min(side, 32 * max(2, round(side * share / 32)))
        rng, showing = np.random.default_rng([self.seed, 1, number]), {}
        for index in np.flatnonzero(rng.random(size) < self.recipe.balance).tolist() if self._rare else ():
            showing[index] = int(rng.choice(list(self._rare)))
            examples[index] = self.dataset.train[rng.choice(len(self.dataset.train), p=self._rare[showing[index]])]
        return self._make(examples, self.recipe, side, rng, showing)

    def validation_batches(self, batches: int) -> list[TrainingBatch]:
        """Plain samples of val, for its loss curve."""
        plain = replace(self.recipe, scale=(1, 1), turn=False, light=0, blur=1, mosaic=False)
        rng = np.random.default_rng(0)
        drawn = np.resize(rng.permutation(len(self.dataset.val)), (batches, plain.batch_size))
        return [self._make([self.dataset.val[index] for index in row], plain, self.side, rng, {}) for row in drawn]

    def _make(
        self, examples: list[Example], recipe: Recipe, side: int, rng: np.random.Generator, showing: dict[int, int]
    ) -> TrainingBatch:
        augmenter, task = Augmenter(recipe, side, self.spec.neutral, rng), self.spec.task
        samples: list[tuple[Array, Array]] = []
        for index, (scene, label) in enumerate(map(self.dataset.read, examples)):
            if label is None:
                samples.append(augmenter.for_superres(scene, self.spec.scale))
            elif task == "segmentation":
                samples.append(augmenter.for_segmentation(scene, label, showing.get(index)))
            else:
                samples.append(augmenter.for_classification(scene, label))
        images, labels = (np.stack(part) for part in zip(*samples, strict=True))
        if task == "segmentation" and recipe.mosaic and len(images) % 4 == 0:
            images, labels = _join(images), _join(labels)
        return _as_tensor(images), _as_tensor(labels)

    def stream(self, first: int, stride: int, done: Callable[[int], float]) -> Generator[TrainingBatch]:
        """Every `stride`th batch from `first`. `done(number)` is the share of the run that is over by then."""
        workers = min(4, max(1, (os.cpu_count() or 1) // 4))
        with ThreadPoolExecutor(workers) as pool:
            ahead: deque[Future[TrainingBatch]] = deque()
            for number in count(first, stride):
                ahead.append(pool.submit(self.batch, number, done(number)))
                if len(ahead) > workers:
                    yield ahead.popleft().result()


def _join(crops: Array) -> Array:
    """A quarter as many pictures, each of two by two crops."""
    return np.concatenate(np.split(np.concatenate(np.split(crops, 2), 2), 2), 1)


def _as_tensor(array: Array) -> Tensor:
    """Images keep their memory, which makes them channels-last."""
    tensor = torch.from_numpy(np.ascontiguousarray(array))
    return tensor.permute(0, 3, 1, 2) if tensor.ndim == 4 else tensor
