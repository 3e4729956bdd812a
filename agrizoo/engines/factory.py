"""Chooses and starts an engine. An engine's libraries are imported only once it is chosen."""

import copy
import os
from functools import partial
from typing import TYPE_CHECKING

from agrizoo.engines.base import CustomNetworkError, Engine, choose_device, choose_precision
from agrizoo.engines.cache import converted
from agrizoo.engines.finite import FiniteEngine
from agrizoo.errors import ConversionError, UsageError, require_choice
from agrizoo.log import log
from agrizoo.registry import is_timm
from agrizoo.spec import Domain
from agrizoo.store.folder import Graph, ModelFolder
from agrizoo.store.names import ModelLike, resolve, trained_folder

if TYPE_CHECKING:
    from agrizoo.models.base import Network

ENGINES = ("auto", "openvino", "torch")
PRECISIONS = ("auto", "float32", "bfloat16", "float16", "int8")


def choose_engine(device: str, engine: str, precision: str) -> tuple[str, str]:
    """Check the options, and return the device and the engine. `auto` is OpenVINO on a CPU, and torch on CUDA."""
    require_choice("engine", engine, ENGINES)
    require_choice("precision", precision, PRECISIONS)
    device = choose_device("cpu" if (device, engine) == ("auto", "openvino") else device)
    if engine == "openvino" and device != "cpu":
        raise UsageError(f"The openvino engine runs on the CPU, not on {device}. Use --engine torch.")
    if engine == "auto":
        engine = "openvino" if device == "cpu" else "torch"
    return device, engine


def graph_for(model: ModelFolder | Network, device: str, engine: str) -> Graph | None:
    """Return the OpenVINO graph to run, or None if torch must run the model."""
    if isinstance(model, ModelFolder) and model.exported:
        if engine == "torch" or str(device).startswith("cuda"):
            raise UsageError(f"{model.path} is an export for OpenVINO on a CPU. Use the model that it was made from.")
        from agrizoo.engines.openvino_engine import validated_graph

        return validated_graph(model)
    if choose_engine(device, engine, "auto")[1] == "torch":
        return None
    try:
        return converted(model)
    except ConversionError as error:
        if engine == "auto" and isinstance(error, CustomNetworkError):
            log.info("%s Using torch.", error)
            return None
        raise ConversionError(f"{error} Use --engine torch.") from error


def open_engine(model: ModelFolder | Network, device: str, engine: str, precision: str) -> Engine:
    """Return the engine that the options ask for, after converting the model if that is needed."""
    chosen, _ = choose_engine(device, engine, precision)
    started = start_engine(graph_for(model, device, engine) or model, chosen, choose_precision(model, precision))
    start_float32 = None
    if started.precision == "float16":  # bfloat16 has the range of float32.
        start_float32 = partial(start_engine, copy.deepcopy(model), chosen, "float32")
    return FiniteEngine(started, model.spec.architecture, start_float32)


def start_engine(model: Graph | ModelFolder | Network, device: str, precision: str) -> Engine:
    """Return an OpenVINO engine for a graph, and otherwise a torch engine with its own copy of the network."""
    if precision == "int8" and not (isinstance(model, Graph) and model.quantised):
        raise UsageError(
            "int8 precision needs a calibrated model. Make one with: agrizoo export MODEL --out DIR --int8 DATA"
        )
    if isinstance(model, Graph):
        from agrizoo.engines.openvino_engine import OpenVinoEngine

        return OpenVinoEngine(model, precision)

    from agrizoo.engines.torch_engine import CudaEngine, TorchEngine
    from agrizoo.weights.create import load_network

    return (TorchEngine if device == "cpu" else CudaEngine)(load_network(model), device, precision)


def find_model(model: ModelLike | ModelFolder) -> ModelFolder | Network:
    """Return the folder of trained weights, or the module, that `model` stands for. Nothing is loaded or converted."""
    if isinstance(model, ModelFolder):
        return model
    if isinstance(model, str | os.PathLike):
        source = resolve(model)
        if source.folder and source.folder.exported:  # It runs without the code of its network.
            return source.folder
        if source.folder is None and is_timm(source.architecture_name):  # timm's own weights have no model folder.
            from agrizoo.weights.create import load_network

            return load_network(model)
        return trained_folder(source)

    from agrizoo.weights.modules import require_finite, require_network

    network = require_network(model)
    require_finite(network.state_dict(), f"This {network.spec.architecture}")
    return network


def find_domain(model: ModelFolder | Network) -> Domain | None:
    """Return the statistics for a model's input check. A module whose tensors have changed no longer has any."""
    if isinstance(model, ModelFolder) or model.spec.domain is None:
        return model.spec.domain
    from agrizoo.weights.save import spec_for

    return spec_for(model)[0].domain
