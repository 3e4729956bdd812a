"""From a spec to a network with fresh weights."""

import inspect
import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from typing import Any

from torch import Tensor, nn

from agrizoo import registry
from agrizoo.bands import RGB, normalisation
from agrizoo.catalogue import Architecture
from agrizoo.errors import UsageError, WeightsError, require_choice
from agrizoo.models.base import Network
from agrizoo.spec import About, ModelSpec, Resize, numbered_classes
from agrizoo.weights.save import head_digest

LARGEST_MAP = 4096
"""The side of the largest picture that a network works on at once."""
_TASK_DEFAULTS: dict[str, dict[str, Any]] = {
    "segmentation": {"num_classes": 1},  # one logit for two classes, as in Ulku's paper
    "classification": {"num_classes": 1000, "resize": Resize(224)},
    "superres": {"num_classes": 0, "classes": (), "tile": 256},
}
SPARE = 30_000_000
"""Some networks build a whole classifier, and keep a part."""


def default_spec(arch: Architecture) -> ModelSpec:
    """For colour photos, with ImageNet's normalisation unless the task or the architecture has its own."""
    fields: dict[str, Any] = {"bands": RGB} | _TASK_DEFAULTS[arch.task] | dict(arch.defaults)
    count = len(fields["bands"])
    mean, std = ((0.0,) * count, (1.0,) * count) if arch.task == "superres" else normalisation(fields["bands"])
    fields = {"mean": mean, "std": std, "classes": numbered_classes(fields["num_classes"])} | fields
    return ModelSpec(architecture=arch.name, task=arch.task, **fields)  # type: ignore[arg-type]


def untrained_spec(spec: ModelSpec) -> ModelSpec:
    """`spec` without all that it says of its weights."""
    return replace(spec, trained=False, about=About(), scores=(), training=None, sha256=None, ground_resolution_m=None)


def build(spec: ModelSpec) -> Network:
    """A fresh network. Its spec lists every argument, so that no later change of a default alters a saved model."""
    network = _constructor(registry.find(spec.architecture)[0])
    parameters = inspect.signature(network).parameters
    from_spec = {
        "in_chans": len(spec.bands),
        "bands": spec.bands,
        "num_classes": spec.num_classes,
        "classes": spec.classes,
    }
    defaults = {name: parameter.default for name, parameter in parameters.items() if name not in from_spec}
    for argument in spec.arch_args:
        require_choice(f"{spec.architecture} argument", argument, defaults)
    try:
        arch_args = json.loads(json.dumps(defaults | spec.arch_args))
        model = network(**{name: value for name, value in from_spec.items() if name in parameters}, **arch_args)
    except (TypeError, ValueError, RuntimeError, AttributeError) as error:
        given = f" with {spec.arch_args}" if spec.arch_args else ""
        raise UsageError(f"Cannot build {spec.architecture}{given}: {error}") from error
    side = spec.resize.size if spec.resize else spec.tile
    if side * model.inner_scale > LARGEST_MAP:
        raise UsageError(
            f"{spec.architecture} would enlarge {side} px past the limit of {LARGEST_MAP}. Make it smaller."
        )
    model.spec = replace(spec, arch_args=arch_args, scale=model.scale)
    model.fresh_head = head_digest(model)
    return model


def _constructor(arch: Architecture) -> Callable[..., Network]:
    if not arch.built_in:
        return arch.network
    module, _, name = arch.network.partition(":")
    return getattr(import_module(f"agrizoo.models.{arch.task}.{module}"), name)


@contextmanager
def within_budget(stored_bytes: int, source: str) -> Iterator[None]:
    """Stops at the first layer too many, whose memory is not yet touched. A stored value takes two bytes at least."""
    left, thread = stored_bytes + SPARE, threading.get_ident()

    def count(layer: nn.Module, name: str, weight: Tensor | None) -> None:
        nonlocal left
        if weight is not None and threading.get_ident() == thread:
            left -= max(1000, weight.numel())  # so that countless tiny layers end too
            if left < 0:
                raise WeightsError(f"{source} asks for a network far larger than its weights. Get the model again.")

    with nn.modules.module.register_module_parameter_registration_hook(count):
        yield
