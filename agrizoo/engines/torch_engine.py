"""The torch engines, which run a network eagerly on a CPU or a GPU."""

import threading
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from agrizoo.engines.base import Batch
from agrizoo.engines.forks import after_fork, use_one_torch_thread
from agrizoo.engines.graph import PixelsToResult
from agrizoo.models.base import Network

MAX_RECORDINGS = 4
"""The first shapes that arrive are recorded as CUDA graphs. Each keeps its feature maps in the GPU's memory."""
WARM_UP_CALLS = 3


class TorchEngine:
    """Runs a network in eager mode."""

    name = "torch"
    streams = 1

    def __init__(self, network: Network, device: str, precision: str) -> None:
        """Put `network` in eval mode and move it to `device`, in place."""
        self.device = device
        self.precision = "float32" if precision == "auto" else precision
        self.threads = torch.get_num_threads()
        self.graph = PixelsToResult(network).eval().to(device, torch.float32)
        after_fork(use_one_torch_thread)

    @torch.inference_mode()
    def __call__(self, batch: Batch, throughput: bool = False) -> NDArray[Any]:
        return self.compute(torch.from_numpy(batch.copy()).to(self.device)).cpu().numpy()

    def compute(self, batch: torch.Tensor) -> torch.Tensor:
        dtype = None if self.precision == "float32" else getattr(torch, self.precision)
        with torch.autocast(batch.device.type, dtype, enabled=dtype is not None, cache_enabled=False):
            return self.graph(batch)


def cudnn_settings(autotune: bool = False) -> AbstractContextManager[None]:
    """Make float32 mean float32. By default, cuDNN rounds it to TF32, which has only the precision of float16."""
    return torch.backends.cudnn.flags(enabled=True, benchmark=autotune, allow_tf32=False, fp32_precision="ieee")


class _Recording(NamedTuple):
    graph: Any
    staging: Tensor
    """Pinned memory, from which a copy to the GPU is fastest."""
    batch: Tensor
    result: Tensor


class CudaEngine(TorchEngine):
    """Adds half precision, channels-last and CUDA graphs, which remove most of a small network's run time."""

    def __init__(self, network: Network, device: str, precision: str) -> None:
        super().__init__(network, device, "float16" if precision == "auto" else precision)
        self._recordings: dict[tuple[object, ...], _Recording] = {}
        self._busy = threading.Lock()
        # A user's own network may branch on its values, which a recording would freeze.
        self._records = network.traces_exactly
        for layer in network.modules() if self._records else ():
            if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):  # BatchNorm's variances need float32's range.
                layer.to(getattr(torch, self.precision), memory_format=torch.channels_last)  # type: ignore[call-overload]

    @torch.inference_mode()
    def __call__(self, batch: Batch, throughput: bool = False) -> NDArray[Any]:
        key = (batch.shape, batch.dtype)
        with self._busy, torch.cuda.device(self.device), cudnn_settings():
            if self._records and key not in self._recordings and len(self._recordings) < MAX_RECORDINGS:
                try:
                    self._recordings[key] = self._record(batch)
                except RuntimeError:  # Some operations cannot be recorded, such as a copy from main memory.
                    self._records = False
            if not (recording := self._recordings.get(key)):
                return super().__call__(batch)
            np.copyto(recording.staging.numpy(), batch)
            recording.batch.copy_(recording.staging, non_blocking=True)
            recording.graph.replay()
            return recording.result.cpu().numpy()

    def peak_memory(self, batch: Batch) -> int:
        """Return the most bytes that a call holds on the GPU: the weights, the batch and the feature maps.

        Call the engine first. Its first call also holds the workspaces of the kernels that cuDNN tries.
        """
        torch.cuda.reset_peak_memory_stats(self.device)
        with self._busy, cudnn_settings():
            super().__call__(batch)  # A CUDA graph allocates nothing when it is replayed.
        return torch.cuda.max_memory_allocated(self.device)

    def _record(self, example: Batch) -> _Recording:
        staging = torch.from_numpy(example.copy()).pin_memory()
        batch, side_stream, graph = staging.to(self.device), torch.cuda.Stream(), torch.cuda.CUDAGraph()
        side_stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side_stream), cudnn_settings(autotune=True):
            for _ in range(WARM_UP_CALLS):  # cuDNN chooses its kernels, which it must not do while recording.
                self.compute(batch)
            with torch.cuda.graph(graph, stream=side_stream, capture_error_mode="thread_local"):
                result = self.compute(batch)
        torch.cuda.current_stream().wait_stream(side_stream)
        return _Recording(graph, staging, batch, result)
