"""Choosing an engine. Each is imported only once it is chosen."""

import copy
from typing import TYPE_CHECKING

from agrizoo.catalogue import ARCHITECTURES
from agrizoo.engines.base import Engine
from agrizoo.engines.converted import converted
from agrizoo.engines.devices import choose_device
from agrizoo.errors import ConversionError, UsageError, require_choice
from agrizoo.notes import log
from agrizoo.spec import ModelSpec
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


def choose_precision(spec: ModelSpec, precision: str) -> str:
    """`auto` stays for the engine to settle, unless the result needs float32: bfloat16 has only 8 bits for a pixel."""
    exact = spec.task == "superres" or any(a.needs_float32 and a.name == spec.architecture for a in ARCHITECTURES)
    return "float32" if exact and precision == "auto" else precision


def graph_for(model: "ModelFolder | Network", device: str, engine: str) -> tuple[bytes, ...] | None:
    """The OpenVINO graph to run, or None where torch is to run the model."""
    if choose_engine(device, engine, "auto")[1] == "torch":
        return None
    try:
        return converted(model)
    except ConversionError as error:
        if engine != "auto":
            raise ConversionError(f"{error} Use --engine torch.") from error
        log.info("%s Using torch.", error)
        return None


def open_engine(model: "ModelFolder | Network", device: str, engine: str, precision: str) -> Engine:
    device, _ = choose_engine(device, engine, precision)
    precision = choose_precision(model.spec, precision)
    if graph := graph_for(model, device, engine):
        from agrizoo.engines.openvino_engine import OpenVinoEngine

        return OpenVinoEngine(*graph, precision=precision)

    from agrizoo.engines.torch_engine import TorchEngine
    from agrizoo.weights.creating import load

    return TorchEngine(load(model) if isinstance(model, ModelFolder) else copy.deepcopy(model), device, precision)
