"""The fast paths of training, chosen by the hardware, and the layers that must stay off them."""

import ctypes
import os
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor, nn

from agrizoo.errors import first_line
from agrizoo.log import log
from agrizoo.training.recipe import Recipe

COMPILING_PAYS = 1.3
"""Seconds of training for each layer. Compiling takes about a third of that, and then nearly halves a step."""
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4  # from glibc's malloc.h


def choose_precision(recipe: Recipe, device: str) -> torch.dtype:
    if recipe.precision == "float32":
        return torch.float32
    if device != "cpu":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def choose_layout(model: nn.Module, device: str) -> torch.memory_format:
    """Channels-last is faster. But on a CPU, torch 2.14's gradient of a narrow, strided 1x1 corrupts memory in it."""
    at_risk = any(
        layer.kernel_size == (1, 1) and layer.stride != (1, 1) and layer.in_channels // layer.groups < 16
        for layer in model.modules()
        if isinstance(layer, nn.Conv2d)
    )
    return torch.contiguous_format if at_risk and device == "cpu" else torch.channels_last


def should_compile(model: nn.Module, recipe: Recipe, device: str, seconds: float) -> bool:
    """Whether a run of about this length gains. In float32 on a CPU it gains too little, and on CUDA is unmeasured."""
    if recipe.compile is not None:
        return recipe.compile
    layers = sum(not list(layer.children()) for layer in model.modules())
    in_bfloat16 = device == "cpu" and choose_precision(recipe, device) == torch.bfloat16
    return in_bfloat16 and recipe.grow == 1 and seconds > 60 + COMPILING_PAYS * layers


def compiled(objective: nn.Module) -> Callable[..., Tensor]:
    """`objective` through `torch.compile`, or as it is from the moment that fails, as without a C++ compiler."""
    torch.compiler.reset()
    current: Callable[..., Tensor] = torch.compile(objective, dynamic=False)

    def run(*batch: Tensor | None) -> Tensor:
        nonlocal current
        try:
            return current(*batch)
        except torch._dynamo.exc.TorchDynamoException as error:
            log.info("Training without compiling, which failed: %s", first_line(error))
            current = objective
            return objective(*batch)

    return run


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Keep glibc from handing each large tensor back to the kernel, and faulting it in again on the next step."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_MMAP_MAX, 0)
    libc.mallopt(_TRIM_THRESHOLD, 2**31 - 1)
    try:
        yield
    finally:  # to where glibc puts them by itself, once it has seen large arrays
        for setting, value in ((_MMAP_MAX, 2**16), (_MMAP_THRESHOLD, 2**25), (_TRIM_THRESHOLD, 2**26)):
            libc.mallopt(setting, value)
        libc.malloc_trim(0)


@contextmanager
def float32_islands(model: nn.Module, device: str) -> Iterator[None]:
    """Keep some convolutions out of mixed precision.

    Those from an image to an image would round its values to 8 bits. On a CPU in bfloat16, torch 2.14 gives dilated
    ones a wholly wrong gradient, and grouped ones other than the plain 3x3 are slower.
    """
    islands = [
        layer
        for layer in model.modules()
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d) and "forward" not in vars(layer)
        if max(layer.in_channels, layer.out_channels) <= 4
        or (device == "cpu" and layer.dilation != (1, 1))
        or (device == "cpu" and layer.groups > 1 and (layer.kernel_size, layer.stride) != ((3, 3), (1, 1)))
    ]
    for layer in islands:
        layer.forward = partial(_in_float32, layer)  # type: ignore[method-assign]
    try:
        yield
    finally:
        for layer in islands:
            del layer.forward


def _in_float32(layer: nn.Module, x: Tensor) -> Tensor:
    with torch.autocast(x.device.type, enabled=False):
        y = type(layer).forward(layer, x.float())
    return y.to(x.dtype)


class Distributed:
    def __init__(self, device: str) -> None:
        self.size, self.rank, self.device = int(os.environ.get("WORLD_SIZE", "1")), 0, device
        if self.size > 1:
            from accelerate import Accelerator, DistributedDataParallelKwargs

            unused = DistributedDataParallelKwargs(find_unused_parameters=True, broadcast_buffers=False)
            # Without cpu=True, each process on a CPU would train alone.
            self._accelerator = Accelerator(cpu=device == "cpu", mixed_precision="no", kwargs_handlers=[unused])
            self.size, self.rank = self._accelerator.num_processes, self._accelerator.process_index
            self.device = "cpu" if device == "cpu" else str(self._accelerator.device)

    @property
    def is_main(self) -> bool:
        """Whether this is the one process that speaks, scores and writes."""
        return self.rank == 0

    def share(self, module: nn.Module) -> nn.Module:
        """`module`, with its gradients averaged over the processes."""
        return module if self.size == 1 else self._accelerator.prepare_model(module)

    def mean(self, *values: float) -> list[float]:
        """The same figures in every process, so that all take the same decisions. It waits for them all."""
        if self.size == 1:
            return list(values)
        return self._accelerator.reduce(torch.tensor(values, dtype=torch.float64, device=self.device), "mean").tolist()
