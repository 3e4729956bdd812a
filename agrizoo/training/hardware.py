"""Hardware-dependent choices for training: precision, memory layout, compilation and multiple processes."""

import ctypes
import os
import platform
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial

import torch
from torch import Tensor, nn

from agrizoo.errors import first_line
from agrizoo.log import log
from agrizoo.training import gradients
from agrizoo.training.recipe import Recipe

BREAK_EVEN_SECONDS_PER_LAYER = 1.3
"""The training time per layer above which compiling is worthwhile.

Compiling takes about a third of this time, and then nearly halves the time of a step.
"""
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4  # from glibc's malloc.h


def choose_precision(recipe: Recipe, device: str) -> torch.dtype:
    """Return the fastest floating-point type that the device supports natively, or float32 if the recipe asks."""
    if recipe.precision == "float32":
        return torch.float32
    if device != "cpu":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32


def choose_layout(model: nn.Module, device: str) -> torch.memory_format:
    """Return channels-last, which is faster, unless that is unsafe for this model.

    On a CPU, torch 2.14 to 2.16 corrupt memory in the channels-last gradient of a narrow, strided 1x1 convolution.
    """
    at_risk = any(
        layer.kernel_size == (1, 1) and layer.stride != (1, 1) and layer.in_channels // layer.groups < 16
        for layer in model.modules()
        if isinstance(layer, nn.Conv2d)
    )
    return torch.contiguous_format if at_risk and device == "cpu" else torch.channels_last


def should_compile(model: nn.Module, recipe: Recipe, device: str, seconds: float) -> bool:
    """Return whether `torch.compile` would shorten a run of about this many seconds.

    In float32 on a CPU the gain is too small, and on CUDA it has not been measured.
    """
    if recipe.compile is not None:
        return recipe.compile
    layers = sum(not list(layer.children()) for layer in model.modules())
    in_bfloat16 = device == "cpu" and choose_precision(recipe, device) == torch.bfloat16
    return in_bfloat16 and recipe.grow == 1 and seconds > 60 + BREAK_EVEN_SECONDS_PER_LAYER * layers


def compile_with_fallback(objective: nn.Module) -> Callable[..., Tensor]:
    """Return `objective` compiled. If compiling fails, as without a C++ compiler, it runs in eager mode."""
    torch.compiler.reset()
    current: Callable[..., Tensor] = torch.compile(objective, dynamic=False)

    def run(*batch: Tensor | None) -> Tensor:
        nonlocal current
        try:
            return current(*batch)
        except torch._dynamo.exc.TorchDynamoException as error:
            log.info("Compiling failed, so training continues without it: %s", first_line(error))
            current = objective
            return objective(*batch)

    return run


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Stop glibc from returning each large tensor to the kernel, and faulting it in again on the next step.

    This saves 7 % of the CPU time of a step of ScoutNet, and 5 % of ResLMFFNet's, for up to 4 % more memory. That is
    user plus system time with the default recipe, in float32 on one AMD EPYC thread, in processes that alternated.
    """
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_MMAP_MAX, 0)
    libc.mallopt(_TRIM_THRESHOLD, 2**31 - 1)
    try:
        yield
    finally:  # Restore the values that glibc chooses by itself once it has seen large arrays.
        for setting, value in ((_MMAP_MAX, 2**16), (_MMAP_THRESHOLD, 2**25), (_TRIM_THRESHOLD, 2**26)):
            libc.mallopt(setting, value)
        libc.malloc_trim(0)


def sensitive_layers_in_float32(model: nn.Module, device: str) -> AbstractContextManager[None]:
    """Keep some convolutions out of mixed precision.

    A convolution from an image to an image would round its values to 8 bits. On a CPU in bfloat16, torch 2.14 to 2.16
    give dilated convolutions a completely wrong gradient, and grouped ones other than the plain 3x3 are slower.
    """
    sensitive = [
        layer
        for layer in model.modules()
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d) and "forward" not in vars(layer)
        if max(layer.in_channels, layer.out_channels) <= 4
        or (device == "cpu" and layer.dilation != (1, 1))
        or (device == "cpu" and layer.groups > 1 and (layer.kernel_size, layer.stride) != ((3, 3), (1, 1)))
    ]
    return _replacing_forward(sensitive, _in_float32)


def faster_gradients(model: nn.Module) -> AbstractContextManager[None]:
    """Replace the gradients that torch computes slowly in float32 on a CPU."""
    suited = [layer for layer in model.modules() if gradients.suits(layer) and "forward" not in vars(layer)]
    return _replacing_forward(suited, gradients.forward)


@contextmanager
def _replacing_forward(layers: Sequence[nn.Module], forward: Callable[..., Tensor]) -> Iterator[None]:
    for layer in layers:
        layer.forward = partial(forward, layer)
    try:
        yield
    finally:
        for layer in layers:
            del layer.forward


def _in_float32(layer: nn.Module, x: Tensor) -> Tensor:
    with torch.autocast(x.device.type, enabled=False):
        y = type(layer).forward(layer, x.float())
    return y.to(x.dtype)


class Distributed:
    """The processes of a `torchrun` job, or the only process of an ordinary run."""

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
        """Whether this is the one process that logs, scores and writes files."""
        return self.rank == 0

    def wrap(self, module: nn.Module) -> nn.Module:
        """Return `module`, with its gradients averaged over the processes."""
        return module if self.size == 1 else self._accelerator.prepare_model(module)

    def barrier(self) -> None:
        """Wait until every process reaches this call."""
        self.mean(0)

    def mean(self, *values: float) -> list[float]:
        """Return the mean of each value over all processes, so that they all take the same decisions."""
        if self.size == 1:
            return list(values)
        return self._accelerator.reduce(torch.tensor(values, dtype=torch.float64, device=self.device), "mean").tolist()
