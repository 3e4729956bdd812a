"""Resolving a model name to an architecture, released weights, a saved folder or a Hub repository."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agrizoo import registry
from agrizoo.catalogue import Architecture
from agrizoo.errors import UnknownModelError, WeightsError
from agrizoo.files import FilePath, as_path, read_text
from agrizoo.log import log
from agrizoo.store.cards import architecture_card, weights_card
from agrizoo.store.folder import BUNDLED, CONFIG, GRAPH_FILES, WEIGHTS, ModelFolder
from agrizoo.store.hub import PREFIX, Repository

if TYPE_CHECKING:
    from torch import nn


type ModelLike = FilePath | nn.Module


@dataclass(frozen=True)
class Source:
    """What a model name refers to."""

    name: str
    architecture_name: str
    folder: ModelFolder | None = None
    """The folder with its weights. It is None for an architecture without weights."""
    backbone_only: bool = False
    """Whether only its backbone has pretrained weights."""

    def architecture(self) -> Architecture:
        """Look up the architecture. This is done on demand, so a folder can be shown and pushed without it."""
        try:
            arch, _ = registry.find(self.architecture_name)
        except UnknownModelError:
            raise WeightsError(
                f"{self.name}: its network, '{self.architecture_name}', is not built in, and a model's files never run "
                "code. Name it with --network FILE.py:FACTORY (agrizoo.register_model in Python), or upgrade agrizoo."
            ) from None
        if self.folder and self.folder.spec.task != arch.task:
            raise WeightsError(f"{self.name} is for {self.folder.spec.task}, but {arch.name} is for {arch.task}.")
        return arch

    def card(self) -> str:
        return weights_card(self.folder.spec, self.name) if self.folder else architecture_card(self.architecture())


def resolve(name: FilePath) -> Source:
    """Look up a name. Registered names come first, so a folder called `lmffnet` must be written `./lmffnet`."""
    text = os.fspath(name)
    path = as_path(text)
    if isinstance(name, str):
        if name.startswith(PREFIX):
            return _saved(name, ModelFolder.pull(Repository.parse(name)))
        try:
            source = _registered(*registry.find(name))
            if (path / CONFIG).is_file():
                log.info("%s is a registered name. For the folder of that name, write ./%s.", name, name)
            return source
        except UnknownModelError:
            if not name or (path.name == name and not os.path.exists(path)):  # noqa: PTH110 - Path.exists raises on a long name
                raise
    if path.name in (CONFIG, WEIGHTS, *GRAPH_FILES):
        path = path.parent
    if not path.is_dir():
        raise UnknownModelError(
            f"{text} is not a folder. Pass a model folder, a name from `agrizoo list`, or {PREFIX}org/repo."
        )
    return _saved(text, ModelFolder.open(_current_snapshot(path) or path))


def _current_snapshot(path: Path) -> Path | None:
    """If a folder is a repository in the Hub's cache, return the snapshot of its main branch, or its only one."""
    snapshots, branch = sorted(path.glob("snapshots/*")), path / "refs" / "main"
    if (path / CONFIG).exists():
        return None
    if branch.is_file():
        snapshots = [snapshot for snapshot in snapshots if snapshot.name == read_text(branch).strip()]
    return snapshots[0] if len(snapshots) == 1 else None


def _registered(arch: Architecture, tag: str | None) -> Source:
    name = f"{arch.name}.{tag}" if tag else arch.name
    if tag is None or tag not in arch.tags:
        return Source(name, arch.name, backbone_only=tag is not None)
    location = arch.tags[tag]
    folder = ModelFolder.open(BUNDLED / name, Repository.parse(location) if isinstance(location, str) else None)
    if isinstance(location, Mapping):
        folder = replace(
            folder, parts=tuple((module, trained_folder(resolve(part))) for module, part in location.items())
        )
    return Source(name, arch.name, folder)


def _saved(name: str, folder: ModelFolder) -> Source:
    return Source(name, folder.spec.architecture, folder)


def with_default_tag(source: Source, arch_args: Mapping[str, Any] = {}, allow_backbone: bool = True) -> Source:
    """Choose weights for an architecture that was named without a tag, and log the choice.

    The order of preference is: its first released weights with these `arch_args`, its backbone, and its first
    released weights. Any other source is returned unchanged.
    """
    arch = source.architecture()
    if source.name != arch.name or source.folder or not arch.all_tags:
        return source
    choices = [_registered(arch, tag) for tag in (arch.all_tags if allow_backbone else arch.tags)]
    fitting = (each for each in choices if not each.folder or arch_args.items() <= each.folder.spec.arch_args.items())
    default = next(fitting, choices[0])
    log.info("Using %s, the default weights of %s.", default.name, source.name)
    return default


def trained_folder(source: Source, arch_args: Mapping[str, Any] = {}) -> ModelFolder:
    """Return the folder of trained weights that a source stands for. Untrained weights raise a WeightsError."""
    arch = source.architecture()
    folder = with_default_tag(source, arch_args, allow_backbone=False).folder if arch.tags else source.folder
    if folder is None and not source.backbone_only:
        others = ", ".join(registry.list_models(task=arch.task, pretrained=True))
        fix = f"Train it, or use {others}." if others else "Train it first."
        if arch.backbone_tag:
            fix += f" {arch.name}.{arch.backbone_tag} has a pretrained backbone to start from."
        raise WeightsError(f"{source.name} has no released weights. {fix}")
    if folder is None or not folder.spec.trained:
        raise WeightsError(
            f"{source.name} is untrained for its classes and bands, so its output would be noise. Train it first."
        )
    return folder
