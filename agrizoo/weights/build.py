"""Building a randomly initialised network from a spec."""

import inspect
import json
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

from torch import Size, Tensor, nn

from agrizoo import registry
from agrizoo.bands import RGB, normalisation
from agrizoo.catalogue import Architecture
from agrizoo.errors import UsageError, WeightsError, require_choice
from agrizoo.models.base import Network
from agrizoo.models.layers.widths import narrow
from agrizoo.spec import About, ModelSpec, Resize, numbered_classes
from agrizoo.store.folder import checksum

MAX_INNER_SIDE = 4096
"""The largest side that an input may be upscaled to inside a network."""
_TASK_DEFAULTS: dict[str, dict[str, Any]] = {
    "segmentation": {"num_classes": 1},  # one logit for two classes, as in Ulku's paper
    "classification": {"num_classes": 1000, "resize": Resize(224)},
    "superres": {"num_classes": 0, "classes": (), "tile": 256},
}
EXTRA_PARAMETERS = 30_000_000
"""The allowance for networks that build a whole classifier and then keep only a part of it."""


def default_spec(arch: Architecture) -> ModelSpec:
    """Return the spec of a new model: RGB with ImageNet normalisation, unless its task or architecture differs."""
    fields: dict[str, Any] = {"bands": RGB} | _TASK_DEFAULTS[arch.task] | dict(arch.defaults)
    count = len(fields["bands"])
    mean, std = ((0.0,) * count, (1.0,) * count) if arch.task == "superres" else normalisation(fields["bands"])
    fields = {"mean": mean, "std": std, "classes": numbered_classes(fields["num_classes"])} | fields
    return ModelSpec(architecture=arch.name, task=arch.task, **fields)  # type: ignore[arg-type]


def untrained_spec(spec: ModelSpec) -> ModelSpec:
    """Return `spec` without anything that describes its weights."""
    return replace(
        spec,
        trained=False,
        pretrained_backbone=False,
        about=About(),
        scores=(),
        training=None,
        sha256=None,
        domain=None,
        seen="",
        ground_resolution_m=None,
    )


def build(spec: ModelSpec) -> Network:
    """Build a randomly initialised network.

    Its spec lists every argument, so that a later change of a default cannot alter a saved model.
    """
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
        for name, width in (spec.pruned or {}).items():
            narrow(model.get_submodule(name), width)
    except (TypeError, ValueError, RuntimeError, AttributeError) as error:
        given = f" with {spec.arch_args}" if spec.arch_args else ""
        raise UsageError(f"Cannot build {spec.architecture}{given}: {error}") from error
    side = spec.input_size
    if side * model.inner_scale > MAX_INNER_SIDE:
        raise UsageError(
            f"{spec.architecture} would upscale {side} px beyond the limit of {MAX_INNER_SIDE}. Use a smaller size."
        )
    if spec.sha256:  # Saved weights do not gain the arguments that were added after them.
        arch_args = {name: value for name, value in arch_args.items() if name in spec.arch_args}
    model.spec = replace(spec, arch_args=arch_args, scale=model.scale)
    model.build = build
    model.initial_head_digest, model.built_shapes = head_digest(model), parameter_shapes(model)
    model.initial_body_digest = body_digest(model)
    return model


def head_digest(model: Network) -> str:
    """Return a hash that changes when the head is trained, but not when the model is run or cast to float16."""
    return _digest(weight for layer in model.head() or [model] for weight in layer.parameters())


def body_digest(model: Network) -> str:
    """Return a hash of the weights outside the head. It takes a few values of each tensor, so that it is quick."""
    head = {weight for layer in model.head() for weight in layer.parameters()}
    return _digest(weight.flatten()[:16] for weight in model.parameters() if weight not in head)


def _digest(weights: Iterable[Tensor]) -> str:
    stored = (weight for weight in weights if not weight.is_meta)
    return checksum(b"".join(weight.detach().cpu().half().numpy().tobytes() for weight in stored))


def parameter_shapes(model: nn.Module) -> list[Size]:
    return [weight.shape for weight in model.parameters()]


def _constructor(arch: Architecture) -> Callable[..., Network]:
    if not arch.built_in:
        return arch.network
    module, _, name = arch.network.partition(":")
    network = getattr(import_module(f"agrizoo.models.{arch.task}.{module}"), name)
    return partial(network, arch.name.removeprefix(registry.TIMM)) if registry.is_timm(arch.name) else network


@contextmanager
def limit_parameters(stored_bytes: int, source: str) -> Iterator[None]:
    """Raise a WeightsError if the block builds a network far larger than a weights file of this size.

    The limit is one parameter per byte plus `EXTRA_PARAMETERS`, and a stored value takes at least two bytes. It stops
    at the first layer over the limit, before that layer's memory is touched.
    """
    remaining, thread = stored_bytes + EXTRA_PARAMETERS, threading.get_ident()

    def count(layer: nn.Module, name: str, weight: Tensor | None) -> None:
        nonlocal remaining
        if weight is not None and threading.get_ident() == thread:
            remaining -= max(1000, weight.numel())  # The minimum also limits the number of tiny layers.
            if remaining < 0:
                raise WeightsError(f"{source} asks for a network far larger than its weights. Get the model again.")

    with nn.modules.module.register_module_parameter_registration_hook(count):
        yield
