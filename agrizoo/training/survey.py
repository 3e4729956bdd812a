"""A first look at a segmentation dataset: which of its images have labels, how densely, and which have none."""

import random
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np

from agrizoo.datasets.examples import Example, LabelledSet
from agrizoo.datasets.labels import Labels
from agrizoo.datasets.layout import MASK_SUFFIX, subfolders
from agrizoo.datasets.shapes import Annotations
from agrizoo.datasets.splits import TrainValSplit
from agrizoo.errors import DatasetError, ImageError, UsageError
from agrizoo.imagery.masks import count_values
from agrizoo.imagery.preprocess import is_reflectance, prepare
from agrizoo.imagery.raster_files import find_raster
from agrizoo.imagery.search import find_images
from agrizoo.imagery.sources import open_image
from agrizoo.imagery.windows import equal_blocks, full_window, overlaps
from agrizoo.spec import NODATA
from agrizoo.training.options import Options
from agrizoo.training.undrawn import Sample
from agrizoo.training.vegetation import Vegetation

MAX_SAMPLES = 10
UNLABELLED_FOLDERS = ("unlabelled", "unlabeled")
MAX_UNLABELLED, UNLABELLED_BLOCK = 100, 448


class Survey:
    """Looks at the training images or blocks in a fixed random order, and no further than each question needs."""

    def __init__(self, blocks: list[Example], labels: Labels, options: Options) -> None:
        self._blocks, self._labels, self._options = random.Random(0).sample(blocks, len(blocks)), labels, options
        self._classes: dict[Example, set[int]] = {}
        self._reflectance = False

    def classes_in(self, example: Example) -> set[int]:
        """Return the classes that an example's shapes or mask name."""
        if example not in self._classes:
            label, index, masks = example.label, self._labels.index or {}, self._labels.masks
            if isinstance(label, Annotations):
                found = {index[shape.name.casefold()] for shape in label.near(example.window)}
            else:
                assert masks
                found = set(np.flatnonzero(count_values(masks.read(example))).tolist())
            self._classes[example] = found - {NODATA}
        return self._classes[example]

    def marked(self, limit: int | None = None) -> list[Example]:
        """Return the examples in which anything is marked, or at most `limit` of them."""
        return list(islice(filter(self.classes_in, self._blocks), limit))

    @cached_property
    def samples(self) -> list[Sample]:
        """Some of the marked examples, decoded. A bad file is skipped here, and reported when all are read."""
        options, samples = self._options, []
        for example in self.marked(MAX_SAMPLES):
            with suppress(ImageError, DatasetError, UsageError):
                source = open_image(example.raster or example.image, options.read_options().bands, options.nodata)
                raw = source.read(example.window)
                image = prepare(raw, raw.bands, options.full_scale)
                mask = self._labels.read(example, image)
                assert mask is not None
                if image.has_data():
                    self._reflectance |= is_reflectance(raw, raw.bands, options.full_scale)
                    samples.append(Sample(image, mask))
        return [sample for sample in samples if sample.image.bands == samples[0].image.bands]

    @cached_property
    def vegetation(self) -> Vegetation | None:
        return Vegetation.for_images_like(self.samples[0].image, self._reflectance) if self.samples else None


def find_unlabelled(found: LabelledSet, data: Path, split: TrainValSplit, unmarked: list[Example]) -> list[Example]:
    """Return a random sample of the user's images, and of the parts of rasters, that have no labels and are not scored.

    They are the examples in `unmarked`, the rest of each training raster, photos without a label file beside the
    labelled ones, and the images in the dataset's folder `unlabelled`.
    """
    used = split.train + split.val
    folders = (
        [folder for name, folder in subfolders(data).items() if name in UNLABELLED_FOLDERS] if data.is_dir() else []
    )
    paths = {path for folder in folders for path in find_images(folder)}
    paths |= {example.image for example in unmarked if not example.raster}
    if found.splits.keys() <= {"train", "val", "all"}:  # Otherwise an image that is not used may be for testing.
        paths |= {example.image for example in split.train if example.raster}
        beside = {each.image.parent for each in split.train if isinstance(each.label, Annotations) and not each.raster}
        paths |= {path for folder in beside for path in find_images(folder) if path.parent == folder}
    paths -= {example.image for example in used if not example.window}
    rng = random.Random(0)
    chosen = rng.sample(sorted(paths), min(len(paths), MAX_UNLABELLED))
    parts = [part for path in chosen if not MASK_SUFFIX.search(path.stem) for part in _unused_parts(path, used, rng)]
    return rng.sample(parts, min(len(parts), MAX_UNLABELLED))


def _unused_parts(path: Path, used: list[Example], rng: random.Random) -> Iterator[Example]:
    """Yield a photo, or some blocks of a raster that overlap no labelled block."""
    raster = next((example.raster for example in used if example.image == path), None)
    with suppress(ImageError):  # It is reported when the image is read.
        raster = raster or find_raster(path)
    if raster is None:
        yield Example(path)
        return
    raster = raster.for_any_order()
    taken = [example.window for example in used if example.image == path and example.window]
    windows = list(equal_blocks(full_window(raster.grid.shape), UNLABELLED_BLOCK))
    rng.shuffle(windows)
    free = (window for window in windows if not any(overlaps(window, other) for other in taken))
    yield from (Example(path, None, window, raster) for window in islice(free, MAX_UNLABELLED))
