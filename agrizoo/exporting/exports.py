"""`export` writes a model in a format that other programs can run."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from agrizoo.engines.base import fixed_side
from agrizoo.engines.checks import check_batches, require_same
from agrizoo.engines.convert import convert
from agrizoo.engines.graph import Normalise
from agrizoo.engines.rewrites.unpooling import replace_unpooling
from agrizoo.engines.rewrites.vgg import replace_adaptive_pooling
from agrizoo.errors import ConversionError, UsageError, require_choice
from agrizoo.exporting import deepness, onnx_graphs
from agrizoo.exporting.int8 import read_calibration, require_nncf, to_int8
from agrizoo.files import FilePath, as_path
from agrizoo.inference.predictor import Predictor
from agrizoo.models.base import Network
from agrizoo.store.folder import write_export
from agrizoo.store.names import ModelLike
from agrizoo.weights.create import load_network
from agrizoo.weights.save import spec_for
from agrizoo.writing import new_file, new_folder, require_new, require_writable

FORMATS = ("onnx", "openvino", "deepness")
SPEC_KEY = "agrizoo_spec"


def export(
    name: ModelLike,
    out: FilePath,
    format: str | None = None,
    *,
    int8: FilePath | None = None,
    labels: FilePath | None = None,
    class_field: str | None = None,
    bands: Sequence[str] | None = None,
    full_scale: float | None = None,
    nodata: float | None = None,
) -> dict[str, Any]:
    """Write a model for another runtime. The export is kept only if it gives the same results as torch.

    Args:
        name: as for `Predictor`.
        out: a new `.onnx` file, or for OpenVINO a new or empty folder.
        format: `onnx`, `deepness` or `openvino`. The default is `onnx` if `out` ends in `.onnx`, and otherwise
            `openvino`.
        int8: images on which to calibrate an int8 OpenVINO model. They should resemble those that the model will see.
            Labels are optional.
        labels: the labels of those images, as for `evaluate`.
        class_field: as for `evaluate`.
        bands: as for `Predictor`.
        full_scale: as for `Predictor`.
        nodata: as for `Predictor`.

    Returns:
        The `output`, its `format` and `size_mb`, and the N x H x W x C shapes that were `checked`. The key `int8` holds
        the `agreement` with float32, and the number of held-out `images` compared. With labels, it also holds the
        `float32` and `int8` scores, and their difference as `cost`.
    """
    path = as_path(out)
    format = _choose_format(path, format, int8 is not None)
    reading = {"labels": labels, "class-field": class_field, "bands": bands, "full-scale": full_scale, "nodata": nodata}
    if int8 is None and (unused := [option for option, value in reading.items() if value is not None]):
        raise UsageError(f"--{unused[0]} describes the images of --int8, and does not change the export. Remove it.")
    require_new(path, folder=format == "openvino")
    require_writable(path.parent)
    network = load_network(name).to("cpu", torch.float32)
    if format == "deepness":
        network = deepness.with_camera_bands(network)
    spec = network.spec = replace(spec_for(network)[0], trained=True)  # A module is assumed to be trained.
    report: dict[str, Any] = {"output": str(path), "format": format}
    with torch.no_grad(), (new_folder if format == "openvino" else new_file)(path) as partial:
        if format == "openvino":
            batches = check_batches(network, fixed_side(spec))
            write_export(partial, spec, convert(network, batches))
            if int8 is not None:
                reference = Predictor(
                    partial, "cpu", precision="float32", bands=bands, full_scale=full_scale, nodata=nodata, check=False
                )
                data = read_calibration(reference, as_path(int8), labels, class_field)
                report["int8"] = to_int8(partial, reference, data, full_scale)
        else:
            batches = check_batches(network, deepness.tile_for(spec) if format == "deepness" else None)
            partial.write_bytes(_checked_onnx(network, format == "deepness", batches))
    size = sum(file.stat().st_size for file in (path.iterdir() if path.is_dir() else [path]))
    return report | {"size_mb": size / 1e6, "checked": [list(batch.shape) for batch in batches]}


def _choose_format(path: Path, format: str | None, in_int8: bool) -> str:
    """Return the format to write, after checking that it suits the path and that its libraries are installed."""
    suffix = path.suffix.lower()
    format = format or ("onnx" if suffix == ".onnx" else "openvino")
    require_choice("format", format, FORMATS)
    if in_int8 and format != "openvino":
        raise UsageError("--int8 writes an OpenVINO folder. Give a folder as --out, and no other --format.")
    if format == "openvino" and suffix in (".onnx", ".xml", ".bin"):
        raise UsageError(f"{path}: an export for OpenVINO is a folder. Leave out the file extension.")
    if in_int8:
        require_nncf()
    if format != "openvino":
        onnx_graphs.require_onnxruntime()
    return format


def _checked_onnx(network: Network, for_deepness: bool, batches: list[Any]) -> bytes:
    """Return the network's ONNX file, after comparing it with torch on `batches`."""
    original: nn.Module = deepness.ForDeepness(network).eval() if for_deepness else network
    traced = copy.deepcopy(original)
    replace_unpooling(traced)  # TensorRT has no max unpooling either.
    replace_adaptive_pooling(traced)
    inputs = [torch.tensor(batch).permute(0, 3, 1, 2) / 255 for batch in batches]
    metadata = {SPEC_KEY: network.spec.to_json()}
    if for_deepness:
        example, metadata = inputs[0], metadata | deepness.metadata(network.spec)
    else:
        inputs = list(map(Normalise(network.spec), inputs))
        example = inputs[0][..., 3:, 5:]  # A size that is not checked, and that needs padding.
    data = onnx_graphs.to_onnx(traced, example, not for_deepness, metadata)
    arrays = [np.ascontiguousarray(batch) for batch in inputs]
    try:
        require_same(onnx_graphs.runner(data), lambda batch: [original(torch.tensor(batch)).numpy()], arrays)
    except ConversionError as error:
        raise ConversionError(f"ONNX Runtime cannot run {network.spec.architecture} ({error}).") from error
    return data
