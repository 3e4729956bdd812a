"""Writes a module as ONNX, and runs the result. No other module imports ONNX Runtime."""

import io
import os
import warnings
from collections.abc import Mapping
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from agrizoo.engines.checks import Run
from agrizoo.errors import ConversionError, UsageError, first_line

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime sends telemetry unless this is set before it loads.

OPSET = 17
"""TensorRT 8.6 and ONNX Runtime 1.13 can read this version."""
INPUT, OUTPUT = "image", "output"


def require_onnxruntime() -> Any:
    """Import ONNX Runtime, which is not installed on Python 3.15."""
    try:
        import onnxruntime
    except ModuleNotFoundError:
        raise UsageError(
            "An ONNX export is checked with onnxruntime, which has no build for Python 3.15 yet. "
            "Use Python 3.14, or --format openvino."
        ) from None
    return onnxruntime


def to_onnx(module: nn.Module, example: Tensor, dynamic_size: bool, metadata: Mapping[str, str]) -> bytes:
    """Return an ONNX file with a dynamic batch size.

    This uses torch's tracing exporter. The one built on `torch.export` starts at opset 18, and is much slower.
    """
    file, sides = io.BytesIO(), {2: "height", 3: "width"} if dynamic_size else {}
    shape = module(example).shape
    output_sides = {axis: f"output_{name}" for axis, name in sides.items() if len(shape) == 4}
    torch._C._jit_set_onnx_log_output_stream("stderr")  # The exporter prints the whole graph when it fails.
    try:
        with warnings.catch_warnings(action="ignore"):  # They are about tracing, and the caller checks the result.
            torch.onnx.export(
                module,
                (example,),
                file,  # type: ignore[arg-type]
                input_names=[INPUT],
                output_names=[OUTPUT],
                dynamic_axes={INPUT: {0: "batch"} | sides, OUTPUT: {0: "batch"} | output_sides},
                opset_version=OPSET,
                dynamo=False,
            )
    except RuntimeError as error:
        raise ConversionError(f"The network cannot be written as ONNX: {first_line(error)}") from error
    model = onnx.load_from_string(file.getvalue())
    onnx.helper.set_model_props(model, dict(metadata))
    # Programs read the number of classes from the output's shape, which a trace leaves unknown after a dynamic crop.
    for dimension, length in zip(model.graph.output[0].type.tensor_type.shape.dim, shape, strict=False):
        if dimension.dim_param not in ("batch", *output_sides.values()):
            dimension.dim_value = length
    return model.SerializeToString()


def runner(data: bytes) -> Run:
    """Return a function that runs an ONNX file on a batch, on the CPU."""
    onnxruntime = require_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # It would log the errors that it also raises.
    session = onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"])
    return lambda batch: session.run(None, {INPUT: batch})
