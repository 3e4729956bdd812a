"""From a torch network to an OpenVINO graph that takes any batch and, unless it is a classifier, any size."""

import copy
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from agrizoo.engines.rewrites.tuned import Tuned
from agrizoo.engines.runtime import core, openvino, read_graph
from agrizoo.errors import ConversionError, first_line
from agrizoo.models.base import Network
from agrizoo.store.folder import Graph

TRACED, CHECKED = (1, 67, 83), (2, 101, 38)


@torch.no_grad()
def convert(network: Network, check: bool = False) -> Graph:
    """With float32 weights. Its input `pixels` is uint8, and can be made a float of the same range."""
    resize, bands = network.spec.resize, len(network.spec.bands)
    traced, checked, free = (
        [count, *([resize.size] * 2 if resize else sides), bands] for count, *sides in (TRACED, CHECKED, (-1, -1, -1))
    )
    try:
        tuned = Tuned(copy.deepcopy(network).eval().to("cpu", torch.float32)).eval()
        with warnings.catch_warnings(action="ignore"):  # about tracing, whose result is checked instead
            model = openvino.convert_model(tuned, example_input=torch.zeros(traced, dtype=torch.uint8), input=free)
        # A trace can freeze a size or a branch without a word. Our own networks have tests for that.
        if check or not network.traces_exactly:
            _check(model, tuned, torch.tensor(np.random.default_rng(0).integers(0, 256, checked, np.uint8)))
    except Exception as error:  # OpenVINO's errors have no class in common.
        cause = first_line(str(error).rpartition("Summary:")[2]).strip("- ") or repr(error)
        raise ConversionError(f"OpenVINO cannot run {network.spec.architecture} ({cause}).") from error
    model.remove_result(model.get_results()[1])
    model.input().set_names({"pixels"})
    model.output().set_names({"result"})
    return serialise(model)


def serialise(model: Any) -> Graph:
    with tempfile.TemporaryDirectory() as folder:
        xml = Path(folder, "model.xml")
        try:
            openvino.save_model(model, xml, compress_to_fp16=False)
            graph = Graph(xml.read_bytes(), xml.with_suffix(".bin").read_bytes())
            read_graph(graph)  # A full disk can cut the files short without a word.
        except RuntimeError as error:
            raise OSError(f"Cannot write in {folder}. Make room there, or name another folder in TMPDIR.") from error
    return graph


def _check(model: Any, tuned: Tuned, batch: Tensor) -> None:
    expected = tuned(batch)[1].numpy()
    found = core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(batch.numpy())[1]
    if not is_close(found, expected):
        raise ValueError("its result differs from torch's")


def is_close(found: NDArray[Any], expected: NDArray[Any]) -> bool:
    """But for a few values, where rounding may have moved the maximum that is unpooled to."""
    return found.shape == expected.shape and np.isclose(found, expected, 1e-4, 1e-3 * expected.std()).mean() >= 0.99
