"""A labelled set made ready for training. All of it is read first, so that bad files cost no training time."""

import math
import tempfile
import weakref
import zlib
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from agrizoo.bands import INDICES, RGB
from agrizoo.datasets.examples import Example, Reading, for_each
from agrizoo.datasets.labels import Labels
from agrizoo.datasets.splits import TrainValSplit
from agrizoo.errors import DatasetError, OutputError
from agrizoo.evaluation.scoring import require_scorable
from agrizoo.fields.areas import PixelAreas
from agrizoo.imagery.image import Array
from agrizoo.imagery.masks import count_values, resize_mask
from agrizoo.imagery.preprocess import PreparedImage, prepare, resampled, with_longer_side
from agrizoo.imagery.windows import FULL_WINDOW, Shape
from agrizoo.inference.checks import is_reflectance
from agrizoo.spec import NODATA, ModelSpec
from agrizoo.training.recipe import Recipe


class Slot(NamedTuple):
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


class _Kept(NamedTuple):
    pixels: Slot
    full_scale: float
    valid: Slot | None
    label: Slot | None


class TrainingSet:
    """The examples to train on and those to score, decoded for a model like `spec`."""

    def __init__(
        self, train_val: TrainValSplit, labels: Labels, reading: Reading, spec: ModelSpec, recipe: Recipe, beside: Path
    ) -> None:
        self.name, self.val_name, self.labels, self.classes = train_val.name, train_val.val_name, labels, labels.classes
        self.bands = reading.use or ()
        """By default, all those of the first image."""
        # A model that was made for some bands, or that takes an index, keeps its bands if the images can give them.
        chosen = INDICES.keys() & spec.bands or (not spec.trained and spec.bands != RGB)
        self._preferred = spec.bands if chosen else ()
        same_job = self.classes == spec.classes
        self.whole = (recipe.whole or (spec.whole if same_job else None)) if spec.task == "segmentation" else None
        self._largest = spec.resize and math.ceil((recipe.crop or spec.resize.size) * max(1, recipe.scale[1]))
        self._reading, self._cache, self._scale = reading, ArrayCache(beside), spec.scale
        self.counts: dict[Example, Array] = {}
        """For segmentation, the pixels of each class."""
        self.reflectance = False
        self.digest = 0
        """A checksum of all the images and labels."""
        examples = train_val.train + train_val.val
        self._kept = dict(zip(examples, for_each(examples, self._keep, "Reading"), strict=True))
        self.train, self.val = ([e for e in part if self._kept[e]] for part in (train_val.train, train_val.val))
        if not self.train or not self.val:
            part = "to score" if self.train else "to train on"
            raise DatasetError(f"{self.name}: no pixel of the part {part} has both data and a label.")
        if spec.resize and (absent := set(self.classes) - {self.classes[int(self.read(e)[1])] for e in self.train}):  # type: ignore[arg-type]
            raise DatasetError(f"{self.name}: train has no picture of {', '.join(sorted(absent))}. Add some.")

    def _keep(self, example: Example) -> _Kept | None:
        picture = example.read(self._reading.bands)
        if not self.bands:
            can_give = all(set(INDICES.get(band, [band])) <= set(picture.bands) for band in self._preferred)
            self.bands = self._preferred if self._preferred and can_give else picture.bands
        scene = prepare(picture, self.bands, self._reading.full_scale)
        self.reflectance = self.reflectance or is_reflectance(picture, scene, self._reading.full_scale)
        label = self.labels.read(example, scene)
        if label is None:
            require_scorable(example, scene.shape, self._scale)
        if (scene.valid is not None and not scene.valid.any()) or (
            label is not None and label.ndim and label.min() == NODATA
        ):
            return None
        if label is not None and label.ndim:
            self.counts[example] = count_values(label)[: len(self.classes)]
        if self.whole and label is not None:
            shape = with_longer_side(scene.shape, self.whole)
            scene, label = _at(scene, shape), resize_mask(label, shape)
        elif self._largest:
            scene = _at(scene, (min(scene.shape[0], self._largest), min(scene.shape[1], self._largest)))
        valid, kept_label = (None if array is None else self._put(array) for array in (scene.valid, label))
        return _Kept(self._put(scene.pixels), scene.full_scale, valid, kept_label)

    def _put(self, array: Array) -> Slot:
        array = np.asarray(array, order="C")
        self.digest = zlib.crc32(array.data, self.digest)
        return self._cache.put(array)

    def read(self, example: Example) -> tuple[PreparedImage, Array | None]:
        """The image, and its mask or the index of its class if it has either."""
        kept = self._kept[example]
        assert kept
        valid, label = (slot and self._cache.get(slot) for slot in (kept.valid, kept.label))
        return PreparedImage(self._cache.get(kept.pixels), self.bands, kept.full_scale, valid), label

    def pixels(self, example: Example) -> int:
        return math.prod(self.read(example)[0].shape)

    def pixel_sizes(self) -> list[float]:
        """In metres, of each raster to train on. None at all if there is a photo among them."""
        mosaics = {example.image: example.mosaic for example in self.train}
        if not all(mosaics.values()):
            return []
        return [side for mosaic in mosaics.values() if mosaic for side in PixelAreas(mosaic.grid, mosaic.name).pixel]

    def band_means(self) -> tuple[float, ...]:
        """Of the part to train on, from 0 to 1."""
        means = [self.read(example)[0].values(FULL_WINDOW, None).mean((0, 1), np.float64) for example in self.train]
        return tuple(np.average(means, 0, [self.pixels(example) for example in self.train]).round(5).tolist())

    @property
    def size(self) -> str:
        return f"{len(self.train)} {'blocks' if self.train[0].window else 'images'}"

    def __str__(self) -> str:
        counts = sum(self.counts.values(), np.zeros(len(self.classes)))
        for example in self._kept if self._largest else ():
            counts[self.read(example)[1]] += 1
        shares = ", ".join(
            f"{name} {count / counts.sum():.1%}" for name, count in zip(self.classes, counts, strict=True)
        )
        return (
            f"{self.size} to train on and {len(self.val)} to score ({self.val_name}). "
            f"Bands: {', '.join(self.bands)}.{f' Classes: {shares}.' if shares else ''}"
        )


def _at(scene: PreparedImage, shape: Shape) -> PreparedImage:
    if shape == scene.shape:
        return scene
    values = resampled(scene, shape, None)
    valid = None if scene.valid is None else resize_mask(scene.valid.view(np.uint8), shape) > 0
    if scene.pixels.dtype == np.uint8:
        return replace(scene, pixels=(values * scene.full_scale).round().clip(0, 255).astype(np.uint8), valid=valid)
    return PreparedImage(values, scene.bands, 1, valid)


class ArrayCache:
    """One nameless file on the disk of `beside`, which not even a kill leaves behind. Put all before the first get."""

    def __init__(self, beside: Path) -> None:
        self._folder = next(folder for folder in (beside, *beside.absolute().parents) if folder.is_dir())
        try:
            self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
        except OSError as error:
            raise self._complaint(error) from error
        weakref.finalize(self, self._file.close)

    def put(self, array: Array) -> Slot:
        slot = Slot(self._file.tell(), array.shape, array.dtype)
        try:
            self._file.write(np.ascontiguousarray(array).data)
            self._file.write(bytes(-array.nbytes % 8))
            self._file.flush()
        except OSError as error:
            raise self._complaint(error) from error
        return slot

    def get(self, slot: Slot) -> Array:
        return np.ndarray(slot.shape, slot.dtype, self._mapped, slot.offset)

    @cached_property
    def _mapped(self) -> Array:
        return np.memmap(self._file, mode="r")

    def _complaint(self, error: OSError) -> OutputError:
        return OutputError(
            f"{self._folder}: cannot keep the decoded images there ({error.strerror}). Choose another --out."
        )
