"""A labelled folder made ready for training. All of it is read first, so that bad files cost no training time."""

import math
import random
from collections.abc import Sequence
from pathlib import Path

from agrizoo.errors import DatasetError
from agrizoo.imagery.masks import Mask
from agrizoo.imagery.reading import read_image
from agrizoo.imagery.scene import Scene, prepare
from agrizoo.training.labels import for_each, survey
from agrizoo.training.layout import WHOLE, Pair, find_pairs, find_splits, read_classes

HELD_OUT = 0.15
MEMORY = 2_000_000_000
"""Bytes of decoded images and masks to keep. The rest are read again each time."""


class TrainingSet:
    """The pairs to train on and those to score. `classes` stand in where there is no `classes.txt`."""

    def __init__(
        self, root: Path, classes: tuple[str, ...] | None, bands: Sequence[str] | None, full_scale: float | None
    ) -> None:
        self.name = root.resolve().name
        self.train, self.val, self.val_name = _divide(root)
        self.labels = survey(self.train + self.val, read_classes(root) or classes)
        self._given_bands, self._full_scale = bands, full_scale
        self.bands: tuple[str, ...] = ()
        """Those of the first image."""
        self._kept: dict[Pair, tuple[Scene, Mask]] = {}
        self._room = MEMORY
        pixels = for_each(self.train + self.val, lambda pair: self.read(pair)[1].size)
        self.train_pixels, self.val_pixels = pixels[: len(self.train)], pixels[len(self.train) :]

    def read(self, pair: Pair) -> tuple[Scene, Mask]:
        if pair in self._kept:
            return self._kept[pair]
        picture = read_image(pair.image, self._given_bands)
        self.bands = self.bands or picture.bands
        scene = prepare(picture, self.bands, self._full_scale)
        mask = self.labels.read(pair, scene)
        self._room -= scene.pixels.nbytes + mask.nbytes
        if self._room >= 0:
            self._kept[pair] = scene, mask
        return scene, mask

    def __str__(self) -> str:
        shares = zip(self.labels.classes, self.labels.counts / self.labels.counts.sum(), strict=True)
        return (
            f"{len(self.train)} images to train on and {len(self.val)} to score ({self.val_name}). "
            f"Bands: {', '.join(self.bands)}. Classes: {', '.join(f'{name} {share:.1%}' for name, share in shares)}."
        )


def _divide(root: Path) -> tuple[list[Pair], list[Pair], str]:
    """The pairs to train on, those to score, and the name of the latter."""
    splits = find_splits(root)
    if not (split := splits.get("train") or splits.get(WHOLE)):
        raise DatasetError(f"{root} has no train folder, only {', '.join(splits)}.")
    pairs = find_pairs(split)
    if "val" in splits:
        return pairs, find_pairs(splits["val"]), "val"
    if len(pairs) < 2:
        raise DatasetError(f"{split.images} has one image. Add another, so that one can be held out for scoring.")
    random.Random(0).shuffle(pairs)  # the same images for every seed, so that runs compare
    held = math.ceil(HELD_OUT * len(pairs))
    return pairs[held:], pairs[:held], "held out"
