"""A module as ONNX, and running that. Nothing else imports ONNX Runtime."""

import io
import os
import warnings
from collections.abc import Mapping

import onnx
import torch
from torch import Tensor, nn

from agrizoo.engines.checks import Run
from agrizoo.errors import ConversionError, first_line

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It reports usage unless this is set before it loads.

import onnxruntime

OPSET = 17
"""TensorRT 8.6 and ONNX Runtime 1.13 read it."""
INPUT, OUTPUT = "image", "output"


def to_onnx(module: nn.Module, example: Tensor, free_size: bool, metadata: Mapping[str, str]) -> bytes:
    """With a free batch. It is traced: the exporter that is built on torch.export takes 25 times as long."""
    file, sides = io.BytesIO(), {2: "height", 3: "width"} if free_size else {}
    shape = module(example).shape
    output_sides = {axis: f"output_{name}" for axis, name in sides.items() if len(shape) == 4}
    torch._C._jit_set_onnx_log_output_stream("stderr")  # It prints the whole graph when it fails.
    try:
        with warnings.catch_warnings(action="ignore"):  # about tracing, whose result is checked instead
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
        raise ConversionError(f"The network has no form in ONNX: {first_line(error)}") from error
    model = onnx.load_from_string(file.getvalue())
    onnx.helper.set_model_props(model, dict(metadata))
    # Programs read the number of classes here, and a trace leaves it unnamed after a free crop.
    for dimension, length in zip(model.graph.output[0].type.tensor_type.shape.dim, shape, strict=False):
        if dimension.dim_param not in ("batch", *output_sides.values()):
            dimension.dim_value = length
    return model.SerializeToString()


def runner(data: bytes) -> Run:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # Its errors are raised too.
    session = onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"])
    return lambda batch: session.run(None, {INPUT: batch})
