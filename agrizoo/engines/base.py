"""What every engine does, and the choice of its device and precision."""

import re
import sys
from ctypes import CDLL
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from agrizoo.catalogue import ARCHITECTURES
from agrizoo.errors import ConversionError, UsageError
from agrizoo.spec import ModelSpec
from agrizoo.store.folder import ModelFolder

if TYPE_CHECKING:
    from agrizoo.models.base import Network

type Batch = NDArray[np.uint8] | NDArray[np.float32]
"""N x H x W x C: uint8 up to 255, or float32 up to 1."""


class CustomNetworkError(ConversionError):
    """OpenVINO cannot run a network that has code from outside the zoo. torch can still run it."""


class Engine(Protocol):
    name: str
    device: str
    precision: str
    threads: int
    streams: int
    """How many calls it works on at once `throughput`."""

    def __call__(self, batch: Batch, throughput: bool = False) -> NDArray[Any]:
        """The task's result. Safe to call from several threads, and `throughput` favours many such calls over one.

        That is N x H x W class indices in uint8, N x K logits, or the enlarged batch in float32 up to 1.
        """


def choose_device(device: str) -> str:
    """`cpu`, `cuda` or `cuda:N`, checked against this machine. `auto` takes a GPU if there is one."""
    device = str(device)
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
        raise UsageError(f"Unknown device '{device}'. Choose auto, cpu, cuda or cuda:N.")
    if device == "auto":
        return "cuda" if _count_gpus() else "cpu"
    if device != "cpu" and int(device.partition(":")[2] or 0) >= _count_gpus():
        raise UsageError(f"There is no device '{device}': torch finds {_count_gpus()} CUDA GPUs. Use --device cpu.")
    return device


def _count_gpus() -> int:
    try:  # Without NVIDIA's driver there is no need to spend a second on importing torch.
        CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return 0
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def device_name(device: str) -> str:
    """The make of the processor or GPU, to stand beside a figure."""
    if device == "cpu":
        from agrizoo.engines.runtime import core

        return str(core().get_property("CPU", "FULL_DEVICE_NAME")).strip()
    import torch

    return torch.cuda.get_device_name(device)


def choose_precision(model: ModelFolder | Network, precision: str) -> str:
    """`auto` stays for the engine to settle, unless the result needs float32: bfloat16 has only 8 bits for a pixel."""
    spec: ModelSpec = model.spec
    exact = spec.task == "superres" or any(a.needs_float32 and a.name == spec.architecture for a in ARCHITECTURES)
    return "float32" if exact and precision == "auto" else precision
