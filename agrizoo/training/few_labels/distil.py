"""Segmentation with few labels: a slow teacher labels what the user did not, and the model learns from both."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from agrizoo.datasets.examples import Example
from agrizoo.imagery.masks import Mask
from agrizoo.imagery.preprocess import PreparedImage
from agrizoo.imagery.windows import FULL_WINDOW
from agrizoo.log import log, progress, quiet
from agrizoo.spec import NODATA
from agrizoo.training.budget import TrainingBudget
from agrizoo.training.few_labels import marks
from agrizoo.training.few_labels.features import WITHOUT_DINOV2, FeatureMaps
from agrizoo.training.few_labels.mark_next import least_sure_places, write_places
from agrizoo.training.few_labels.patches import (
    Patch,
    PatchedSet,
    classes_in_turn,
    cut,
    mostly_with_plants,
    read_unlabelled,
)
from agrizoo.training.few_labels.teacher import MarkTeacher
from agrizoo.training.fit import FitResult, fit_by_gradient_descent
from agrizoo.training.hardware import choose_precision
from agrizoo.training.method import MIN_IMAGES_TO_SCORE
from agrizoo.training.prepare import Run
from agrizoo.training.undrawn import Sample, is_mostly_unknown
from agrizoo.training.vegetation import Vegetation
from agrizoo.weights.save import round_for_storage
from agrizoo.writing import require_writable

MAX_MARKED, MAX_UNMARKED, MAX_PATCHES = 64, 32, 80
"""The teacher takes most of a second for a patch, so it sees at most this many with marks, without, and in all."""
MAX_UNLABELLED_PIXELS = 30_000_000
TIME_FRACTION = 0.4
"""In a timed run, the teacher sees no more patches after this fraction of the time."""


def fit_student(run: Run) -> FitResult:
    """Train on the user's labels and the teacher's, score on any held-out marks, and write where to mark next."""
    dataset, background = run.dataset, run.dataset.labels.background
    require_writable(run.out)
    masks = {example: mask for example in dataset.train if (mask := dataset.read(example)[1]) is not None}
    sparse = {
        example: mask
        for example, mask in masks.items()
        if dataset.labels.default_class == NODATA or is_mostly_unknown([Sample(dataset.read(example)[0], mask)])
    }
    held_out = [] if run.validation.examples else marks.hold_out(sparse, background)
    for example, mark in held_out:
        if masks[example] is sparse[example]:
            masks[example] = masks[example].copy()
        masks[example][mark.window][mark.inside] = NODATA
    with quiet(not run.distributed.is_main):
        unlabelled = _read_unlabelled(run)
        student_run, features = run, None
        if sparse or unlabelled:
            patched, features = _teach(run, masks, set(sparse), list(unlabelled.values()))
            student_run = replace(run, dataset=patched)
    result = fit_by_gradient_descent(student_run)
    round_for_storage(run.model)
    if run.distributed.is_main:
        open_ground = [(example, dataset.read(example)[0], mask) for example, mask in sparse.items()]
        images = [*open_ground, *((example, image, None) for example, image in unlabelled.items())]
        images = images or [(example, dataset.read(example)[0], None) for example in masks]
        write_places(run.out, least_sure_places(run.model, images))

    need = f"{marks.MIN_MARKS} marks of each class" if sparse else f"{MIN_IMAGES_TO_SCORE} labelled images"
    scores = marks.score_marks(run.model, dataset, held_out, background) if held_out else None
    result = replace(result, held_out=scores or f"A score needs {need}, or a val split.")
    if features is None:
        return result
    canopy = features.canopy.spec.about
    teachers = {} if canopy.credit in run.initial.model.spec.about.credit else {"Canopy model": canopy}
    if features.dinov2 is None:
        return replace(result, teachers=teachers, warnings=(WITHOUT_DINOV2,))
    return replace(result, teachers=teachers | {"Teacher's features": features.dinov2.spec.about})


def _read_unlabelled(run: Run) -> dict[Example, PreparedImage]:
    images, pixels = {}, 0
    for example, image in read_unlabelled(run.dataset, run.unlabelled[:MAX_UNMARKED]):
        images[example] = image
        pixels += image.count_valid()
        if pixels > MAX_UNLABELLED_PIXELS:
            break
    return images


def _teach(
    run: Run, masks: dict[Example, Mask], sparse: set[Example], unlabelled: list[PreparedImage]
) -> tuple[PatchedSet, FeatureMaps]:
    """Fit the teacher, and return the student's training set. Fully labelled images go into it as they are."""
    dataset, rng = run.dataset, np.random.default_rng(run.options.seed)
    vegetation = Vegetation.for_images_like(dataset.read(dataset.train[0])[0], dataset.reflectance)
    patches = {example: cut(dataset.read(example)[0], mask, vegetation) for example, mask in masks.items()}
    marked = classes_in_turn([patch for each in patches.values() for patch in each if patch.classes], rng)
    incomplete = [patch for example in masks if example in sparse for patch in patches[example]]
    candidates = [patch for patch in incomplete if not patch.classes]
    candidates += [patch for image in unlabelled for patch in cut(image, None, vegetation)]
    seen = marked[: MAX_MARKED if sparse else MAX_UNMARKED]
    unmarked = mostly_with_plants(candidates, min(MAX_UNMARKED, MAX_PATCHES - len(seen)), rng)

    device = run.distributed.device
    features = FeatureMaps(_white(seen), device, choose_precision(run.recipe, device))
    maps = _extract(run, features, seen + unmarked)
    teacher = MarkTeacher(maps, dataset.classes, dataset.labels.background, rng)
    if teacher.plants and vegetation:
        plants = ", ".join(dataset.classes[label] for label in teacher.plants)
        log.info("%s gives the edges of the plants (%s), and the ground between them.", vegetation.name, plants)
    to_label = [patch for patch in incomplete if patch.classes] + [patch for patch in unmarked if patch in maps]
    labelled = [(patch.image, teacher.label(patch, maps.get(patch))) for patch in to_label]
    return PatchedSet(dataset, [example for example in masks if example not in sparse], labelled), features


def _white(patches: list[Patch]) -> float:
    """Return the value from 0 to 1 that stands for white. More than 8 bits are stretched, as reflectance is dark."""
    if patches[0].image.pixels.dtype == np.uint8:
        return 1.0
    brightest = [np.percentile(patch.image.values(FULL_WINDOW, None), 99.5) for patch in patches]
    return max(1e-6, 1.1 * float(np.median(brightest)))


def _extract(run: Run, features: FeatureMaps, patches: list[Patch]) -> dict[Patch, list[Tensor]]:
    """Return the feature maps of the patches that there is time for. The first ones have every class."""
    budget = TrainingBudget(run.start_time, None, run.options.minutes and 60 * run.options.minutes, 0)
    maps = {}
    with progress("Teaching", len(patches)) as show:
        for patch in patches:
            maps[patch] = features(patch.image)
            show(len(maps))
            if budget.has_used(TIME_FRACTION) and len(maps) >= len(run.dataset.classes):
                break
    return maps
