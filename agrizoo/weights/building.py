"""From a spec to a network with fresh weights."""

import inspect
import json
from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from typing import Any

from agrizoo import registry
from agrizoo.bands import RGB
from agrizoo.errors import UsageError, require_choice
from agrizoo.models.base import Network
from agrizoo.registry import Architecture
from agrizoo.spec import About, ModelSpec, numbered_classes
from agrizoo.weights.tensors import head_digest


def default_spec(arch: Architecture) -> ModelSpec:
    """Colour photos with ImageNet's normalisation, and one logit for two classes as in Ulku's paper."""
    return ModelSpec(
        architecture=arch.name,
        task=arch.task,  # type: ignore[arg-type]
        bands=RGB,
        mean=(0.485, 0.456, 0.406),
        std=(0.229, 0.224, 0.225),
        classes=numbered_classes(1),
        num_classes=1,
    )


def forgotten(spec: ModelSpec) -> ModelSpec:
    """`spec` without all that it says of its weights."""
    return replace(spec, trained=False, about=About(), scores=(), training=None, sha256=None, ground_resolution_m=None)


def build(spec: ModelSpec) -> Network:
    """A fresh network. Its spec lists every argument, so that no later change of a default alters a saved model."""
    module, _, name = registry.find(spec.architecture)[0].network.partition(":")
    network: Callable[..., Network] = getattr(import_module(f"agrizoo.models.{module}"), name)
    parameters = list(inspect.signature(network).parameters.values())[2:]
    defaults: dict[str, Any] = {parameter.name: parameter.default for parameter in parameters}
    for argument in spec.arch_args:
        require_choice(f"{spec.architecture} argument", argument, defaults)
    try:
        arch_args = json.loads(json.dumps(defaults | spec.arch_args))
        model = network(len(spec.bands), spec.num_classes, **arch_args)
    except (TypeError, ValueError) as error:
        raise UsageError(f"Cannot build {spec.architecture} with {spec.arch_args}: {error}") from error
    model.spec = replace(spec, arch_args=arch_args)
    model.fresh_head = head_digest(model)
    return model
