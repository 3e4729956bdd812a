"""Measures the severity of each leaf in photos of several, which it puts together from labelled photos of one leaf.

python benchmarks/leaves.py coffee_lesions/val [--model scoutnet.coffee_lesions]
"""

import argparse
from itertools import batched
from pathlib import Path

import numpy as np
from PIL import Image

import agrizoo
from agrizoo.errors import UnlikeTrainingDataError

LAYOUTS = ((1, 1), (3, 2), (6, 4))
"""The rows and columns of leaves in a photo."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with images and masks of 512 x 256 pixels")
    parser.add_argument("--model", default="scoutnet.coffee_lesions")
    parser.add_argument("--engine", default="auto")
    options = parser.parse_args()
    predictor = agrizoo.Predictor(options.model, engine=options.engine)
    paths = sorted((options.data / "images").iterdir())[:48]
    photos = [np.array(Image.open(path)) for path in paths]
    masks = [np.array(Image.open(options.data / "masks" / f"{path.stem}.png")) for path in paths]
    truth = [100 * np.sum(mask == 2) / np.sum(mask > 0) for mask in masks]
    print(f"{len(paths)} leaves, with a mean severity of {np.mean(truth):.2f} %")
    for rows, columns in LAYOUTS:
        errors, extra, refused = [], 0, 0
        for group in batched(range(len(paths)), rows * columns, strict=True):
            sheet = np.vstack([np.hstack([photos[i] for i in line]) for line in batched(group, columns, strict=True)])
            try:
                leaves = predictor(sheet).leaves
            except UnlikeTrainingDataError:
                leaves, refused = predictor.without_check()(sheet).leaves, refused + 1
            largest = {leaf.y // 256 * columns + leaf.x // 512: leaf for leaf in sorted(leaves, key=lambda x: x.pixels)}
            errors += [abs(100 * leaf.severity["lesion"] - truth[group[place]]) for place, leaf in largest.items()]
            extra += len(leaves) - len(largest)
        print(
            f"{rows * columns:3} in a photo: {len(errors)} leaves found, {extra} false, {refused} photos refused, "
            f"mean error {np.mean(errors):.2f} percentage points"
        )


if __name__ == "__main__":
    main()
