"""OpenVINO on a CPU. It runs a converted graph, and needs no torch."""

import threading

import numpy as np
from numpy.typing import NDArray

from agrizoo.engines.runtime import core, has_bfloat16, openvino
from agrizoo.errors import UsageError

_HINTS = {"float32": "f32", "bfloat16": "bf16"}
_NARROWEST = 9  # In bfloat16, OpenVINO 2026.5 crashes on a depthwise convolution of a 1 x 1 map.


class OpenVinoEngine:
    name = "openvino"
    device = "cpu"

    def __init__(self, xml: bytes, weights: bytes, *, precision: str) -> None:
        offered = ["bfloat16", "float32"] if has_bfloat16() else ["float32"]
        self.precision = offered[0] if precision == "auto" else precision
        if self.precision not in offered:
            raise UsageError(f"OpenVINO cannot use {precision} on this processor. Choose {' or '.join(offered)}.")
        self._weights = openvino.Tensor(np.frombuffer(weights, np.uint8).copy())  # the graph points into them
        settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": _HINTS[self.precision]}
        compiled = core().compile_model(core().read_model(xml, self._weights), "CPU", settings)
        self.threads: int = compiled.get_property("INFERENCE_NUM_THREADS")
        self._request = compiled.create_infer_request()
        self._busy = threading.Lock()

    def __call__(self, batch: NDArray[np.float32]) -> NDArray[np.uint8]:
        height, width = batch.shape[1:3]
        if max(height, width) < _NARROWEST:
            return self(np.pad(batch, [(0, 0), (0, 0), (0, _NARROWEST - width), (0, 0)], "edge"))[..., :width]
        with self._busy:
            return self._request.infer([batch], share_inputs=True)[0]
