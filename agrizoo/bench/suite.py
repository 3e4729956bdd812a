"""`benchmark` measures models, and returns one row of results for each."""

import copy
import json
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cloudpickle
from torch import nn

from agrizoo.bench.tables import COLUMNS
from agrizoo.bench.worker import MODULE_FILE
from agrizoo.engines.base import choose_precision, device_name, fixed_side
from agrizoo.engines.factory import choose_engine, graph_for
from agrizoo.errors import AgrizooError, UnknownModelError, UsageError, WeightsError, first_line
from agrizoo.log import progress
from agrizoo.models.base import Network
from agrizoo.spec import with_classes
from agrizoo.store.folder import GRAPH_FILES, ModelFolder
from agrizoo.store.names import ModelLike, Source, resolve
from agrizoo.version import __version__
from agrizoo.weights.adapt import adapt, with_bands
from agrizoo.weights.complexity import SIZE, count_macs, count_parameters, usual_size
from agrizoo.weights.create import create_model
from agrizoo.weights.modules import unwrap
from agrizoo.weights.register import as_network
from agrizoo.weights.save import to_bytes


@dataclass(frozen=True)
class Unavailable:
    """A model that could not be loaded. Its row gives the error."""

    name: str
    error: Exception


def benchmark(
    models: ModelLike | Sequence[ModelLike | Unavailable],
    *,
    size: int | None = None,
    batch: int = 1,
    in_chans: int | None = None,
    num_classes: int | None = None,
    device: str = "auto",
    engine: str = "auto",
    precision: str = "auto",
    seconds: float | None = 2,
) -> dict[str, Any]:
    """Measure models, and return `{"machine": {...}, "results": [...]}`. A model that fails has an `error`.

    Args:
        models: names or modules. An architecture gets randomly initialised weights.
        size: the side of the square input. The default is 224. For a network that upscales, it is the input size that
            gives a 256 px output: 64 px at x4.
        batch: the number of images in each call.
        in_chans: the number of bands, if it should differ from the model's own.
        num_classes: the number of logits, if it should differ from the model's own.
        device: as for `Predictor`.
        engine: as for `Predictor`.
        precision: as for `Predictor`.
        seconds: how long to time each model. With None, speed and memory are not measured.
    """
    side = SIZE if size is None else size
    if min(side, batch) < 1 or batch * side**2 > 2**26:
        raise UsageError("--size and --batch must be 1 or more, and a batch at most 8192 x 8192 pixels in all.")
    if seconds is not None and not 0 <= seconds <= 3600:
        raise UsageError("--seconds must be from 0 to 3600.")
    chosen, likely_engine = choose_engine(device, engine, precision)
    listed = [models] if isinstance(models, str) or not isinstance(models, Sequence) else models
    sources = [_find(given) for given in listed]
    results = []
    with progress("Measuring", len(sources)) as show:
        for source in sources:
            row: dict[str, Any] = dict.fromkeys(COLUMNS) | {"model": _name(source), "device": chosen}
            row |= {"engine": likely_engine, "precision": precision}
            try:
                if isinstance(source, Unavailable):
                    raise source.error
                saved = source.folder if isinstance(source, Source) else None
                if saved and saved.exported:
                    row["device"] = "cpu" if device == "auto" else chosen  # An export runs only on a CPU.
                    row |= _costs_of_export(source, saved, batch, size, (in_chans, num_classes))  # type: ignore[arg-type]
                    model: ModelFolder | Network = saved
                else:
                    model = _prepare(source, in_chans, num_classes)
                    row |= _costs(model, batch, size or usual_size(model))
                if seconds is not None:
                    settings = row["input_shape"], row["device"], engine, precision, seconds
                    row |= _measure_in_subprocess(model, saved, *settings)
            except Exception as error:  # A user's network may raise anything, and the other rows are still measured.
                kind = "" if isinstance(error, AgrizooError) else f"{type(error).__name__}: "
                row["error"] = kind + first_line(error)
            results.append(row)
            show(len(results))
    uses_chosen = any(row["device"] == chosen for row in results)
    return {"machine": describe_machine(chosen if uses_chosen else "cpu"), "results": results}


def _find(given: ModelLike | Unavailable) -> Source | nn.Module | Unavailable:
    """Look up a name. A misspelt one is refused before any model is measured, but a damaged one gets a row."""
    if isinstance(given, nn.Module | Unavailable):
        return given
    try:
        return resolve(given)
    except UnknownModelError:
        raise
    except Exception as error:  # Looking up a user's network runs its code.
        return Unavailable(os.fspath(given), error)


def describe_machine(device: str) -> dict[str, Any]:
    """Return the hardware and the library versions."""
    return {
        "processor": device_name("cpu"),
        "cores": os.cpu_count(),
        "gpu": None if device == "cpu" else device_name(device),
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        "agrizoo": __version__,
        **{library: version(library) for library in ("torch", "openvino")},
    }


def _name(source: Source | nn.Module | Unavailable) -> str:
    if isinstance(source, Source | Unavailable):
        return source.name
    module = unwrap(source)
    return module.spec.architecture if isinstance(module, Network) else type(module).__name__


def _prepare(source: Source | nn.Module, in_chans: int | None, num_classes: int | None) -> Network:
    """Return a copy of the model with the requested bands and classes, in eval mode on the CPU."""
    model = (
        create_model(source) if isinstance(source, Source) else as_network(copy.deepcopy(unwrap(source)).float().cpu())
    )
    spec = with_bands(model.spec, in_chans, None)
    spec = with_classes(spec, num_classes, None) if spec.classes else spec
    return (model if spec == model.spec else adapt(model, spec)).eval()


def _costs(model: Network, batch: int, size: int) -> dict[str, Any]:
    macs = count_macs(model, size)
    return {
        "task": model.spec.task,
        "input_shape": [batch, len(model.spec.bands), size, size],
        "num_classes": model.spec.num_classes or None,
        "params": count_parameters(model),
        "gmacs": macs / 1e9,
        "gflops": 2 * macs / 1e9,
        "size_mb": len(to_bytes(model)) / 1e6,
    }


def _costs_of_export(
    source: Source, export: ModelFolder, batch: int, size: int | None, changes: tuple[int | None, ...]
) -> dict[str, Any]:
    """Return the counts of the network that an export was made from, with the size of the export's files."""
    fixed = fixed_side(export.spec)
    if any(changes) or (fixed and size not in (None, fixed)):
        raise UsageError("The bands and classes of an export cannot be changed, nor can the size of a classifier's.")
    try:
        source.architecture()
    except WeightsError:  # The export of a user's own network runs without its code, but cannot be counted.
        side = fixed or size or SIZE
        costs: dict[str, Any] = {"task": export.spec.task, "input_shape": [batch, len(export.spec.bands), side, side]}
    else:
        network = create_model(source, pretrained=False).eval()
        costs = _costs(network, batch, fixed or size or usual_size(network))
    return costs | {"size_mb": sum(map(len, export.read_graph())) / 1e6}


def _measure_in_subprocess(
    model: ModelFolder | Network,
    saved: ModelFolder | None,
    shape: list[int],
    device: str,
    engine: str,
    precision: str,
    seconds: float,
) -> dict[str, Any]:
    """`saved` is the folder that the model was loaded from. If the model is unchanged, its cached graph is used."""
    if isinstance(model, Network) and model.spec.resize:
        model.spec = replace(model.spec, resize=replace(model.spec.resize, size=shape[-1]))
    with tempfile.TemporaryDirectory() as folder:
        graph = graph_for(saved if saved and saved.spec == model.spec else model, device, engine)
        for name, data in zip(GRAPH_FILES, graph, strict=True) if graph else [(MODULE_FILE, cloudpickle.dumps(model))]:
            Path(folder, name).write_bytes(data)
        engine, precision = "openvino" if graph else "torch", choose_precision(model, precision)
        settings = {"shape": shape, "device": device, "engine": engine, "precision": precision, "seconds": seconds}
        command = [sys.executable, "-P", "-m", "agrizoo.bench.worker", folder, json.dumps(settings)]
        if isinstance(model, Network) and not graph:
            command += {type(layer).__module__ for layer in model.modules()} & sys.modules.keys()
        # The worker must find this copy of the package, installed or not, and the user's own modules.
        env = os.environ | {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[2]), *map(str, sys.path)])}
        done = subprocess.run(command, capture_output=True, text=True, env=env, check=False)
    if done.returncode:
        return {"error": done.stderr.strip().rpartition("\n")[2] or f"Its process ended with status {done.returncode}."}
    return json.loads(done.stdout.splitlines()[-1])
