"""Quantising to int8: the calibration images, the quantisation, and its cost in accuracy."""

import logging
import math
import random
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from agrizoo.datasets.discover import find_image_set, find_set
from agrizoo.datasets.examples import Example, for_each
from agrizoo.datasets.labels import Labels, scan_labels
from agrizoo.datasets.splits import split_train_val
from agrizoo.engines.convert import serialise
from agrizoo.engines.runtime import read_graph, take_floats
from agrizoo.errors import ConversionError, DatasetError, NoLabelsError, UsageError
from agrizoo.evaluation.scoring import as_scores, score
from agrizoo.files import FilePath
from agrizoo.imagery.image import Array
from agrizoo.imagery.preprocess import PreparedImage, resize_longer_side, resized
from agrizoo.inference.checks import ModelInput
from agrizoo.inference.predictor import Predictor
from agrizoo.log import log
from agrizoo.spec import NODATA, ModelSpec, class_order
from agrizoo.store.folder import Graph, ModelFolder, write_export

SAMPLES, COMPARED = 64, 32
SIDES = {"segmentation": 320, "superres": 64}
"""Of the crops that calibrate."""
COMPARED_SIDE = 1024
HEADLINES = {"segmentation": "miou", "classification": "accuracy", "superres": "psnr"}
_WEIGHTED = ("Convolution", "GroupConvolution", "ConvolutionBackpropData", "MatMul")
MIN_AGREEMENT = 0.9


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
        train_val = split_train_val(found)
    except NoLabelsError:
        return Calibration(*split_train_val(find_image_set(data)), None)
    meaning = scan_labels(found, train_val.val, spec.classes)
    if class_order(meaning.classes, spec.classes) is None:
        log.info("%s has other classes than the model, so its labels are not used.", data)
        return Calibration(*train_val, None)
    return Calibration(*train_val, meaning)


def samples(predictor: Predictor, examples: Sequence[Example]) -> list[Array]:
    """Batches of one crop, as the network would see it, in float32 up to 255."""
    spec, rng, chosen = predictor.spec, random.Random(0), _some(examples, SAMPLES)

    def crops(example: Example) -> list[Array]:
        scene = _scene(predictor, example)
        if spec.whole:
            scene = resize_longer_side(scene, spec.whole, spec.neutral)
        if spec.resize:
            return [resized(scene, spec.resize, spec.neutral)]
        side = SIDES[spec.task]
        count = min(math.ceil(SAMPLES / len(chosen)), math.ceil(math.prod(scene.shape) / side**2))
        parts = [_part(scene, side, rng) for _ in range(count)]
        values = [part.values((slice(None),) * 2, spec.neutral) for part in parts if _has_data(part)]
        return [
            np.pad(each, [(0, side - length) for length in each.shape[:2]] + [(0, 0)], "symmetric") for each in values
        ]

    if batches := [255 * crop[None] for each in for_each(chosen, crops) for crop in each]:
        return batches
    raise DatasetError(f"{examples[0].image.parent}: its pictures have too few pixels with data to calibrate on.")


def measure_cost(exact: Predictor, quantised: Predictor, data: Calibration) -> dict[str, Any]:
    """On pictures that did not calibrate: the `agreement` of the two, and with labels their scores."""
    rng, side = random.Random(0), COMPARED_SIDE // exact.spec.scale

    def compare(example: Example) -> tuple[int, int]:
        scene = _scene(exact, example)
        if not (exact.spec.resize or exact.spec.whole):
            scene = _part(scene, side, rng)
        image = ModelInput.from_prepared(scene)
        same = _same(exact.run(image), quantised.run(image))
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


def _scene(predictor: Predictor, example: Example) -> PreparedImage:
    return predictor.open(example.raster or example.image).read_resampled(example.window)


def _part(scene: PreparedImage, side: int, rng: random.Random) -> PreparedImage:
    top, left = (rng.randint(0, max(0, length - side)) for length in scene.shape)
    window = slice(top, top + side), slice(left, left + side)
    return PreparedImage(
        scene.pixels[window], scene.bands, scene.full_scale, None if scene.valid is None else scene.valid[window]
    )


def _has_data(scene: PreparedImage) -> bool:
    return scene.valid is None or bool(scene.valid.any())


def _some[Item](items: Sequence[Item], most: int) -> list[Item]:
    return random.Random(0).sample(list(items), min(most, len(items)))


def require_nncf() -> Any:
    """Its telemetry is off, since `runtime` was imported first."""
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)  # NNCF has it look for CUDA, aloud.
    try:
        import nncf
    except ImportError:
        raise UsageError("--int8 needs NNCF. Install it with: pip install 'agrizoo[int8]'") from None
    nncf.set_log_level(logging.ERROR)
    return nncf


def quantise(graph: Graph, batches: list[Array]) -> Graph:
    nncf, model = require_nncf(), read_graph(graph)
    weighted = [op for op in model.get_ops() if op.get_type_name() in _WEIGHTED]
    if not weighted:
        raise UsageError("This model has no weights to put in int8. Export it without --int8.")
    # Normalising before the first layer, and choosing the class after the last, must stay exact.
    before = _reached(weighted, lambda op: (value.get_node() for value in op.input_values()))
    after = _reached(weighted, lambda op: (to.get_node() for out in op.outputs() for to in out.get_target_inputs()))
    outside = {op.get_friendly_name() for op in model.get_ops() if op.get_type_name() != "Constant"} - (before & after)
    take_floats(model, True)
    with redirect_stdout(sys.stderr), warnings.catch_warnings(action="ignore"):  # Its progress goes to stdout.
        model = nncf.quantize(
            model,
            nncf.Dataset(batches),
            subset_size=len(batches),
            preset=nncf.QuantizationPreset.MIXED,
            ignored_scope=nncf.IgnoredScope(sorted(outside), validate=False),
            # Without VNNI a processor adds pairs of products in 16 bits, which full 8-bit weights would overflow.
            advanced_parameters=nncf.AdvancedQuantizationParameters(overflow_fix=nncf.OverflowFix.ENABLE),
        )
    take_floats(model, False)
    return serialise(model)


def _reached(first: list[Any], neighbours: Callable[[Any], Iterable[Any]]) -> set[str]:
    names, waiting = set(), list(first)
    while waiting:
        op = waiting.pop()
        if op.get_friendly_name() not in names:
            names.add(op.get_friendly_name())
            waiting += neighbours(op)
    return names


def to_int8(folder: Path, exact: Predictor, data: Calibration, full_scale: float | None) -> dict[str, Any]:
    """Replace the float32 export in `folder`, and return what that costs."""
    batches = samples(exact, data.train)
    log.info("Calibrating on %d crops of %s.", len(batches), data.name)
    graph = quantise(ModelFolder.open(folder).read_graph(), batches)
    made = (exact.spec.training or {}) | {"int8": f"calibrated on {len(batches)} crops of {data.name}"}
    spec: ModelSpec = replace(exact.spec, scores=(), training=made)
    write_export(folder, spec, graph)
    cost = measure_cost(exact, Predictor(folder, "cpu", bands=exact.bands, full_scale=full_scale), data)
    if cost["agreement"] is not None and cost["agreement"] < MIN_AGREEMENT:
        raise ConversionError(
            f"In int8 only {cost['agreement']:.1%} of the results are those of float32, so it was not kept. "
            "Export it without --int8."
        )
    if "int8" in cost:
        write_export(folder, replace(spec, scores=as_scores(cost["int8"], data.name, data.val_name)), graph)
    return cost
