"""Measures one model's speed and memory, in a process of its own so that no other model can affect them.

Its arguments are a folder, a JSON object of settings, and modules to import before memory is counted. It prints the
results as a JSON object.
"""

import json
import pickle
import sys
import threading
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import psutil

from agrizoo.engines.base import Engine
from agrizoo.engines.factory import start_engine
from agrizoo.errors import AgrizooError
from agrizoo.store.folder import GRAPH_FILES, Graph

if TYPE_CHECKING:
    from agrizoo.engines.torch_engine import CudaEngine

WARM_UP_CALLS = 3
MODULE_FILE = "module"
"""The parent process pickles a module into this file, in a private folder, as `multiprocessing` would."""


def measure(folder: Path, shape: list[int], device: str, engine: str, precision: str, seconds: float) -> dict[str, Any]:
    """Return the speed and the peak memory of the model in `folder`, for an N x C x H x W `shape`."""
    open_engine = _import_engine(folder, device, engine, precision)
    count, bands, height, width = shape
    batch = np.random.default_rng(0).integers(0, 256, (count, height, width, bands), np.uint8)

    monitor = _MemoryMonitor()
    run = open_engine()
    with monitor:
        time_calls(lambda: run(batch), 0, WARM_UP_CALLS)
    peak = monitor.peak
    if device != "cpu":
        peak = cast("CudaEngine", run).peak_memory(batch)
    durations = time_calls(lambda: run(batch), seconds)  # An engine waits for its result, even on a GPU.
    median, p95 = np.percentile(durations, [50, 95]).tolist()
    return {
        "engine": run.name,
        "precision": run.precision,
        "threads": run.threads,
        "fps": count / median,
        "latency_ms": 1000 * median,
        "latency_p95_ms": 1000 * p95,
        "peak_memory_mb": peak / 1e6,
    }


def _import_engine(folder: Path, device: str, engine: str, precision: str) -> Callable[[], Engine]:
    """Return a function that starts the engine. The libraries are loaded first, so their memory is not counted."""
    if engine == "openvino":
        from agrizoo.engines.runtime import has_bfloat16

        has_bfloat16()  # This loads the CPU plug-in.
        return lambda: start_engine(Graph(*((folder / name).read_bytes() for name in GRAPH_FILES)), device, precision)

    from agrizoo.engines.torch_engine import CudaEngine, TorchEngine

    def load() -> Any:
        with (folder / MODULE_FILE).open("rb") as file:
            return pickle.load(file)

    return lambda: (TorchEngine if device == "cpu" else CudaEngine)(load(), device, precision)


class _MemoryMonitor(threading.Thread):
    """Measures how far resident memory rises in a `with` block, above its level when this object was created.

    The operating system's own peak value is of no use here, because it includes loading the model.
    """

    def __init__(self) -> None:
        super().__init__()
        self.peak = 0
        self._process, self._done = psutil.Process(), threading.Event()
        self._before = self._process.memory_info().rss

    def run(self) -> None:
        done = False
        while not done:
            done = self._done.wait(0.0005)
            self.peak = max(self.peak, self._process.memory_info().rss - self._before)

    def __enter__(self) -> _MemoryMonitor:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self.join()


def time_calls(call: Callable[[], object], seconds: float, min_calls: int = 5) -> list[float]:
    """Return the duration of each call in seconds, over at least `seconds` and `min_calls` calls. Warm up first."""
    durations: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(durations) < min_calls or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        durations.append(time.perf_counter() - start)
    return durations


if __name__ == "__main__":
    try:
        for name in sys.argv[3:]:
            import_module(name)
        print(json.dumps(measure(Path(sys.argv[1]), **json.loads(sys.argv[2]))))
    except AgrizooError as error:
        sys.exit(str(error))
