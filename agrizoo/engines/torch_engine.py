"""Eager torch."""

from typing import Any

import torch
from numpy.typing import NDArray

from agrizoo.engines.base import Batch
from agrizoo.engines.graph import PixelsToResult
from agrizoo.models.base import Network


class TorchEngine:
    name = "torch"
    streams = 1

    def __init__(self, network: Network, device: str, precision: str) -> None:
        """Take `network` over: its mode and device change."""
        self.device = device
        self.precision = "float32" if precision == "auto" else precision
        self.threads = torch.get_num_threads()
        self.graph = PixelsToResult(network).eval().to(device, torch.float32)

    @torch.inference_mode()
    def __call__(self, batch: Batch, in_bulk: bool = False) -> NDArray[Any]:
        return self.compute(torch.from_numpy(batch.copy()).to(self.device)).cpu().numpy()

    def compute(self, batch: torch.Tensor) -> torch.Tensor:
        kind = None if self.precision == "float32" else getattr(torch, self.precision)
        with torch.autocast(batch.device.type, kind, enabled=kind is not None, cache_enabled=False):
            return self.graph(batch)
