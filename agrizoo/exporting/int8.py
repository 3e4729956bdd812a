"""Quantises an OpenVINO export to int8 with NNCF, and measures how much accuracy that costs."""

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

from agrizoo.datasets.centres import are_centres
from agrizoo.datasets.discover import find_image_set, find_set
from agrizoo.datasets.examples import Example, for_each
from agrizoo.datasets.labels import Labels, scan_labels
from agrizoo.datasets.splits import split_train_val
from agrizoo.engines.convert import serialise
from agrizoo.engines.runtime import read_graph, set_input_type
from agrizoo.errors import ConversionError, DatasetError, NoLabelsError, UsageError
from agrizoo.evaluation.scoring import as_scores, score
from agrizoo.evaluation.seen import Fingerprints
from agrizoo.files import FilePath
from agrizoo.imagery.image import Array
from agrizoo.imagery.preprocess import PreparedImage, resize_longer_side, resized
from agrizoo.inference.checks import ModelInput
from agrizoo.inference.predictor import Predictor
from agrizoo.log import log
from agrizoo.spec import NODATA, ModelSpec, class_order
from agrizoo.store.folder import Graph, ModelFolder, write_export

CALIBRATION_CROPS = 64
CROP_SIDES = {"segmentation": 320, "superres": 64}
MAX_COMPARED_IMAGES, MAX_COMPARED_SIDE = 32, 1024
MAIN_METRICS = {"segmentation": "miou", "classification": "accuracy", "superres": "psnr"}
MIN_AGREEMENT = 0.9
_WEIGHTED_OPS = ("Convolution", "GroupConvolution", "ConvolutionBackpropData", "MatMul")


class Calibration(NamedTuple):
    """The images for calibration (`train`), and those on which the cost is measured (`val`)."""

    name: str
    train: list[Example]
    val: list[Example]
    val_name: str
    labels: Labels | None
    """None if the images have no labels for the model's classes."""


def read_calibration(predictor: Predictor, data: Path, labels: FilePath | None, class_field: str | None) -> Calibration:
    """Find the images in a labelled data set, a folder or a raster, and split them."""
    spec = predictor.spec
    try:
        found = find_set(data, spec.task, labels, class_field, are_centres(spec.classes))
        train_val = split_train_val(found)
    except NoLabelsError:
        return Calibration(*split_train_val(find_image_set(data)), None)
    scanned = scan_labels(found, train_val.val, spec.classes)
    if class_order(scanned.classes, spec.classes) is None:
        log.info("%s has other classes than the model, so its labels are not used.", data)
        return Calibration(*train_val, None)
    return Calibration(*train_val, scanned)


def calibration_batches(predictor: Predictor, examples: Sequence[Example]) -> list[Array]:
    """Return batches of one random crop each, at the network's scale, in float32 from 0 to 255."""
    spec, rng, chosen = predictor.spec, random.Random(0), _sample(examples, CALIBRATION_CROPS)

    def crops(example: Example) -> list[Array]:
        image = _read(predictor, example)
        if spec.whole:
            image = resize_longer_side(image, spec.whole, spec.neutral)
        if spec.resize:
            return [resized(image, spec.resize, spec.neutral)]
        side = CROP_SIDES[spec.task]
        count = min(math.ceil(CALIBRATION_CROPS / len(chosen)), math.ceil(math.prod(image.shape) / side**2))
        parts = [_random_crop(image, side, rng) for _ in range(count)]
        values = [part.values((slice(None),) * 2, spec.neutral) for part in parts if _has_data(part)]
        return [
            np.pad(each, [(0, side - length) for length in each.shape[:2]] + [(0, 0)], "symmetric") for each in values
        ]

    if batches := [255 * crop[None] for each in for_each(chosen, crops) for crop in each]:
        return batches
    raise DatasetError(f"{examples[0].image.parent}: its images have too few pixels with data to calibrate on.")


def measure_cost(reference: Predictor, quantised: Predictor, data: Calibration) -> dict[str, Any]:
    """Return the `agreement` of two predictors on the held-out images, and their scores if there are labels."""
    rng, side = random.Random(0), MAX_COMPARED_SIDE // reference.spec.scale

    def compare(example: Example) -> tuple[int, int]:
        image = _read(reference, example)
        if reference.spec.task != "classification" and not reference.spec.whole:
            image = _random_crop(image, side, rng)
        model_input = ModelInput.from_prepared(image)
        same = _agrees(reference.run(model_input), quantised.run(model_input))
        return int(same.sum()), same.size

    sample = _sample(data.val, MAX_COMPARED_IMAGES)
    counts = for_each(sample, compare)
    equal, compared = np.sum(counts, 0).tolist()
    images = len({example.image for example, (_, size) in zip(sample, counts, strict=True) if size})
    found = {"split": data.val_name, "images": images, "agreement": equal / compared if compared else None}
    if data.labels is None:
        return found
    metric = MAIN_METRICS[reference.spec.task]
    unseen = Fingerprints(reference.bands).unseen(data.val, reference.spec.seen)
    scored = unseen or data.val
    about: dict[str, Any] = {"split": data.val_name if unseen else f"{data.val_name}, seen in training"}
    about |= {"images": len({example.image for example in scored})}
    before, after = (score(predictor, scored, data.labels) | about for predictor in (reference, quantised))
    return found | {"metric": metric, "cost": before[metric] - after[metric], "float32": before, "int8": after}


def _agrees(first: Any, second: Any) -> Array:
    """Compare two results for each pixel or label. Upscaled values agree within 2 % of the brightest value."""
    if hasattr(first, "mask"):
        return (first.mask == second.mask)[first.mask != NODATA]
    if hasattr(first, "label"):
        return np.array([first.label == second.label])
    return np.abs(first.image.astype(np.float32) - second.image) <= 0.02 * first.image.max()


def _read(predictor: Predictor, example: Example) -> PreparedImage:
    return predictor.open(example.raster or example.image).read_resampled(example.window)


def _random_crop(image: PreparedImage, side: int, rng: random.Random) -> PreparedImage:
    top, left = (rng.randint(0, max(0, length - side)) for length in image.shape)
    window = slice(top, top + side), slice(left, left + side)
    return PreparedImage(
        image.pixels[window], image.bands, image.full_scale, None if image.valid is None else image.valid[window]
    )


def _has_data(image: PreparedImage) -> bool:
    return image.valid is None or bool(image.valid.any())


def _sample[Item](items: Sequence[Item], count: int) -> list[Item]:
    return random.Random(0).sample(list(items), min(count, len(items)))


def require_nncf() -> Any:
    """Import NNCF. Its telemetry is off, because `engines.runtime` was imported first."""
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)  # It logs a search for CUDA.
    try:
        import nncf
    except ImportError:
        raise UsageError("--int8 needs NNCF. Install it with: pip install 'agrizoo[int8]'") from None
    nncf.set_log_level(logging.ERROR)
    return nncf


def quantise(graph: Graph, batches: list[Array]) -> Graph:
    """Return the graph in int8, with the range of each layer calibrated on `batches`."""
    nncf, model = require_nncf(), read_graph(graph)
    weighted = [op for op in model.get_ops() if op.get_type_name() in _WEIGHTED_OPS]
    if not weighted:
        raise UsageError("This model has no weights to quantise. Export it without --int8.")
    # The normalisation before the first layer, and the choice of the class after the last, must stay exact.
    before = _reachable(weighted, lambda op: (value.get_node() for value in op.input_values()))
    after = _reachable(weighted, lambda op: (to.get_node() for out in op.outputs() for to in out.get_target_inputs()))
    outside = {op.get_friendly_name() for op in model.get_ops() if op.get_type_name() != "Constant"} - (before & after)
    set_input_type(model, np.float32)
    with redirect_stdout(sys.stderr), warnings.catch_warnings(action="ignore"):  # NNCF prints progress to stdout.
        model = nncf.quantize(
            model,
            nncf.Dataset(batches),
            subset_size=len(batches),
            preset=nncf.QuantizationPreset.MIXED,
            ignored_scope=nncf.IgnoredScope(sorted(outside), validate=False),
            # Without VNNI a processor adds pairs of products in 16 bits, which full 8-bit weights would overflow.
            advanced_parameters=nncf.AdvancedQuantizationParameters(overflow_fix=nncf.OverflowFix.ENABLE),
        )
    set_input_type(model, np.uint8)
    return serialise(model)


def _reachable(first: list[Any], neighbours: Callable[[Any], Iterable[Any]]) -> set[str]:
    """Return the names of the operations that can be reached from `first` by following `neighbours`."""
    names, waiting = set(), list(first)
    while waiting:
        op = waiting.pop()
        if op.get_friendly_name() not in names:
            names.add(op.get_friendly_name())
            waiting += neighbours(op)
    return names


def to_int8(folder: Path, reference: Predictor, data: Calibration, full_scale: float | None) -> dict[str, Any]:
    """Replace the float32 export in `folder` with its int8 version, and return what that costs."""
    batches = calibration_batches(reference, data.train)
    log.info("Calibrating on %d crops of %s.", len(batches), data.name)
    graph = quantise(ModelFolder.open(folder).read_graph(), batches)
    training = (reference.spec.training or {}) | {"int8": f"calibrated on {len(batches)} crops of {data.name}"}
    spec: ModelSpec = replace(reference.spec, scores=(), training=training)
    write_export(folder, spec, graph)
    quantised = Predictor(
        folder, "cpu", bands=reference.bands, full_scale=full_scale, nodata=reference.nodata, check=False
    )
    cost = measure_cost(reference, quantised, data)
    if cost["agreement"] is not None and cost["agreement"] < MIN_AGREEMENT:
        raise ConversionError(
            f"In int8 only {cost['agreement']:.1%} of the results equal those of float32, so the export was not kept. "
            "Export it without --int8."
        )
    if "int8" in cost:
        write_export(folder, replace(spec, scores=as_scores(cost["int8"], data.name, cost["int8"]["split"])), graph)
    return cost
