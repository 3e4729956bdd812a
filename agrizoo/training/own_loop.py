"""A model's own transform, and a torch `Dataset` of any labelled set, for a user's own training loop."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import Dataset

from agrizoo import bands as band_names
from agrizoo.datasets.discover import find_set
from agrizoo.datasets.examples import EVERYTHING, Example
from agrizoo.datasets.labels import Labels, scan_labels
from agrizoo.datasets.layout import split_name
from agrizoo.datasets.splits import in_blocks, split_train_val
from agrizoo.errors import require_choice
from agrizoo.files import FilePath, as_path
from agrizoo.imagery.image import Array
from agrizoo.imagery.masks import resize_mask
from agrizoo.imagery.preprocess import PreparedImage, prepare, require_full_scale, resize_longer_side, resized
from agrizoo.imagery.sources import ImageLike, open_image
from agrizoo.imagery.windows import FULL_WINDOW
from agrizoo.inference.checks import check_image
from agrizoo.log import log
from agrizoo.spec import NODATA, ModelSpec, class_order
from agrizoo.training.augment import Augmenter, downscaled
from agrizoo.training.recipe import Recipe, RecipeLike, read_recipe
from agrizoo.weights.modules import require_network


@dataclass(frozen=True)
class Transform:
    """Turns a path, a PIL image or an H x W x C array into the normalised C x H x W tensor that a model takes."""

    spec: ModelSpec
    bands: tuple[str, ...] | None
    full_scale: float | None
    nodata: float | None

    def __call__(self, image: ImageLike) -> Tensor:
        opened = check_image(open_image(image, self.bands, self.nodata), self.spec, self.full_scale)
        return self.normalised(self.values(opened.read_resampled()))

    def values(self, image: PreparedImage) -> Array:
        """Return H x W x C values from 0 to 1, at the size that the model takes."""
        spec = self.spec
        if spec.resize:
            return resized(image, spec.resize, spec.neutral)
        if spec.whole:
            image = resize_longer_side(image, spec.whole, spec.neutral)
        return image.values(FULL_WINDOW, spec.neutral)

    def normalised(self, values: Array) -> Tensor:
        result = (values - np.array(self.spec.neutral, np.float32)) * np.array(self.spec.gain, np.float32)
        return torch.from_numpy(result.astype(np.float32)).permute(2, 0, 1).contiguous()


def create_transform(
    model: nn.Module,
    *,
    bands: Sequence[str] | None = None,
    full_scale: float | None = None,
    nodata: float | None = None,
) -> Transform:
    """Return a function that prepares an image as `Predictor` does: its bands, scale, size and normalisation.

    It takes a path, a PIL image or an H x W x C array, and returns a C x H x W tensor. It does not cut tiles.

    Args:
        model: a module from `create_model`.
        bands, full_scale, nodata: as for `Predictor`.
    """
    require_full_scale(full_scale)
    return Transform(require_network(model).spec, band_names.parse(bands) if bands else None, full_scale, nodata)


class LabelledDataset(Dataset[tuple[Tensor, Tensor]]):
    """Pairs of a normalised image and its target. Each image is read when it is asked for."""

    def __init__(self, examples: list[Example], labels: Labels, transform: Transform, recipe: Recipe | None) -> None:
        self.examples, self.transform, self._labels, self._recipe = examples, transform, labels, recipe
        order = class_order(labels.classes, transform.spec.classes)
        self.classes: tuple[str, ...] = labels.classes if order is None else transform.spec.classes
        """The names of the targets: the model's classes if they include the dataset's, or else the dataset's."""
        self._indices = np.arange(len(labels.classes)) if order is None else np.array(order)

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        example, transform = self.examples[index], self.transform
        source = open_image(example.raster or example.image, transform.bands, transform.nodata)
        image = prepare(source.read(example.window), transform.spec.bands, transform.full_scale)
        label = self._labels.read(example, image)
        if label is None:
            low, high = self._for_superres(image)
            return transform.normalised(low), transform.normalised(high)
        values, label = self._for_segmentation(image, label) if label.ndim else self._for_classification(image, label)
        target = label.astype(np.int64)
        labelled = target != NODATA if label.ndim else np.True_
        target[labelled] = self._indices[target[labelled]]
        return transform.normalised(values), torch.from_numpy(target)

    def _augmenter(self, recipe: Recipe) -> Augmenter:
        """It is seeded from torch, which gives each worker of a `DataLoader` other random numbers in each epoch."""
        spec = self.transform.spec
        side = spec.resize.size if spec.resize else recipe.crop
        assert side
        return Augmenter(recipe, side, spec.neutral, np.random.default_rng(int(torch.randint(2**62, ()))))

    def _for_segmentation(self, image: PreparedImage, mask: Array) -> tuple[Array, Array]:
        spec = self.transform.spec
        if spec.whole:
            image = resize_longer_side(image, spec.whole, spec.neutral)
            mask = resize_mask(mask, image.shape)
        if self._recipe:
            return self._augmenter(self._recipe).for_segmentation(image, mask)
        return self.transform.values(image), mask

    def _for_classification(self, image: PreparedImage, label: Array) -> tuple[Array, Array]:
        if self._recipe:
            return self._augmenter(self._recipe).for_classification(image, label)
        return self.transform.values(image), label

    def _for_superres(self, image: PreparedImage) -> tuple[Array, Array]:
        scale = self.transform.spec.scale
        if self._recipe:
            return self._augmenter(self._recipe).for_superres(image, scale)
        height, width = (side // scale * scale for side in image.shape)
        high = self.transform.values(image)[:height, :width]
        return downscaled(high, scale, image), high


def create_dataset(
    model: nn.Module,
    data: FilePath,
    split: str = "train",
    *,
    augment: bool | None = None,
    recipe: RecipeLike | None = None,
    labels: FilePath | None = None,
    class_field: str | None = None,
    bands: Sequence[str] | None = None,
    full_scale: float | None = None,
    nodata: float | None = None,
) -> LabelledDataset:
    """Return a torch `Dataset` of any labelled set that `train` reads, with images prepared for a model.

    An item is a C x H x W image and its target. That is an H x W mask of class indices with 255 where there is no
    label, a class index, or the high-resolution image. The dataset's `classes` names the indices.

    Args:
        model: a module from `create_model`.
        data: a labelled folder, or a raster with `labels`.
        split: `train`, `val` or another split. If the dataset has no `val`, a part of `train` is held out for it.
        augment: return random crops of one size, augmented as in `train`. By default, only `train` is augmented.
        recipe: the settings of the augmentation, as for `train`.
        labels, class_field: as for `train`.
        bands, full_scale, nodata: as for `Predictor`.
    """
    transform = create_transform(model, bands=bands, full_scale=full_scale, nodata=nodata)
    spec, root, split = transform.spec, as_path(data), split_name(split)
    found = find_set(root, spec.task, labels, class_field)
    used = ("train", "val", EVERYTHING, split)
    parts = {name: in_blocks(listing()) for name, listing in found.splits.items() if name in used}
    if "val" not in parts and split in ("train", "val"):
        held_out = split_train_val(found)
        parts.pop(EVERYTHING, None)
        parts |= {"train": held_out.train, "val": held_out.val}
    require_choice(f"split of {root}", split, {*parts, *found.splits})
    # The classes come from train and val together, so that an index means the same in each.
    scanned = scan_labels(found, [example for part in parts.values() for example in part], None)
    augments = split == "train" if augment is None else augment
    dataset = LabelledDataset(parts[split], scanned, transform, read_recipe(recipe, spec.task) if augments else None)
    if dataset.classes != spec.classes:
        log.info("%s has other classes than the model. Call model.reset_classifier(classes=dataset.classes).", root)
    return dataset
