"""A user's own network, beside the built-in ones: from `register_model`, from `file.py:factory`, or as a module."""

import inspect
import runpy
import sys
import traceback
from collections.abc import Callable
from dataclasses import replace
from inspect import Parameter
from typing import Any, overload

import torch
from torch import nn

from agrizoo import bands as band_names
from agrizoo import registry
from agrizoo.catalogue import OWN_CODE, Architecture
from agrizoo.errors import AgrizooError, UsageError, require_choice
from agrizoo.files import as_path
from agrizoo.models.base import Network
from agrizoo.models.custom import OwnNetwork
from agrizoo.spec import TASKS
from agrizoo.weights.build import default_spec

_MEANINGS = {
    **dict.fromkeys(["in_chans", "in_channels", "n_channels", "bands"], "in_chans"),
    **dict.fromkeys(["num_classes", "out_channels", "n_classes", "classes"], "num_classes"),
}
_names: dict[Callable[..., Any], str] = {}


@overload
def register_model[Factory: Callable[..., Any]](
    name: Factory, *, task: str | None = ..., size_multiple: int | None = ...
) -> Factory: ...
@overload
def register_model[Factory: Callable[..., Any]](
    name: str | None = ..., *, task: str | None = ..., size_multiple: int | None = ...
) -> Callable[[Factory], Factory]: ...
def register_model(name: Any = None, *, task: str | None = None, size_multiple: int | None = None) -> Any:
    """A decorator that registers a module class, or a function that returns a module.

    It is given the numbers of bands and of classes, if it takes them under one of their usual names, such as
    `in_chans` and `num_classes`. Its other parameters whose defaults are plain values become its arguments.

    Args:
        name: by default that of the class or function.
        task: `segmentation`, `classification` or `superres`. The shape of the output tells it; if given, it is checked.
        size_multiple: inputs are padded to a multiple of this. By default 32 for segmentation, and else 1.
    """
    require_choice("task", task or TASKS[0], TASKS)
    if size_multiple is not None and not 1 <= size_multiple <= 1024:
        raise UsageError(f"size_multiple must be from 1 to 1024, not {size_multiple}.")

    def register[Factory: Callable[..., Any]](factory: Factory) -> Factory:
        title = name if isinstance(name, str) else factory.__name__
        # Later, since a class cannot be built before its decorator returns: its code may use its name.
        registry.add(title, lambda: _describe(factory, title, task, size_multiple))
        _names[factory] = title
        return factory

    return register(name) if callable(name) else register


def register_file(reference: str) -> str:
    """Run the file of `file.py:factory`, register the factory unless the file did, and return its name."""
    file, _, name = reference.rpartition(":")
    path = as_path(file).absolute()
    if not path.is_file():
        raise UsageError(
            f"{reference}: write it as file.py:factory, with a file that exists and a function or class in it."
        )
    sys.path.append(str(path.parent))  # It may import the files beside it.
    try:
        defined = runpy.run_path(str(path))
        require_choice(f"factory in {file}", name, (key for key, value in defined.items() if callable(value)))
        if defined[name] not in _names:
            register_model(f"{path.name}:{name}")(defined[name])
        return registry.find(_names[defined[name]])[0].name
    except AgrizooError:
        raise
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        raise UsageError(f"{file}{f', line {lines[-1]}' if lines else ''}: {type(error).__name__}: {error}") from error


def as_network(module: nn.Module) -> Network:
    """`module`, with a spec. That of a plain module is a guess, good enough to measure it but not to predict with."""
    if isinstance(module, Network) and hasattr(module, "spec"):
        return module
    network = OwnNetwork(module, size_multiple=1)
    network.spec = replace(default_spec(_entry(type(module).__name__, network, None)), scale=network.scale)
    return network


def _describe(factory: Callable[..., Any], name: str, task: str | None, size_multiple: int | None) -> Architecture:
    own = inspect.signature(factory).parameters
    takes = {key: meaning for key, meaning in _MEANINGS.items() if key in own}
    if any(parameter.kind is Parameter.VAR_KEYWORD for parameter in own.values()):
        takes |= {meaning: meaning for meaning in _MEANINGS.values() if meaning not in takes.values()}

    def call(sizes: dict[str, int], arch_args: dict[str, Any]) -> object:
        return factory(**{key: sizes[meaning] for key, meaning in takes.items()}, **arch_args)

    def network(in_chans: int, num_classes: int, **arch_args: Any) -> OwnNetwork:
        outputs = num_classes or in_chans  # Super-resolution has no classes, and returns the bands.
        model = OwnNetwork(call({"in_chans": in_chans, "num_classes": outputs}, arch_args), in_chans, size_multiple)
        if model.outputs != outputs:
            raise UsageError(f"It has {model.outputs} outputs, where {outputs} were asked for.")
        return model

    network.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [Parameter(key, Parameter.KEYWORD_ONLY) for key in ("in_chans", "num_classes")]
        + [p.replace(kind=Parameter.KEYWORD_ONLY) for p in own.values() if p.name not in takes and _is_plain(p.default)]
    )
    usual = {"in_chans": 3, "num_classes": 2}
    usual |= {takes[key]: own[key].default for key in takes.keys() & own if isinstance(own[key].default, int)}
    with torch.random.fork_rng(devices=[]):  # so that a seed gives the same weights the first time as later
        example = OwnNetwork(
            call(usual, {}), usual["in_chans"] if "in_chans" in takes.values() else None, size_multiple
        )
    if task not in (None, example.task):
        raise UsageError(f"{name} is registered for {task}, but its output has the shape of {example.task}.")
    return _entry(name, example, network)


def _entry(name: str, example: OwnNetwork, network: Callable[..., Network] | None) -> Architecture:
    defaults: dict[str, Any] = {"bands": band_names.by_count(example.in_chans)}
    if example.task != "superres":
        defaults["num_classes"] = example.outputs
    return Architecture(name, example.task, name, network, OWN_CODE, defaults=defaults)


def _is_plain(value: object) -> bool:
    """Whether JSON can hold it."""
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, int | float | str)
