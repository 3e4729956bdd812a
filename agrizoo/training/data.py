"""A labelled dataset, decoded for training. All of it is read first, so a bad file is found before training starts."""

import math
import zlib
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from agrizoo.bands import INDICES, RGB
from agrizoo.datasets.examples import Example, ReadOptions, for_each
from agrizoo.datasets.labels import Labels
from agrizoo.datasets.splits import TrainValSplit
from agrizoo.errors import DatasetError
from agrizoo.evaluation.scoring import require_scorable
from agrizoo.evaluation.seen import Fingerprints
from agrizoo.fields.areas import PixelAreas
from agrizoo.imagery.array_cache import ArrayCache, Slot
from agrizoo.imagery.image import Array
from agrizoo.imagery.masks import count_values, resize_mask
from agrizoo.imagery.preprocess import PreparedImage, is_reflectance, prepare, resampled, with_longer_side
from agrizoo.imagery.sources import ImageSource, open_image
from agrizoo.imagery.windows import FULL_WINDOW, Shape
from agrizoo.spec import NODATA, ModelSpec
from agrizoo.training.recipe import Recipe


class _CachedExample(NamedTuple):
    pixels: Slot
    full_scale: float
    valid: Slot | None
    label: Slot | None


class TrainingSet:
    """The training and validation examples, decoded for a model with this `spec`."""

    def __init__(
        self,
        train_val: TrainValSplit,
        labels: Labels,
        reading: ReadOptions,
        spec: ModelSpec,
        recipe: Recipe,
        near: Path,
        nodata: float | None = None,
    ) -> None:
        self.name, self.val_name, self.labels, self.classes = train_val.name, train_val.val_name, labels, labels.classes
        self.bands = reading.use or ()
        """The bands that the model takes. By default they are all the bands of the first image."""
        # A model that was created for certain bands, or that takes an index, keeps them if the images provide them.
        keeps_bands = INDICES.keys() & spec.bands or (not spec.trained and spec.bands != RGB)
        self._preferred_bands = spec.bands if keeps_bands else ()
        same_classes = self.classes == spec.classes
        self.longer_side = (
            (recipe.whole or (spec.whole if same_classes else None)) if spec.task == "segmentation" else None
        )
        """If set, each image is resized so that its longer side is this. It becomes `ModelSpec.whole`."""
        self._is_classification = spec.task == "classification"
        self._max_side = math.ceil((recipe.crop or spec.input_size) * max(1, recipe.scale[1]))
        """A classifier never needs more pixels than this on a side."""
        self._reading, self._cache, self._scale = reading, ArrayCache(near), spec.scale
        self._nodata, self.fingerprints = nodata, Fingerprints(reading.bands)
        self.counts: dict[Example, Array] = {}
        """For segmentation, the number of pixels of each class in each example."""
        self.reflectance = False
        self.digest = 0
        """A checksum of all the images and labels."""
        examples = train_val.train + train_val.val
        self._cached = dict(zip(examples, for_each(examples, self._decode, "Reading"), strict=True))
        self.train, self.val = ([e for e in part if self._cached[e]] for part in (train_val.train, train_val.val))
        if not self.train or (train_val.val and not self.val):
            split = "validation" if self.train else "training"
            raise DatasetError(f"{self.name}: no pixel of the {split} split has both data and a label.")
        if self._is_classification and (absent := self.absent_from_train()):
            raise DatasetError(f"{self.name}: train has no image of {', '.join(absent)}. Add some.")
        if self.counts and self.val_name == "held out":
            self._train_on_every_class()

    def absent_from_train(self) -> list[str]:
        """Return the classes that no training example has."""
        if self._is_classification:
            present = {int(self.read(example)[1]) for example in self.train}  # type: ignore[arg-type]
        else:
            present = {int(index) for each in self.train for index in np.flatnonzero(self.counts.get(each, ()))}
        return [name for index, name in enumerate(self.classes) if index not in present]

    def _train_on_every_class(self) -> None:
        """Give back the held-out examples that have the only pixels of a class, if others remain to score on."""
        for name in self.absent_from_train():
            needed = [example for example in self.val if self.counts[example][self.classes.index(name)]]
            if len(needed) < len(self.val):
                self.train, self.val = self.train + needed, [example for example in self.val if example not in needed]

    def _open(self, example: Example) -> ImageSource:
        return open_image(example.raster or example.image, self._reading.bands, self._nodata)

    def _decode(self, example: Example) -> _CachedExample | None:
        """Decode an example into the cache. Return None if it has no pixel with both data and a label."""
        source = self._open(example)
        self.fingerprints.of(example, source)
        raw = source.read(example.window)
        if not self.bands:
            available = all(set(INDICES.get(band, [band])) <= set(raw.bands) for band in self._preferred_bands)
            self.bands = self._preferred_bands if self._preferred_bands and available else raw.bands
        image = prepare(raw, self.bands, self._reading.full_scale)
        self.reflectance = self.reflectance or is_reflectance(raw, self.bands, self._reading.full_scale)
        label = self.labels.read(example, image)
        if label is None:
            require_scorable(example, image.shape, self._scale)
        if (image.valid is not None and not image.valid.any()) or (
            label is not None and label.ndim and label.min() == NODATA
        ):
            return None
        if label is not None and label.ndim:
            self.counts[example] = count_values(label)[: len(self.classes)]
        if self.longer_side and label is not None:
            shape = with_longer_side(image.shape, self.longer_side)
            image, label = _resized(image, shape), resize_mask(label, shape)
        elif self._is_classification:
            image = _resized(image, (min(image.shape[0], self._max_side), min(image.shape[1], self._max_side)))
        valid, label_slot = (None if array is None else self._put(array) for array in (image.valid, label))
        return _CachedExample(self._put(image.pixels), image.full_scale, valid, label_slot)

    def _put(self, array: Array) -> Slot:
        array = np.asarray(array, order="C")
        self.digest = zlib.crc32(array.data, self.digest)
        return self._cache.put(array)

    def read(self, example: Example) -> tuple[PreparedImage, Array | None]:
        """Return the image and its label: a mask, a class index, or None in super-resolution."""
        cached = self._cached[example]
        assert cached
        valid, label = (slot and self._cache.get(slot) for slot in (cached.valid, cached.label))
        return PreparedImage(self._cache.get(cached.pixels), self.bands, cached.full_scale, valid), label

    def read_original(self, example: Example) -> PreparedImage:
        """Decode an image again, at its full size."""
        return prepare(self._open(example).read(example.window), self.bands, self._reading.full_scale)

    def pixels(self, example: Example) -> int:
        return math.prod(self.read(example)[0].shape)

    def pixel_sizes(self) -> list[float]:
        """Return the pixel sizes of the training rasters in metres, or an empty list if any is a photo."""
        rasters = {example.image: example.raster for example in self.train}
        if not all(rasters.values()):
            return []
        return [side for raster in rasters.values() if raster for side in PixelAreas(raster.grid, raster.name).pixel]

    def band_means(self) -> tuple[float, ...]:
        """Return the mean of each band over the training split, on a scale from 0 to 1."""
        means = [self.read(example)[0].values(FULL_WINDOW, None).mean((0, 1), np.float64) for example in self.train]
        return tuple(np.average(means, 0, [self.pixels(example) for example in self.train]).round(5).tolist())

    @property
    def size_in_words(self) -> str:
        return f"{len(self.train)} {'blocks' if self.train[0].window else 'images'}"

    def __str__(self) -> str:
        counts = sum(self.counts.values(), np.zeros(len(self.classes)))
        if self._is_classification:
            for example in self._cached:
                counts[self.read(example)[1]] += 1
        fractions = ", ".join(
            f"{name} {count / counts.sum():.1%}" for name, count in zip(self.classes, counts, strict=True)
        )
        scored = f" and {len(self.val)} to score ({self.val_name})" if self.val else ""
        return (
            f"{self.size_in_words} to train on{scored}. "
            f"Bands: {', '.join(self.bands)}.{f' Classes: {fractions}.' if fractions else ''}"
        )


def _resized(image: PreparedImage, shape: Shape) -> PreparedImage:
    if shape == image.shape:
        return image
    values = resampled(image, shape, None)
    valid = None if image.valid is None else resize_mask(image.valid.view(np.uint8), shape) > 0
    if image.pixels.dtype == np.uint8:
        return replace(image, pixels=(values * image.full_scale).round().clip(0, 255).astype(np.uint8), valid=valid)
    return PreparedImage(values, image.bands, 1, valid)
