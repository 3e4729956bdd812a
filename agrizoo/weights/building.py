"""From a spec to a network with fresh weights."""

import inspect
import json
from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from typing import Any

from agrizoo import registry
from agrizoo.architecture import Architecture
from agrizoo.bands import RGB, normalisation
from agrizoo.errors import UsageError, require_choice
from agrizoo.models.base import Network
from agrizoo.spec import About, ModelSpec, Resize, numbered_classes
from agrizoo.weights.tensors import head_digest

LARGEST_MAP = 4096
"""The side of the largest picture that a network works on at once."""
_TASK_DEFAULTS: dict[str, dict[str, Any]] = {
    "segmentation": {"num_classes": 1},  # one logit for two classes, as in Ulku's paper
    "classification": {"num_classes": 1000, "resize": Resize(224)},
    "superres": {"num_classes": 0, "classes": (), "tile": 256},
}


def default_spec(arch: Architecture) -> ModelSpec:
    """For colour photos, with ImageNet's normalisation unless the task or the architecture has its own."""
    fields: dict[str, Any] = {"bands": RGB} | _TASK_DEFAULTS[arch.task] | dict(arch.defaults)
    count = len(fields["bands"])
    mean, std = ((0.0,) * count, (1.0,) * count) if arch.task == "superres" else normalisation(fields["bands"])
    fields = {"mean": mean, "std": std, "classes": numbered_classes(fields["num_classes"])} | fields
    return ModelSpec(architecture=arch.name, task=arch.task, **fields)  # type: ignore[arg-type]


def forgotten(spec: ModelSpec) -> ModelSpec:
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
