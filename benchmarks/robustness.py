"""Measures a model's IoU and cover when the val photos are rescaled, brightened, blurred, compressed or tiled.

python benchmarks/robustness.py MODEL DATA
"""

import io
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter

import agrizoo
from agrizoo.datasets.discover import find_set
from agrizoo.datasets.masks import read_label
from agrizoo.evaluation.metrics import confusion, segmentation_scores

type Example = tuple[Image.Image, Image.Image]


def rescaled(photo: Image.Image, mask: Image.Image, factor: float) -> Example:
    size = (round(photo.width * factor), round(photo.height * factor))
    return photo.resize(size, Image.Resampling.BICUBIC), mask.resize(size, Image.Resampling.NEAREST)


def mirrored(photo: Image.Image, mask: Image.Image, side: int) -> Example:
    pad = [(0, side - photo.height), (0, side - photo.width)]
    return Image.fromarray(np.pad(photo, [*pad, (0, 0)], "symmetric")), Image.fromarray(np.pad(mask, pad, "symmetric"))


def compressed(photo: Image.Image, mask: Image.Image) -> Example:
    file = io.BytesIO()
    photo.save(file, "JPEG", quality=50)
    return Image.open(file), mask


CHANGES: dict[str, Callable[[Image.Image, Image.Image], Example]] = {
    "as they are": lambda photo, mask: (photo, mask),
    "mirrored to 2100 px, tiled": partial(mirrored, side=2100),
    **{f"scaled by {factor}": partial(rescaled, factor=factor) for factor in (0.25, 0.5, 2, 4)},
    "half as bright": lambda photo, mask: (ImageEnhance.Brightness(photo).enhance(0.5), mask),
    "1.5 times as bright": lambda photo, mask: (ImageEnhance.Brightness(photo).enhance(1.5), mask),
    "blurred by 1.5 px": lambda photo, mask: (photo.filter(ImageFilter.GaussianBlur(1.5)), mask),
    "JPEG quality 50": compressed,
}


def main(model: str, data: str) -> None:
    predictor = agrizoo.Predictor(model, check=False)
    pairs = find_set(Path(data), "segmentation").splits["val"]()
    examples = [(Image.open(pair.image), Image.fromarray(read_label(pair.label))) for pair in pairs]
    classes = predictor.spec.classes
    print(f"{'':28}IoU of {', '.join(classes[1:])}; the mean error of a photo's cover of {classes[-1]}, in points")
    for title, change in CHANGES.items():
        changed = (change(*example) for example in examples)
        counts = np.array([confusion(np.asarray(mask), predictor(photo).mask, len(classes)) for photo, mask in changed])
        error = np.abs(counts[:, -1].sum(1) - counts[:, :, -1].sum(1)) / counts.sum((1, 2))
        iou = segmentation_scores(counts.sum(0), classes)["iou"]
        print(f"{title:28}{'  '.join(f'{iou[name]:.3f}' for name in classes[1:])}  {100 * error.mean():.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
