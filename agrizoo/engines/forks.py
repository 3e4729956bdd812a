"""Keep the engines working in a forked process, which has none of the threads that its parent started."""

import ctypes
import os
from collections.abc import Callable
from functools import cache


@cache
def after_fork(repair: Callable[[], object]) -> None:
    """Call a function in every process that is forked from now on. Windows has no fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=repair)


def never_free(inherited: object) -> None:
    """Keep an object until the process ends. A compiled graph would wait for its missing threads when it is freed."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))


def use_one_torch_thread() -> None:
    """Stop torch from waiting for its parent's OpenMP threads, as the workers of a DataLoader do."""
    import torch

    torch.set_num_threads(1)
