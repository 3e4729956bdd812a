"""OpenVINO on a CPU. It runs a converted graph, and needs no torch."""

import threading
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agrizoo.engines.runtime import core, has_bfloat16, openvino
from agrizoo.errors import UsageError

_HINTS = {"float32": "f32", "bfloat16": "bf16"}
_KERNELS = 1000  # Each input size leaves its own. At OpenVINO's 5000, photos of mixed sizes take over a gigabyte.
_TINY = 8  # In bfloat16, OpenVINO 2026.5 crashes on the 1 x 1 maps that such an image gives in LMFFNet.


class OpenVinoEngine:
    name = "openvino"
    device = "cpu"

    def __init__(self, xml: bytes, weights: bytes, *, precision: str) -> None:
        offered = ["bfloat16", "float32"] if has_bfloat16() else ["float32"]
        self.precision = offered[0] if precision == "auto" else precision
        if self.precision not in offered:
            raise UsageError(f"OpenVINO cannot use {precision} on this processor. Choose {' or '.join(offered)}.")
        self._weights = openvino.Tensor(np.frombuffer(weights, np.uint8).copy())  # the graph points into them
        self._graph = core().read_model(xml, self._weights)
        compiled = self._compile(self.precision)
        self.threads: int = compiled.get_property("INFERENCE_NUM_THREADS")
        self._request = compiled.create_infer_request()
        self._busy = threading.Lock()

    def _compile(self, precision: str) -> Any:
        settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": _HINTS[precision]}
        return core().compile_model(self._graph, "CPU", settings | {"CPU_RUNTIME_CACHE_CAPACITY": str(_KERNELS)})

    @cached_property
    def _float32_request(self) -> Any:
        return self._request if self.precision == "float32" else self._compile("float32").create_infer_request()

    def __call__(self, batch: NDArray[np.float32]) -> NDArray[Any]:
        with self._busy:
            request = self._request if max(batch.shape[1:3]) > _TINY else self._float32_request
            return request.infer([batch], share_inputs=True)[0]
