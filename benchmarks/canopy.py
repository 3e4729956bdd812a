"""Scores canopy models on several fields, and measures how coarse an image can be before they go wrong.

python benchmarks/canopy.py DATA MODEL...

docs/canopy.md describes the layout of DATA and the columns.
"""

import argparse
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

import agrizoo
from agrizoo.text import markdown_table

FIELDS = ("wheat_canopy", "soy_weeds", "bean_weeds", "maize_drone")
REDUCTIONS = (1, 2, 4, 8, 16)


def labelled_photos(split: Path) -> list[tuple[Image.Image, NDArray[np.bool_]]]:
    return [
        (Image.open(path), np.array(Image.open(split / "masks" / f"{path.stem}.png")) > 0)
        for path in sorted((split / "images").iterdir())
    ]


def plant_iou(predictor: agrizoo.Predictor, split: Path) -> float:
    pairs = [(predictor(photo).mask == 1, plants) for photo, plants in labelled_photos(split)]
    return sum((mask & plants).sum() for mask, plants in pairs) / sum((mask | plants).sum() for mask, plants in pairs)


def cover_error(predictor: agrizoo.Predictor, split: Path, reduction: int) -> float:
    """Return the mean error of the cover of photos that are averaged down, as a higher flight would see them."""
    errors = [predictor(photo.reduce(reduction)).cover["plant"] - mask.mean() for photo, mask in labelled_photos(split)]
    return 100 * np.abs(errors).mean()


def lowest_cover(predictor: agrizoo.Predictor, folder: Path) -> float:
    return 100 * min(predictor(path).cover["plant"] for path in folder.iterdir())


def cover_outside_boxes(predictor: agrizoo.Predictor, split: Path) -> float:
    """Return the percentage of the ground outside the plants' YOLO boxes that is taken for plant."""
    covers = []
    for path in (split / "images").iterdir():
        mask = predictor(path).mask
        outside, size = np.ones(mask.shape, bool), mask.shape[::-1]
        for box in np.loadtxt(split / "labels" / f"{path.stem}.txt", ndmin=2):
            centre, half = box[1:3] * size, box[3:5] * size / 2
            (left, top), (right, bottom) = np.round([centre - half, centre + half]).clip(0).astype(int)
            outside[top:bottom, left:right] = False
        covers.append(mask[outside].mean())
    return 100 * np.mean(covers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("models", nargs="+")
    args = parser.parse_args()
    scores = [("Model", *FIELDS, "closed_rice", "stand_count")]
    errors = [("Model", "Field", *(f"1/{reduction}" for reduction in REDUCTIONS))]
    for name in args.models:
        predictor = agrizoo.Predictor(name, check=False)
        ious = (f"{plant_iou(predictor, args.data / field / 'val'):.3f}" for field in FIELDS)
        closed = lowest_cover(predictor, args.data / "closed_rice" / "val")
        straw = cover_outside_boxes(predictor, args.data / "stand_count" / "val")
        scores.append((name, *ious, f"{closed:.1f}", f"{straw:.1f}"))
        for field in FIELDS:
            by_reduction = (cover_error(predictor, args.data / field / "val", reduction) for reduction in REDUCTIONS)
            errors.append((name, field, *(f"{error:.1f}" for error in by_reduction)))
    print(markdown_table(scores, left=1), markdown_table(errors, left=2), sep="\n\n")


if __name__ == "__main__":
    main()
