"""Measures one model's speed and memory, in a process of its own so that no other model can affect them.

Its arguments are a folder, a JSON object of settings, and modules to import before memory is counted. It prints a JSON
object of figures.
"""

import json
import pickle
import sys
import threading
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from agrizoo.engines.base import Engine
from agrizoo.engines.factory import start_engine
from agrizoo.errors import AgrizooError
from agrizoo.store.folder import GRAPH_FILES, Graph

WARM_UP_CALLS = 3
MODULE = "module"
"""The file in which the parent hands a module over, as `multiprocessing` would, in a private folder."""


def measure(folder: Path, shape: list[int], device: str, engine: str, precision: str, seconds: float) -> dict[str, Any]:
    open_engine = _import_engine(folder, device, engine, precision)
    count, bands, height, width = shape
    batch = np.random.default_rng(0).integers(0, 256, (count, height, width, bands), np.uint8)

    watch = _MemoryWatch()
    run = open_engine()
    with watch:
        time_calls(lambda: run(batch), 0, WARM_UP_CALLS)
    peak = watch.rise
    if device != "cpu":
        import torch

        peak = torch.cuda.max_memory_allocated(device)
    durations = time_calls(lambda: run(batch), seconds)  # An engine returns its result, so a GPU has finished.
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
    """Load the libraries now, so that their memory is not counted as the model's."""
    if engine == "openvino":
        from agrizoo.engines.runtime import has_bfloat16

        has_bfloat16()  # loads the CPU plug-in
        return lambda: start_engine(Graph(*((folder / name).read_bytes() for name in GRAPH_FILES)), device, precision)

    from agrizoo.engines.torch_engine import CudaEngine, TorchEngine

    def load() -> Any:
        with (folder / MODULE).open("rb") as file:
            return pickle.load(file)

    return lambda: (TorchEngine if device == "cpu" else CudaEngine)(load(), device, precision)


class _MemoryWatch(threading.Thread):
    """The most resident memory in a block, above that when this was made. The system's own peak includes loading."""

    def __init__(self) -> None:
        super().__init__()
        self.rise = 0
        self._process, self._done = psutil.Process(), threading.Event()
        self._before = self._process.memory_info().rss

    def run(self) -> None:
        done = False
        while not done:
            done = self._done.wait(0.0005)
            self.rise = max(self.rise, self._process.memory_info().rss - self._before)

    def __enter__(self) -> _MemoryWatch:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self.join()


def time_calls(call: Callable[[], object], seconds: float, fewest: int = 5) -> list[float]:
    """The duration of each call, in seconds, over at least `seconds` and `fewest` calls. Warm up first."""
    durations: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(durations) < fewest or time.perf_counter() < deadline:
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
