"""Run an NDVI threshold that takes red and near infrared, as model folders and exports from version 0.1 do.

`threshold.ndvi` now takes the band `ndvi`, which needs no scale and may come from a file. An exported graph cannot
change its input, so these models are given two bands that have the same NDVI.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agrizoo.engines.base import Engine
from agrizoo.spec import ModelSpec


def is_two_band_ndvi(spec: ModelSpec) -> bool:
    """Return whether a model is such a threshold."""
    return (spec.architecture, spec.arch_args.get("index"), spec.bands) == ("threshold", "ndvi", ("red", "nir"))


def with_ndvi_band(spec: ModelSpec) -> ModelSpec:
    """Return the spec of the same model with `ndvi` as its only band."""
    return replace(spec, bands=("ndvi",), mean=(0.0,), std=(1.0,))


class TwoBandNdviEngine:
    """Takes batches of NDVI, and runs them on an engine that takes red and near infrared."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.name, self.device, self.precision = engine.name, engine.device, engine.precision
        self.threads, self.streams = engine.threads, engine.streams

    def __call__(self, batch: NDArray[Any], throughput: bool = False) -> NDArray[Any]:
        return self._engine(0.5 + batch * np.array([-0.5, 0.5], np.float32), throughput)
