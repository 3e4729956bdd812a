"""Custom networks, given by `register_model`, as `file.py:factory` or as a module."""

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
from agrizoo.models.custom import CustomNetwork
from agrizoo.spec import TASKS
from agrizoo.weights.build import default_spec
from agrizoo.weights.modules import require_network, unwrap

_PARAMETER_ALIASES = {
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
    """Register a module class, or a function that returns a module. Use it as a decorator.

    It receives the numbers of bands and classes if it has parameters with the usual names, such as `in_chans` and
    `num_classes`. Its other parameters become architecture arguments if their defaults are JSON values.

    Args:
        name: the name to register. By default it is the name of the class or function.
        task: `segmentation`, `classification` or `superres`. It is inferred from the output shape. If given, it is
            checked.
        size_multiple: inputs are padded to a multiple of this. The default is 32 for segmentation, and 1 otherwise.
    """
    require_choice("task", task or TASKS[0], TASKS)
    if size_multiple is not None and not 1 <= size_multiple <= 1024:
        raise UsageError(f"size_multiple must be from 1 to 1024, not {size_multiple}.")

    def register[Factory: Callable[..., Any]](factory: Factory) -> Factory:
        title = name if isinstance(name, str) else factory.__name__
        # Describe it lazily. A class whose code uses its own name cannot be built before its decorator returns.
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
    except (Exception, SystemExit) as error:  # A script may parse its arguments, and exit, when it is run.
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        raise UsageError(f"{file}{f', line {lines[-1]}' if lines else ''}: {type(error).__name__}: {error}") from error


def as_network(module: nn.Module) -> Network:
    """Return `module` with a spec. For a plain module the spec is a guess, fit for benchmarks but not predictions."""
    module = unwrap(module)
    if isinstance(module, Network) and hasattr(module, "spec"):
        return require_network(module)
    network = CustomNetwork(module, size_multiple=1)
    network.spec = replace(default_spec(_entry(type(module).__name__, network, None)), scale=network.scale)
    return network


def _describe(factory: Callable[..., Any], name: str, task: str | None, size_multiple: int | None) -> Architecture:
    """Make a catalogue entry for a factory, by building one example and looking at its output."""
    parameters = inspect.signature(factory).parameters
    takes = {key: standard for key, standard in _PARAMETER_ALIASES.items() if key in parameters}
    if any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters.values()):
        takes |= {standard: standard for standard in _PARAMETER_ALIASES.values() if standard not in takes.values()}

    def call(sizes: dict[str, int], arch_args: dict[str, Any]) -> object:
        return factory(**{key: sizes[standard] for key, standard in takes.items()}, **arch_args)

    def network(in_chans: int, num_classes: int, **arch_args: Any) -> CustomNetwork:
        outputs = num_classes or in_chans  # Super-resolution has no classes, and returns the bands.
        model = CustomNetwork(call({"in_chans": in_chans, "num_classes": outputs}, arch_args), in_chans, size_multiple)
        if model.outputs != outputs:
            raise UsageError(f"It has {model.outputs} outputs, where {outputs} were asked for.")
        return model

    network.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [Parameter(key, Parameter.KEYWORD_ONLY) for key in ("in_chans", "num_classes")]
        + [
            p.replace(kind=Parameter.KEYWORD_ONLY)
            for p in parameters.values()
            if p.name not in takes and _is_json_value(p.default)
        ]
    )
    example_sizes = {"in_chans": 3, "num_classes": 2}
    example_sizes |= {
        takes[key]: parameters[key].default
        for key in takes.keys() & parameters
        if isinstance(parameters[key].default, int)
    }
    with torch.random.fork_rng(devices=[]):  # The example must not use up the user's random numbers.
        example = CustomNetwork(
            call(example_sizes, {}), example_sizes["in_chans"] if "in_chans" in takes.values() else None, size_multiple
        )
    if task not in (None, example.task):
        raise UsageError(f"{name} is registered for {task}, but its output has the shape of {example.task}.")
    return _entry(name, example, network)


def _entry(name: str, example: CustomNetwork, network: Callable[..., Network] | None) -> Architecture:
    defaults: dict[str, Any] = {"bands": band_names.by_count(example.in_chans)}
    if example.task != "superres":
        defaults["num_classes"] = example.outputs
    return Architecture(name, example.task, name, network, OWN_CODE, defaults=defaults)


def _is_json_value(value: object) -> bool:
    """Return whether JSON can hold the value."""
    if isinstance(value, list | tuple):
        return all(map(_is_json_value, value))
    return value is None or isinstance(value, int | float | str)
