"""OpenVINO, with its telemetry off. Nothing else imports it."""

import sys
from functools import cache
from typing import Any

import numpy as np

from agrizoo.store.folder import Graph

# Importing OpenVINO reports usage, unless this package cannot be imported: then it uses a stub that does nothing.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]

import openvino as openvino  # noqa: E402
from openvino.tools.ovc import telemetry_stub  # noqa: E402

# If the program imported OpenVINO before we did, its converter would still report each of our conversions.
for _name, _module in list(sys.modules.items()):
    if _name.startswith("openvino.tools.ovc.") and hasattr(_module, "tm"):
        vars(_module)["tm"] = telemetry_stub


@cache
def core() -> Any:
    return openvino.Core()


def read_graph(graph: Graph) -> Any:
    """From bytes, so that nothing in the graph can name a file."""
    return core().read_model(graph.xml, openvino.Tensor(np.frombuffer(graph.weights, np.uint8).copy()))


def take_floats(model: Any, really: bool) -> None:
    """Make a graph's input float32, or else uint8."""
    model.get_parameters()[0].set_element_type(openvino.Type.f32 if really else openvino.Type.u8)
    model.validate_nodes_and_infer_types()


def has_bfloat16() -> bool:
    """Whether the processor computes in bfloat16 natively, as with AMX or AVX-512 BF16."""
    return core().get_property("CPU", "INFERENCE_PRECISION_HINT") == openvino.Type.bf16
