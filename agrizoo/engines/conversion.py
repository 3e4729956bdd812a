"""From a torch network to an OpenVINO graph that takes any batch and size."""

import copy
import tempfile
import warnings
from pathlib import Path

import torch

from agrizoo.engines.graph import PixelsToClasses
from agrizoo.engines.runtime import openvino
from agrizoo.models.base import Network


def convert(network: Network) -> tuple[bytes, bytes]:
    """The graph's XML and its weights, in float32."""
    graph = PixelsToClasses(copy.deepcopy(network)).eval().to("cpu", torch.float32)
    bands = len(network.spec.bands)
    # OpenVINO traces with torch.jit, which warns that it is deprecated.
    with warnings.catch_warnings(action="ignore", category=FutureWarning), torch.no_grad():
        model = openvino.convert_model(graph, example_input=torch.zeros(1, 67, 83, bands), input=[-1, -1, -1, bands])
    with tempfile.TemporaryDirectory() as folder:
        xml = Path(folder, "model.xml")
        openvino.save_model(model, xml, compress_to_fp16=False)
        return xml.read_bytes(), xml.with_suffix(".bin").read_bytes()
