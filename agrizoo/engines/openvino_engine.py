"""OpenVINO on a CPU. It runs a converted graph, and needs no torch."""

import math
import threading
from queue import LifoQueue
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from agrizoo.engines.base import Batch
from agrizoo.engines.runtime import core, has_bfloat16, read_graph, take_floats
from agrizoo.errors import UsageError, WeightsError, first_line
from agrizoo.store.folder import Graph, ModelFolder

_HINTS = {"float32": "f32", "bfloat16": "bf16"}
_KERNELS = 1000  # Each input size leaves its own. At OpenVINO's 5000, photos of mixed sizes take over a gigabyte.
_TINY = 8  # In bfloat16, OpenVINO 2026.5 crashes on the 1 x 1 maps that such an image gives in LMFFNet.
MAX_STREAMS = 4
"""Each holds the maps of a whole tile."""
FIXED_SHAPES, FIXED_PIXELS = 3, 1_200_000
"""A graph for one shape is up to a third quicker, but takes its own memory and a compilation. The first shapes that
come get one, up to this many, with this many pixels together. A shape never changes graphs, so results repeat."""
SIDE = 64
MAX_CHANNELS = 2048
"""At the size of the largest map that a network makes of its input."""
MAX_UPSCALE = 8
_ENDLESS = ("Loop", "TensorIterator", "If")


class _Variant(NamedTuple):
    shape: tuple[int, ...] | None
    in_bytes: bool
    hint: str
    streams: int


class OpenVinoEngine:
    name = "openvino"
    device = "cpu"

    def __init__(self, graph: Graph, precision: str) -> None:
        offered = ["bfloat16", "float32"] if has_bfloat16() else ["float32"]
        self._model = read_graph(graph)
        floats = offered[0] if precision in ("auto", "int8") else precision
        if floats not in offered:
            raise UsageError(f"OpenVINO cannot use {precision} on this processor. Choose {' or '.join(offered)}.")
        self._hint, self.precision = _HINTS[floats], "int8" if graph.quantised else floats
        self.streams: int = min(MAX_STREAMS, core().get_property("CPU", "RANGE_FOR_STREAMS")[1])
        self.threads = 0
        """Known after the first call."""
        self._fixed: set[tuple[int, ...]] = set()
        self._requests: dict[_Variant, LifoQueue[Any]] = {}
        self._compiling = threading.Lock()

    def __call__(self, batch: Batch, throughput: bool = False) -> NDArray[Any]:
        values = _up_to_255(batch)
        in_bytes = values.dtype == np.uint8
        hint = self._hint if max(batch.shape[1:3]) > _TINY else "f32"
        with self._compiling:
            shape = self._fix(batch.shape) if in_bytes else None  # With floats, a fixed graph would round otherwise.
            variant = _Variant(shape, in_bytes, hint, self.streams if throughput else 1)
            idle = self._requests.get(variant) or self._requests.setdefault(variant, self._compile(variant))
        request = idle.get()
        try:
            return request.infer([values], share_inputs=True)[0]
        finally:
            idle.put(request)

    def _fix(self, shape: tuple[int, ...]) -> tuple[int, ...] | None:
        """`shape`, if it has a graph of its own."""
        shapes = self._fixed | {shape}
        pixels = sum(math.prod(each[:3]) for each in shapes)
        if len(shapes) == 1 or (len(shapes) <= FIXED_SHAPES and pixels <= FIXED_PIXELS):
            self._fixed = shapes
        return shape if shape in self._fixed else None

    def _compile(self, variant: _Variant) -> LifoQueue[Any]:
        model = self._model.clone()
        take_floats(model, not variant.in_bytes)
        if variant.shape:
            model.reshape(list(variant.shape))
        settings = {"INFERENCE_PRECISION_HINT": variant.hint, "CPU_RUNTIME_CACHE_CAPACITY": str(_KERNELS)}
        if variant.streams > 1:
            settings |= {"PERFORMANCE_HINT": "THROUGHPUT", "NUM_STREAMS": str(variant.streams)}
        compiled = core().compile_model(model, "CPU", settings)
        self.threads = compiled.get_property("INFERENCE_NUM_THREADS")
        idle: LifoQueue[Any] = LifoQueue()
        for _ in range(variant.streams):
            idle.put(compiled.create_infer_request())
        return idle


def _up_to_255(batch: Batch) -> NDArray[Any]:
    """In bytes wherever they hold it, so that an 8-bit picture gives one result in any type."""
    if batch.dtype == np.uint8:
        return np.ascontiguousarray(batch)
    values = np.multiply(batch, 255, order="C", dtype=np.float32)
    rounded = (values + 0.5).clip(0, 255).astype(np.uint8)
    return rounded if np.abs(values - rounded).max() < 1e-3 else values


def validated_graph(folder: ModelFolder) -> Graph:
    graph, spec = folder.read_graph(), folder.spec
    side = spec.resize.size if spec.resize else SIDE
    try:
        model = read_graph(graph)
        model.reshape([1, side, side, len(spec.bands)])
    except RuntimeError as error:
        cause = first_line(str(error).strip().rpartition("\n")[2])
        raise WeightsError(f"{folder.path}: OpenVINO cannot read it ({cause}). Export it again here.") from error
    most = len(graph.weights) + MAX_CHANNELS * (MAX_UPSCALE * min(side, SIDE)) ** 2
    for op in model.get_ops():
        shapes = (output.get_partial_shape() for output in op.outputs())
        if op.get_type_name() in _ENDLESS or any(s.is_static and math.prod(s.to_shape()) > most for s in shapes):
            raise WeightsError(
                f"{folder.path}: its graph has a loop or a huge map, which no export has. Export it again."
            )
    return graph
