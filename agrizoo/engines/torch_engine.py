"""Eager torch, on a CPU or a GPU."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from agrizoo.engines.graph import PixelsToResult
from agrizoo.models.base import Network


class TorchEngine:
    name = "torch"

    def __init__(self, network: Network, device: str, precision: str) -> None:
        """Take `network` over: its mode and device change."""
        self.device = device
        self.precision = "float32" if precision == "auto" else precision
        self.threads = torch.get_num_threads()
        self._graph = PixelsToResult(network).eval().to(device, torch.float32)

    @torch.inference_mode()
    def __call__(self, batch: NDArray[np.float32]) -> NDArray[Any]:
        values = torch.from_numpy(batch).to(self.device)
        reduced = self.precision != "float32"
        with torch.autocast(values.device.type, getattr(torch, self.precision) if reduced else None, enabled=reduced):
            return self._graph(values)[0].cpu().numpy()
