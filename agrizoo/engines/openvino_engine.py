"""The OpenVINO engine, which runs a converted graph on a CPU and needs no torch."""

import math
import threading
from queue import LifoQueue
from typing import Any, ClassVar, NamedTuple
from weakref import WeakSet

import numpy as np
from numpy.typing import NDArray

from agrizoo.engines.base import Batch, fixed_side
from agrizoo.engines.forks import after_fork, never_free
from agrizoo.engines.runtime import core, has_bfloat16, read_graph, set_input_type
from agrizoo.errors import UsageError, WeightsError, first_line
from agrizoo.store.folder import Graph, ModelFolder

_HINTS = {"float32": "f32", "bfloat16": "bf16"}
MAX_CACHED_KERNELS = 100
"""Each input size adds its own kernels. This holds those of a few sizes, where OpenVINO's default takes over 1 GB."""
MAX_FLOAT32_SIDE = 8
"""Images this small always run in float32. In bfloat16, OpenVINO 2026.5 crashes on LMFFNet's 1 x 1 feature maps."""
MAX_STREAMS = 4
"""Each stream holds the feature maps of a whole tile."""
MAX_STATIC_SHAPES, MAX_STATIC_PIXELS = 3, 1_200_000
"""A graph with a static shape is up to a third faster, but it needs its own memory and compilation. The first shapes
that arrive get one, up to this number and this total of pixels. A shape keeps its graph, so its results repeat."""

VALIDATION_SIDE, MAX_CHANNELS, MAX_SCALE = 64, 2048, 8
"""In an export, no tensor may be larger than this many channels of an image of this side, upscaled by this factor."""
_CONTROL_FLOW = ("Loop", "TensorIterator", "If")


class _Variant(NamedTuple):
    """The settings for which a graph is compiled. A shape of None is dynamic."""

    shape: tuple[int, ...] | None
    dtype: np.dtype[Any]
    hint: str
    streams: int


class OpenVinoEngine:
    """Compiles a graph for each kind of call when that kind first occurs."""

    name = "openvino"
    device = "cpu"
    _max_streams = MAX_STREAMS
    _instances: ClassVar[WeakSet[OpenVinoEngine]] = WeakSet()

    def __init__(self, graph: Graph, precision: str) -> None:
        supported = ["bfloat16", "float32"] if has_bfloat16() else ["float32"]
        self._model = read_graph(graph)
        float_type = supported[0] if precision in ("auto", "int8") else precision
        if float_type not in supported:
            raise UsageError(f"OpenVINO cannot use {precision} on this processor. Choose {' or '.join(supported)}.")
        self._hint = _HINTS[float_type]
        self.precision = "int8" if graph.quantised else float_type
        self.streams: int = min(self._max_streams, core().get_property("CPU", "RANGE_FOR_STREAMS")[1])
        self.threads = 0
        """The number of threads, which is known after the first call."""
        self._static_shapes: set[tuple[int, ...]] = set()
        self._requests: dict[_Variant, LifoQueue[Any]] = {}
        self._compiling = threading.Lock()
        self._instances.add(self)
        after_fork(OpenVinoEngine._start_again)

    @staticmethod
    def _start_again() -> None:
        """Drop the graphs that a forked process inherited. It uses one stream, which runs in the calling thread."""
        OpenVinoEngine._max_streams = 1
        for engine in OpenVinoEngine._instances:
            never_free(engine._requests)
            engine.streams, engine._requests, engine._compiling = 1, {}, threading.Lock()

    def __call__(self, batch: Batch, throughput: bool = False) -> NDArray[Any]:
        values = _scaled_to_255(batch)
        hint = self._hint if max(batch.shape[1:3]) > MAX_FLOAT32_SIDE else "f32"
        with self._compiling:
            variant = _Variant(self._static_shape(batch.shape), values.dtype, hint, self.streams if throughput else 1)
            idle = self._requests.get(variant) or self._requests.setdefault(variant, self._compile(variant))
        request = idle.get()
        try:
            return request.infer([values], share_inputs=True)[0]
        finally:
            idle.put(request)

    def _static_shape(self, shape: tuple[int, ...]) -> tuple[int, ...] | None:
        """Return `shape` if it has a static graph, or there is room for one. Otherwise return None."""
        shapes = self._static_shapes | {shape}
        pixels = sum(math.prod(each[:3]) for each in shapes)
        if len(shapes) == 1 or (len(shapes) <= MAX_STATIC_SHAPES and pixels <= MAX_STATIC_PIXELS):
            self._static_shapes = shapes
        return shape if shape in self._static_shapes else None

    def _compile(self, variant: _Variant) -> LifoQueue[Any]:
        """Compile the graph, and return a queue with one inference request for each stream."""
        model = self._model.clone()
        set_input_type(model, variant.dtype)
        if variant.shape:
            model.reshape(list(variant.shape))
        settings = {"INFERENCE_PRECISION_HINT": variant.hint, "CPU_RUNTIME_CACHE_CAPACITY": str(MAX_CACHED_KERNELS)}
        if variant.streams > 1:
            settings |= {"PERFORMANCE_HINT": "THROUGHPUT", "NUM_STREAMS": str(variant.streams)}
        compiled = core().compile_model(model, "CPU", settings)
        self.threads = compiled.get_property("INFERENCE_NUM_THREADS")
        idle: LifoQueue[Any] = LifoQueue()
        for _ in range(variant.streams):
            idle.put(compiled.create_infer_request())
        return idle


def _scaled_to_255(batch: Batch) -> NDArray[Any]:
    """Scale a batch to 0 to 255. It becomes uint8 if that loses nothing, so an 8-bit image has one result."""
    if batch.dtype == np.uint8:
        return np.ascontiguousarray(batch)
    values = np.multiply(batch, 255, order="C", dtype=np.float32)
    if _as_bytes(values[:, ::32]) is None:  # A few rows are enough to show that most deeper images are not 8-bit.
        return values
    rounded = _as_bytes(values)
    return values if rounded is None else rounded


def _as_bytes(values: NDArray[np.float32]) -> NDArray[np.uint8] | None:
    """Return the values as uint8, or None if that would change them."""
    rounded = (values + 0.5).clip(0, 255).astype(np.uint8)
    return rounded if np.abs(values - rounded).max() < 1e-3 else None


def validated_graph(folder: ModelFolder) -> Graph:
    """Return an export's graph. The file may come from anyone, so it must have no loop and no huge tensor."""
    graph, spec = folder.read_graph(), folder.spec
    side = fixed_side(spec) or VALIDATION_SIDE
    try:
        model = read_graph(graph)
        model.reshape([1, side, side, len(spec.bands)])
    except RuntimeError as error:
        cause = first_line(str(error).strip().rpartition("\n")[2])
        raise WeightsError(f"{folder.path}: OpenVINO cannot read it ({cause}). Export it again here.") from error
    max_size = len(graph.weights) + MAX_CHANNELS * (MAX_SCALE * min(side, VALIDATION_SIDE)) ** 2
    for op in model.get_ops():
        shapes = (output.get_partial_shape() for output in op.outputs())
        too_large = any(shape.is_static and math.prod(shape.to_shape()) > max_size for shape in shapes)
        if too_large or op.get_type_name() in _CONTROL_FLOW:
            raise WeightsError(
                f"{folder.path}: its graph has a loop or a huge tensor, which agrizoo never exports. Export it again."
            )
    return graph
