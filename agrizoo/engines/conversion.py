"""From a torch network to an OpenVINO graph that takes any batch and, unless it is a classifier, any size."""

import copy
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from agrizoo.engines.graph import PixelsToResult
from agrizoo.engines.runtime import core, openvino
from agrizoo.engines.unpooling import replace_unpooling
from agrizoo.errors import ConversionError, first_line
from agrizoo.models.base import Network

TRACED, CHECKED = (1, 67, 83), (2, 101, 38)


@torch.no_grad()
def convert(network: Network) -> tuple[bytes, bytes]:
    """The graph's XML and its weights, in float32."""
    graph = PixelsToResult(copy.deepcopy(network)).eval().to("cpu", torch.float32)
    replace_unpooling(graph)
    resize, bands = network.spec.resize, len(network.spec.bands)
    traced, checked, free = (
        [count, *([resize.size] * 2 if resize else sides), bands] for count, *sides in (TRACED, CHECKED, (-1, -1, -1))
    )
    try:
        with warnings.catch_warnings(action="ignore"):  # about tracing, whose result is checked instead
            model = openvino.convert_model(graph, example_input=torch.zeros(traced), input=free)
        # A trace can freeze a size or a branch without a word. Our own networks have tests for that.
        if not network.traces_exactly:
            _check(model, graph, torch.rand(checked, generator=torch.Generator().manual_seed(0)))
    except Exception as error:  # OpenVINO's errors have no class in common.
        cause = first_line(str(error).rpartition("Summary:")[2]).strip("- ") or repr(error)
        raise ConversionError(f"OpenVINO cannot run {network.spec.architecture} ({cause}).") from error
    model.remove_result(model.get_results()[1])
    with tempfile.TemporaryDirectory() as folder:
        xml = Path(folder, "model.xml")
        openvino.save_model(model, xml, compress_to_fp16=False)
        return xml.read_bytes(), xml.with_suffix(".bin").read_bytes()


def _check(model: Any, graph: PixelsToResult, batch: Tensor) -> None:
    expected = graph(batch)[1].numpy()
    found = core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(batch.numpy())[1]
    if found.shape != expected.shape or np.isclose(found, expected, 1e-4, 1e-3 * expected.std()).mean() < 0.99:
        raise ValueError("its result differs from torch's")
