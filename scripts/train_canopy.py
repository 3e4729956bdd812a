"""Train the `canopy` weights of ScoutNet, ScoutNet-Tiny and ResLMFFNet from the public data sets.

python scripts/train_canopy.py DATA WORK

It needs Linux, and a GPU with 40 GB of memory. docs/canopy.md describes the method and the layout of DATA. The teacher
is kept in WORK, and is not trained again. WORK also gets a folder for each model, and `scenes`, which is a sample of
the training scenes for the input check's statistics.
"""

import argparse
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from canopy_fit import Learner, fit, normalised, plant_logits, random_mosaics, random_scenes
from canopy_teacher import CanopyTeacher
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn

import agrizoo
from agrizoo.datasets.synthetic.scenes import CLASSES, SceneComposer
from agrizoo.datasets.synthetic.sources import Source
from agrizoo.files import read_record
from agrizoo.spec import About
from agrizoo.store.folder import checksum
from agrizoo.training.optim import create_optimisers
from agrizoo.training.provenance import inherit_about
from agrizoo.training.recipe import Recipe
from agrizoo.weights.save import round_for_storage, to_bytes

ABOUT = Path(__file__).parent.parent / "model_cards" / "inputs" / "any_field.about.json"
# For each labelled set: how often its crops are used, and whether its outlines include soil.
LABELLED = {"wheat_canopy": (10, False), "soy_weeds": (5, True), "bean_weeds": (4, True), "beet_seedlings": (0.4, True)}
# For each set without masks: how often its crops are used, and the factor by which its photos are first reduced.
UNLABELLED = {
    "unlabelled/train/sesame": (3, 1),
    "unlabelled/train/drone_shore": (1.2, 2),
    "unlabelled/train/drone_farm": (0.5, 2),
    "bean_diseases/train": (1.2, 1),
}
STUDENTS = ("scoutnet.imagenet", "scoutnet_tiny", "reslmffnet")
SIDE, SCENES_PER_TASK = 224, 1000
TEACHER_SCENES, TEACHER_STEPS, TEACHER_BATCH = 32_000, 3000, 32
STUDENT_SCENES, STUDENT_STEPS, STUDENT_MOSAICS = 80_000, 10_000, 8

_sources: list[Source] = []
"""Forked workers inherit the photos, which are too large to send with each task."""


def labelled_sources(data: Path) -> list[Source]:
    """Read the train splits. Every class but the first is a plant."""
    sources = []
    for name, (weight, loose_outlines) in LABELLED.items():
        split, photos = data / name / "train", []
        for path in sorted((split / "images").iterdir()):
            mask = np.array(Image.open(split / "masks" / f"{path.stem}.png")) > 0
            photos.append((np.array(Image.open(path).convert("RGB")), mask))
        sources.append(Source(photos, weight, loose_outlines))
    return sources


def model_labelled_sources(data: Path, teacher: nn.Module) -> list[Source]:
    sources = []
    for folder, (weight, reduction) in UNLABELLED.items():
        paths = sorted((data / folder).rglob("*.jpg"))
        images = [np.array(Image.open(path).convert("RGB").reduce(reduction)) for path in paths]
        sources.append(Source([(image, label_photo(teacher, image)) for image in images], weight))
    return sources


@torch.no_grad()
def label_photo(teacher: nn.Module, image: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """Sum the teacher's logits over windows that overlap by half."""
    values = torch.from_numpy(image).cuda() / 255
    starts = ({*range(0, length - SIDE, SIDE // 2), length - SIDE} for length in image.shape[:2])
    windows = [np.s_[top : top + SIDE, left : left + SIDE] for top, left in product(*starts)]
    total = torch.zeros(image.shape[:2], device="cuda")
    batch = normalised(torch.stack([values[window] for window in windows]))
    for window, logits in zip(windows, plant_logits(teacher, batch), strict=True):
        total[window] += logits
    return (total > 0).cpu().numpy()


def _compose_some(seed: int) -> NDArray[np.uint8]:
    composer = SceneComposer(_sources, SIDE, drawings=SCENES_PER_TASK // 25, seed=seed)
    scenes = (composer.scene(index) for index in range(SCENES_PER_TASK))
    return np.stack([np.dstack([image, 255 * mask]) for image, mask in scenes])


def compose(sources: list[Source], count: int, first_seed: int) -> Tensor:
    """Return count x H x W x 4 bytes on the GPU: red, green, blue, and 255 on plants."""
    _sources[:] = sources
    SceneComposer(sources, drawings=0)  # This cuts out the plants once, for all the workers.
    seeds = range(first_seed, first_seed + count // SCENES_PER_TASK)
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("fork")) as pool:
        return torch.cat([torch.from_numpy(part).cuda() for part in pool.map(_compose_some, seeds)])


def trained_teacher(sources: list[Source], file: Path) -> nn.Module:
    teacher = CanopyTeacher().to("cuda", memory_format=torch.channels_last)
    if not file.exists():
        scenes, pretrained = compose(sources, TEACHER_SCENES, first_seed=0), set(teacher.dinov2.parameters())
        groups = [
            {"params": list(teacher.dinov2.parameters()), "peak": 2e-5},
            {"params": [weight for weight in teacher.parameters() if weight not in pretrained], "peak": 3e-3},
        ]
        learner = Learner(teacher, [torch.optim.AdamW(groups, fused=True)])
        fit([learner], lambda: random_scenes(scenes, TEACHER_BATCH), TEACHER_STEPS)
        round_for_storage(teacher)
        safetensors.torch.save_file({name: value.contiguous() for name, value in teacher.state_dict().items()}, file)
    teacher.load_state_dict(safetensors.torch.load_file(file))
    return teacher.eval()


@torch.no_grad()
def blend_in_teacher(scenes: Tensor, teacher: nn.Module) -> None:
    """Make each target the mean of the mask and the teacher's probability."""
    for part in scenes.split(250):
        probability = plant_logits(teacher, normalised(part / 255)).sigmoid()
        part[..., 3] = ((part[..., 3] + 255 * probability) / 2).round()


def train_students(scenes: Tensor, work: Path) -> None:
    students = [agrizoo.create_model(name, classes=CLASSES) for name in STUDENTS]
    learners, start = [], time.monotonic()
    for student in students:
        student.to("cuda", memory_format=torch.channels_last)
        optimisers = create_optimisers(student, Recipe(), torch.bfloat16, student.spec.pretrained_backbone)
        learners.append(Learner(student, optimisers))
    fit(learners, lambda: random_mosaics(scenes, STUDENT_MOSAICS), STUDENT_STEPS)
    record = {
        "command": "python scripts/train_canopy.py DATA WORK",
        "steps": STUDENT_STEPS,
        "minutes": round((time.monotonic() - start) / 60, 1),
        "device": torch.cuda.get_device_name(),
        "precision": "bfloat16",
    }
    for student in students:
        round_for_storage(student)
        about = inherit_about(read_record(About, ABOUT), {"Starting weights": student.spec.about}, "")
        student.spec = replace(
            student.spec, trained=True, about=about, training=record, sha256=checksum(to_bytes(student))
        )
        agrizoo.save_model(student, work / student.spec.architecture)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    sources = labelled_sources(args.data)
    teacher = trained_teacher(sources, args.work / "teacher.safetensors")
    sources += model_labelled_sources(args.data, teacher)
    scenes = compose(sources, STUDENT_SCENES, first_seed=1000)
    blend_in_teacher(scenes, teacher)
    train_students(scenes, args.work)
    SceneComposer(sources, SIDE, seed=2000).write(args.work / "scenes", 4000)


if __name__ == "__main__":
    main()
