"""The user's pictures, divided into those that set the ranges of int8 and those that show what it costs."""

import math
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from agrizoo.errors import DatasetError, NoLabelsError
from agrizoo.files import FilePath
from agrizoo.imagery.picture import Array
from agrizoo.imagery.resizing import resized
from agrizoo.imagery.scene import Scene
from agrizoo.inference.predictor import Predictor
from agrizoo.notes import log
from agrizoo.spec import NODATA, class_order
from agrizoo.training.scoring import score
from agrizoo.training.sets.dividing import divide
from agrizoo.training.sets.example import Example, for_each
from agrizoo.training.sets.finding import find_pictures, find_set
from agrizoo.training.sets.labels import Labels, survey

Item = TypeVar("Item")
SAMPLES, COMPARED = 64, 32
SIDES = {"segmentation": 320, "superres": 64}
"""Of the crops that calibrate."""
COMPARED_SIDE = 1024
HEADLINES = {"segmentation": "miou", "classification": "accuracy", "superres": "psnr"}


class Calibration(NamedTuple):
    name: str
    train: list[Example]
    val: list[Example]
    val_name: str
    labels: Labels | None
    """None where the pictures have none that the model could be scored by."""


def read_calibration(predictor: Predictor, data: Path, labels: FilePath | None, class_field: str | None) -> Calibration:
    spec = predictor.spec
    try:
        found = find_set(data, spec.task, labels, class_field)
        division = divide(found)
    except NoLabelsError:
        return Calibration(*divide(find_pictures(data)), None)
    meaning = survey(found, division.val, spec.classes)
    if class_order(meaning.classes, spec.classes) is None:
        log.info("%s has other classes than the model, so its labels are not used.", data)
        return Calibration(*division, None)
    return Calibration(*division, meaning)


def samples(predictor: Predictor, examples: Sequence[Example]) -> list[Array]:
    """Batches of one crop, as the network would see it, in float32 up to 255."""
    spec, rng, chosen = predictor.spec, random.Random(0), _some(examples, SAMPLES)

    def crops(example: Example) -> list[Array]:
        scene = _scene(predictor, example)
        if spec.resize:
            return [resized(scene, spec.resize, spec.neutral)]
        scene, side = predictor.as_seen(scene), SIDES[spec.task]
        count = min(math.ceil(SAMPLES / len(chosen)), math.ceil(math.prod(scene.shape) / side**2))
        parts = [_part(scene, side, rng) for _ in range(count)]
        values = [part.values((slice(None),) * 2, spec.neutral) for part in parts if _has_data(part)]
        return [
            np.pad(each, [(0, side - length) for length in each.shape[:2]] + [(0, 0)], "symmetric") for each in values
        ]

    if batches := [255 * crop[None] for each in for_each(chosen, crops) for crop in each]:
        return batches
    raise DatasetError(f"{examples[0].image.parent}: its pictures have too few pixels with data to calibrate on.")


def cost(exact: Predictor, quantised: Predictor, data: Calibration) -> dict[str, Any]:
    """On pictures that did not calibrate: the `agreement` of the two, and with labels their scores."""
    rng, side = random.Random(0), COMPARED_SIDE // exact.spec.scale

    def compare(example: Example) -> tuple[int, int]:
        scene = _scene(exact, example)
        if not (exact.spec.resize or exact.spec.whole):
            scene = _part(exact.as_seen(scene), side, rng)
        same = _same(exact.run(scene), quantised.run(scene))
        return int(same.sum()), same.size

    equal, compared = np.sum(for_each(_some(data.val, COMPARED), compare), 0).tolist()
    found = {"split": data.val_name, "images": len(data.val), "agreement": equal / compared if compared else None}
    if data.labels is None:
        return found
    metric = HEADLINES[exact.spec.task]
    before, after = (score(predictor, data.val, data.labels) for predictor in (exact, quantised))
    return found | {"metric": metric, "cost": before[metric] - after[metric], "float32": before, "int8": after}


def _same(first: Any, second: Any) -> Array:
    """For each pixel or picture. Enlarged values count as the same within 2 % of the brightest."""
    if hasattr(first, "mask"):
        return (first.mask == second.mask)[first.mask != NODATA]
    if hasattr(first, "label"):
        return np.array([first.label == second.label])
    return np.abs(first.image.astype(np.float32) - second.image) <= 0.02 * first.image.max()


def _scene(predictor: Predictor, example: Example) -> Scene:
    return predictor.prepare(example.read(predictor.bands), enlarging=False)


def _part(scene: Scene, side: int, rng: random.Random) -> Scene:
    top, left = (rng.randint(0, max(0, length - side)) for length in scene.shape)
    window = slice(top, top + side), slice(left, left + side)
    return Scene(
        scene.pixels[window], scene.bands, scene.full_scale, None if scene.valid is None else scene.valid[window]
    )


def _has_data(scene: Scene) -> bool:
    return scene.valid is None or bool(scene.valid.any())


def _some(items: Sequence[Item], most: int) -> list[Item]:
    return random.Random(0).sample(list(items), min(most, len(items)))
