"""A function for each architecture: `agrizoo.reslmffnet`, and its `torch.hub` entry point."""

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

from agrizoo import registry
from agrizoo.models.base import Network
from agrizoo.weights.creating import create_model

Factory = Callable[..., Network]


@cache
def factory(name: str) -> Factory:
    def create(pretrained: bool | None = None, **options: Any) -> Network:
        return create_model(name, pretrained, **options)

    return _describe(create, name, "Its weights are fresh unless pretrained=True.")


def hub_entry(name: str) -> Factory:
    def create(pretrained: bool | None = None, **options: Any) -> Network:
        if pretrained is None:
            pretrained = bool(registry.find(name)[0].tags)
            if not pretrained:
                warnings.warn(f"{name} has no released weights, so these are random.", stacklevel=2)
        return create_model(name, pretrained, **options)

    return _describe(create, name, "It has its default weights, if any are released, unless pretrained=False.")


def _describe(function: Factory, name: str, weights: str) -> Factory:
    arch, _ = registry.find(name)
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"{arch.title} ({arch.source}).\n\n{weights} Other arguments go to agrizoo.create_model."
    return function
