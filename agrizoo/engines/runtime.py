"""Imports OpenVINO with its telemetry off. No other module imports it."""

import sys
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from agrizoo.store.folder import Graph

# OpenVINO sends telemetry when it is imported. If this package cannot be imported, it uses a stub instead.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]

import openvino as openvino  # noqa: E402
from openvino.tools.ovc import telemetry_stub  # noqa: E402

# If the program imported OpenVINO before we did, its converter would still report each of our conversions.
for _name, _module in list(sys.modules.items()):
    if _name.startswith("openvino.tools.ovc.") and hasattr(_module, "tm"):
        vars(_module)["tm"] = telemetry_stub


@cache
def core() -> Any:
    """Return the one OpenVINO core of this process."""
    return openvino.Core()


def read_graph(graph: Graph) -> Any:
    """Read a graph from memory, so that nothing in it can refer to a file."""
    return core().read_model(graph.xml, openvino.Tensor(np.frombuffer(graph.weights, np.uint8).copy()))


def set_input_type(model: Any, dtype: DTypeLike) -> None:
    """Change the type of a graph's input to float32 or uint8, in place."""
    model.get_parameters()[0].set_element_type(openvino.Type(np.dtype(dtype)))
    model.validate_nodes_and_infer_types()


def has_bfloat16() -> bool:
    """Return whether the processor computes in bfloat16 natively, as with AMX or AVX-512 BF16."""
    return core().get_property("CPU", "INFERENCE_PRECISION_HINT") == openvino.Type.bf16
