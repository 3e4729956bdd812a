"""Looking up architectures and released weights by name, both built-in and registered by the user."""

import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import cache

from agrizoo.catalogue import ARCHITECTURES, Architecture
from agrizoo.errors import UnknownModelError, UsageError, require_choice, suggest
from agrizoo.spec import TASKS

TIMM = "timm:"


def _key(name: str) -> str:
    """Normalise a name, so that letter case, hyphens and underscores do not matter."""
    return name.strip().lower().replace("-", "").replace("_", "")


_BUILT_IN = {_key(arch.name): arch for arch in ARCHITECTURES}
_custom: dict[str, tuple[str, Callable[[], Architecture]]] = {}


def add(name: str, describe: Callable[[], Architecture]) -> None:
    """Register a custom network. `describe` is called on first use.

    It replaces an earlier network of the same name, so that a notebook cell can be run again.
    """
    if _key(name).partition(".")[0] in _BUILT_IN and ":" not in name:
        raise UsageError(f"'{name}' is a built-in name. Give yours another, as in register_model('my_{name}').")
    _custom[_key(name)] = name, cache(describe)


def is_built_in(architecture: str) -> bool:
    """Return whether the catalogue, or timm, has an architecture of exactly this name, as a spec spells it."""
    return is_timm(architecture) or any(arch.name == architecture for arch in ARCHITECTURES)


def is_timm(name: str) -> bool:
    """Return whether a name has the form `timm:NAME`. timm is asked whether it has one only when it is built."""
    return bool(re.fullmatch(rf"{TIMM}\w{{1,100}}", name, re.ASCII))


def list_models(pattern: str = "*", task: str | None = None, pretrained: bool = False) -> list[str]:
    """Return the architecture names that match a wildcard. With `pretrained`, return released weights instead."""
    if task is not None:
        require_choice("task", task, TASKS)
    names = [
        name
        for arch in ARCHITECTURES
        if task in (None, arch.task)
        for name in (arch.released if pretrained else [arch.name])
    ]
    if not pretrained:
        names += [name for name, describe in _custom.values() if task is None or describe().task == task]
    return sorted(
        name for name in names if any(fnmatchcase(_key(part), _key(pattern)) for part in (name, name.split(".")[0]))
    )


def find(name: str) -> tuple[Architecture, str | None]:
    """Return the architecture that `arch` or `arch.tag` names, and the tag if there is one."""
    if _key(name) in _custom:
        return _custom[_key(name)][1](), None
    timm_name, _, timm_tag = name.strip().lower().partition(".")
    if is_timm(timm_name):
        network, source = "any_timm:TimmClassifier", "Wightman, PyTorch Image Models (timm)"
        return Architecture(timm_name, "classification", timm_name, network, source, imagenet_backbone=True), (
            timm_tag or None
        )
    architecture, dot, tag_key = _key(name).partition(".")
    if arch := _BUILT_IN.get(architecture):
        tags = {_key(tag): tag for tag in arch.all_tags}
        if not dot or tag_key in tags:
            return arch, tags.get(tag_key)
    raise UnknownModelError(
        f"Unknown model '{name}'. {suggest(name.lower(), list_models() + list_models(pretrained=True))}"
    )
