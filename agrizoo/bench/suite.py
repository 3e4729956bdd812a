"""`benchmark`: one row of costs for each model."""

import json
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from agrizoo.bench.complexity import count_macs, count_parameters
from agrizoo.engines.choosing import choose_engine
from agrizoo.engines.converted import GRAPH_FILES, converted
from agrizoo.engines.devices import device_name
from agrizoo.errors import UsageError
from agrizoo.inference.predictor import ModelLike
from agrizoo.models.base import Network, require_network
from agrizoo.notes import progress
from agrizoo.store.names import resolve
from agrizoo.version import __version__
from agrizoo.weights.adapting import adapt, with_bands
from agrizoo.weights.creating import create_model
from agrizoo.weights.saving import save_model

_MEASURED = ("threads", "fps", "latency_ms", "latency_p95_ms", "peak_memory_mb", "error")


def benchmark(
    models: "ModelLike | Sequence[ModelLike]",
    *,
    size: int = 224,
    batch: int = 1,
    in_chans: int | None = None,
    device: str = "auto",
    engine: str = "auto",
    precision: str = "auto",
    seconds: float = 2,
) -> dict[str, Any]:
    """Measure models, and return `{"machine": {...}, "results": [...]}`. An architecture gets fresh weights.

    Args:
        models: names or modules.
        size: the side of the square input.
        batch: images in each call.
        in_chans: the number of bands, if not the model's own.
        device: as for `Predictor`.
        engine: as for `Predictor`.
        precision: as for `Predictor`.
        seconds: how long to time each model.
    """
    if min(size, batch) < 1 or batch * size**2 > 2**26:
        raise UsageError("--size and --batch must be 1 or more, and a batch at most 8192 x 8192 pixels in all.")
    device, engine = choose_engine(device, engine, precision)
    listed = [models] if isinstance(models, str) or not isinstance(models, Sequence) else models
    names = [
        resolve(m).name if isinstance(m, str | os.PathLike) else require_network(m).spec.architecture for m in listed
    ]
    results = []
    with progress("Measuring", len(names)) as show:
        for name, given in zip(names, listed, strict=True):
            model = create_model(given) if isinstance(given, str | os.PathLike) else require_network(given)
            if (spec := with_bands(model.spec, in_chans, None)) != model.spec:
                model = adapt(model, spec)
            shape = [batch, len(spec.bands), size, size]
            settings = {"input_shape": shape, "device": device, "engine": engine, "precision": precision}
            macs = count_macs(model, size)
            costs = {"params": count_parameters(model), "gmacs": macs / 1e9, "gflops": 2 * macs / 1e9}
            measured = _measure_apart(model, settings | {"seconds": seconds})
            results.append({"model": name} | settings | costs | dict.fromkeys(_MEASURED) | measured)
            show(len(results))
    return {"machine": describe_machine(device), "results": results}


def describe_machine(device: str) -> dict[str, Any]:
    return {
        "processor": device_name("cpu"),
        "cores": os.cpu_count(),
        "gpu": None if device == "cpu" else device_name(device),
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        "agrizoo": __version__,
        **{library: version(library) for library in ("torch", "openvino")},
    }


def _measure_apart(model: Network, settings: dict[str, Any]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        if settings["engine"] == "openvino":
            for name, data in zip(GRAPH_FILES, converted(model), strict=True):
                Path(folder, name).write_bytes(data)
        else:
            save_model(model, folder)
        command = [sys.executable, "-m", "agrizoo.bench.worker", folder, json.dumps(settings)]
        # From beside the package, the worker finds this very copy of it, installed or not.
        done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2], check=False)
    if done.returncode:
        return {"error": done.stderr.strip().rpartition("\n")[2] or f"Its process ended with status {done.returncode}."}
    return json.loads(done.stdout.splitlines()[-1])
