"""Train the `canopy` weights of ScoutNet, ResLMFFNet and ScoutNet-Tiny from the public data sets.

python scripts/train_canopy.py DATA WORK [--students NAME ...]

docs/canopy.md describes the method and the layout of DATA. Each stage writes a folder in WORK. A stage whose folder is
finished is skipped, so the same command continues a run that was stopped.
"""

import argparse
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

import agrizoo
from agrizoo.datasets.synthetic.scenes import SceneComposer
from agrizoo.datasets.synthetic.sources import Source

INPUTS = Path(__file__).parent.parent / "model_cards" / "inputs"
# For each labelled set: how often its crops are used, and whether its outlines include soil.
LABELLED = {"wheat_canopy": (10, False), "soy_weeds": (5, True), "bean_weeds": (5, True), "beet_seedlings": (0.4, True)}
# For each unlabelled set: how often its crops are used, and the factor by which its photos are first reduced.
UNLABELLED = {"sesame": (2.5, 1), "drone_shore": (1.2, 2), "drone_farm": (0.4, 2)}
STUDENTS = ("reslmffnet", "scoutnet_tiny")


def read_split(folder: Path) -> list[tuple[NDArray[np.uint8], NDArray[np.bool_]]]:
    """Return each photo with its plant mask. Every class but the first is a plant."""
    return [
        (np.array(Image.open(path).convert("RGB")), np.array(Image.open(folder / "masks" / f"{path.stem}.png")) > 0)
        for path in sorted((folder / "images").iterdir())
    ]


def labelled_sources(data: Path) -> list[Source]:
    return [Source(read_split(data / name / "train"), weight, loose) for name, (weight, loose) in LABELLED.items()]


def model_labelled_sources(data: Path, labeller: Path) -> list[Source]:
    """Label photos with a model, and correct it where the colour is clearly green or clearly not."""
    predictor, sources = agrizoo.Predictor(agrizoo.create_model(labeller), engine="torch", check=False), []
    for name, (weight, reduction) in UNLABELLED.items():
        photos = []
        for path in sorted((data / "unlabelled" / "train" / name).iterdir()):
            image = Image.open(path).convert("RGB").reduce(reduction)
            red, green, blue = np.array(image.filter(ImageFilter.BoxBlur(1)), np.float32).transpose(2, 0, 1)
            excess_green = (2 * green - red - blue) / (red + green + blue + 60)
            clearly_green = (excess_green > 0.11) & (green > red)
            photos.append((np.array(image), clearly_green | ((predictor(image).mask == 1) & (excess_green > -0.01))))
        sources.append(Source(photos, weight))
    return sources


def write_scenes(out: Path, data: Path, count: int, seed: int, labeller: Path | None = None) -> Path:
    """Write scenes to train on, and the real val photos to score on."""
    if out.exists():
        return out
    partial = out.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    sources = labelled_sources(data) + (model_labelled_sources(data, labeller) if labeller else [])
    SceneComposer(sources, real_fraction=0.55, drawings=count // 25, seed=seed).write(partial, count)
    for kind in ("images", "masks"):
        (partial / "val" / kind).mkdir(parents=True)
    for split in (data / name / "val" for name in LABELLED):
        for index, (image, mask) in enumerate(read_split(split) if split.exists() else []):
            name = f"{split.parent.name}-{index}.png"
            Image.fromarray(image).save(partial / "val" / "images" / name)
            Image.fromarray(mask.astype(np.uint8)).save(partial / "val" / "masks" / name)
    return partial.rename(out)


def train(start: str | Path, data: Path, out: Path, recipe: str, **options: Any) -> Path:
    if not (out / "config.json").exists():
        about = INPUTS / f"{recipe.partition('-')[0]}.about.json"
        agrizoo.train(start, data, out, recipe=INPUTS / f"{recipe}.recipe.json", about=about, resume=True, **options)
    return out


def reslmffnet_for_wheat(wheat: Path, work: Path) -> Path:
    """ResLMFFNet has no pretrained backbone, so it first learns from the wheat photos, in three runs."""
    if (out := work / "reslmffnet-wheat").exists():
        return out
    model = train("reslmffnet", wheat, work / "canopy-first", "canopy", scratch=True, epochs=50)
    model = train(model, wheat, work / "canopy-second", "canopy-second", epochs=55, seed=1)
    return train(model, wheat, work / "canopy-third", "canopy-third", epochs=36, seed=2).rename(out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--students", nargs="*", choices=STUDENTS, default=STUDENTS, help="the networks to distil into")
    args = parser.parse_args()
    data, work, wheat = args.data, args.work, args.data / "wheat_canopy"

    scoutnet = train("scoutnet.imagenet", wheat, work / "scoutnet-wheat", "canopy-scoutnet")
    scenes = write_scenes(work / "first_scenes", data, 3000, seed=0)
    labeller = train(scoutnet, scenes, work / "scoutnet-labeller", "any_field-labeller")
    scenes = write_scenes(work / "field_scenes", data, 15000, seed=1, labeller=labeller)
    teacher = train(labeller, scenes, work / "scoutnet", "any_field-scoutnet")
    for name in args.students:
        start = reslmffnet_for_wheat(wheat, work) if name == "reslmffnet" else name
        train(start, scenes, work / f"{name}-distilled", f"any_field-{name}", teacher=teacher)


if __name__ == "__main__":
    main()
