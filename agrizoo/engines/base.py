"""The interface of an engine, and the choice of its device and precision."""

import re
import sys
from ctypes import CDLL
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from agrizoo.catalogue import ARCHITECTURES
from agrizoo.errors import ConversionError, UsageError, first_line
from agrizoo.log import log
from agrizoo.spec import ModelSpec
from agrizoo.store.folder import ModelFolder

if TYPE_CHECKING:
    from agrizoo.models.base import Network

type Batch = NDArray[np.uint8] | NDArray[np.float32]
"""N x H x W x C pixels: uint8 from 0 to 255, or float32 from 0 to 1."""


class CustomNetworkError(ConversionError):
    """OpenVINO cannot run a network that has code from outside the zoo. torch can still run it."""


class Engine(Protocol):
    """A network that is ready to run."""

    name: str
    device: str
    precision: str
    threads: int
    streams: int
    """The number of calls that it can work on at once in throughput mode."""

    def __call__(self, batch: Batch, throughput: bool = False) -> NDArray[Any]:
        """Return N x H x W class indices in uint8, N x K logits, or the upscaled batch in float32 from 0 to 1.

        Several threads may call it at once. `throughput` makes many parallel calls faster, and a single call slower.
        """


def choose_device(device: str) -> str:
    """Return `cpu`, `cuda` or `cuda:N`, after checking that the device exists. `auto` takes a GPU if one works."""
    device = str(device)
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
        raise UsageError(f"Unknown device '{device}'. Choose auto, cpu, cuda or cuda:N.")
    if device == "auto":
        if not _count_gpus():
            return "cpu"
        if error := _gpu_error("cuda"):
            log.info("This build of torch cannot use the GPU (%s), so the CPU is used.", error)
        return "cpu" if error else "cuda"
    if device == "cpu":
        return device
    if int(device.partition(":")[2] or 0) >= _count_gpus():
        raise UsageError(f"There is no device '{device}': torch finds {_count_gpus()} CUDA GPUs. Use --device cpu.")
    if error := _gpu_error(device):
        raise UsageError(f"This build of torch cannot use the GPU '{device}' ({error}). Use --device cpu.")
    return device


def _gpu_error(device: str) -> str | None:
    """Run a kernel of torch and one of cuDNN, and return why they failed. torch also lists GPUs that they lack."""
    import torch

    try:
        ones = torch.ones(1, 1, 1, 1, device=device)
        torch.conv2d(ones, ones).item()
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        return first_line(error)
    return None


def _count_gpus() -> int:
    try:  # Without NVIDIA's driver there is no need to spend a second on importing torch.
        CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return 0
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def device_name(device: str) -> str:
    """Return the product name of the processor or GPU, for reports."""
    if device == "cpu":
        from agrizoo.engines.runtime import core

        return str(core().get_property("CPU", "FULL_DEVICE_NAME")).strip()
    import torch

    return torch.cuda.get_device_name(device)


def choose_precision(model: ModelFolder | Network, precision: str) -> str:
    """Replace `auto` with `float32` if fewer bits would change the model's result. Otherwise the engine chooses."""
    spec: ModelSpec = model.spec
    needs_float32 = any(arch.needs_float32 and arch.name == spec.architecture for arch in ARCHITECTURES)
    if precision == "auto" and (needs_float32 or spec.task == "superres"):  # bfloat16 has only 8 bits for a pixel.
        return "float32"
    return precision


def fixed_side(spec: ModelSpec) -> int | None:
    """Return the side of a classifier's square input, or None for a model whose graph takes any size."""
    return spec.resize.size if spec.resize else None
