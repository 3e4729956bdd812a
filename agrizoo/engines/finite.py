"""Makes sure that an output that is not finite never becomes a mask, a class or an image."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agrizoo.engines.base import Batch, Engine
from agrizoo.errors import WeightsError
from agrizoo.log import log
from agrizoo.spec import NODATA


class FiniteEngine:
    """Checks each result of an engine. In a mask, the graph has set the pixels without finite logits to 255.

    Args:
        engine: the engine to check.
        architecture: the name of the network, for messages.
        start_float32: if `engine` can overflow, a function that starts an engine in which to repeat such a call.
    """

    def __init__(self, engine: Engine, architecture: str, start_float32: Callable[[], Engine] | None) -> None:
        self.inner, self._architecture, self._start_float32 = engine, architecture, start_float32
        self.name, self.device, self.precision = engine.name, engine.device, engine.precision
        self.threads, self.streams = engine.threads, engine.streams
        self._float32: Engine | None = None
        self._starting = threading.Lock()

    def __call__(self, batch: Batch, throughput: bool = False) -> NDArray[Any]:
        result = self.inner(batch, throughput)
        self.threads = self.inner.threads
        if _is_finite(result):
            return result
        if self._start_float32:
            with self._starting:
                if self._float32 is None:
                    log.info("%s overflows in %s, so such inputs run in float32.", self._architecture, self.precision)
                    self._float32 = self._start_float32()
            if _is_finite(result := self._float32(batch, throughput)):
                return result
        raise WeightsError(
            f"The output of {self._architecture} is not finite, so there is no result. Check the scale of the image's "
            "values (--full-scale). If that is right, the weights are broken: train them again with a lower rate."
        )


def _is_finite(result: NDArray[Any]) -> bool:
    return bool(result.max() < NODATA if result.dtype == np.uint8 else np.isfinite(result).all())
