"""Which device to use, and what to call it."""

import re
import sys
from ctypes import CDLL

from agrizoo.errors import UsageError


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
