"""Choosing an engine. Each is imported only once it is chosen."""

from typing import TYPE_CHECKING

from agrizoo.engines.base import Engine
from agrizoo.engines.converted import converted
from agrizoo.engines.devices import choose_device
from agrizoo.errors import UsageError, require_choice
from agrizoo.store.folder import ModelFolder

if TYPE_CHECKING:
    from agrizoo.models.base import Network

ENGINES = ("auto", "openvino", "torch")
PRECISIONS = ("auto", "float32", "bfloat16", "float16")


def choose_engine(device: str, engine: str, precision: str) -> tuple[str, str]:
    """Check the three options, and settle the device and the engine: OpenVINO on a CPU, torch on CUDA."""
    require_choice("engine", engine, ENGINES)
    require_choice("precision", precision, PRECISIONS)
    device = choose_device("cpu" if (device, engine) == ("auto", "openvino") else device)
    if engine == "openvino" and device != "cpu":
        raise UsageError(f"The openvino engine runs on the CPU, not on {device}. Use --engine torch.")
    return device, ("openvino" if device == "cpu" else "torch") if engine == "auto" else engine


def open_engine(model: "ModelFolder | Network", device: str, engine: str, precision: str) -> Engine:
    device, engine = choose_engine(device, engine, precision)
    if engine == "openvino":
        from agrizoo.engines.openvino_engine import OpenVinoEngine

        return OpenVinoEngine(*converted(model), precision=precision)

    from agrizoo.engines.torch_engine import TorchEngine
    from agrizoo.weights.creating import load

    return TorchEngine(load(model) if isinstance(model, ModelFolder) else model, device, precision)
