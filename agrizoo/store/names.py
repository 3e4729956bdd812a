"""What a model's name refers to: an architecture, released weights or a saved folder."""

import os
from dataclasses import dataclass
from pathlib import Path

from agrizoo import registry
from agrizoo.errors import UnknownModelError, WeightsError
from agrizoo.files import FilePath, as_path
from agrizoo.notes import log
from agrizoo.registry import Architecture
from agrizoo.store.cards import architecture_card, weights_card
from agrizoo.store.folder import CONFIG, WEIGHTS, ModelFolder

BUNDLED = Path(__file__).parent.parent / "pretrained"


@dataclass(frozen=True)
class Source:
    name: str
    architecture: Architecture
    folder: ModelFolder | None
    """None for a bare architecture."""

    def card(self) -> str:
        return weights_card(self.folder.spec, self.name) if self.folder else architecture_card(self.architecture)


def resolve(name: FilePath) -> Source:
    """Look a name up. The registry comes first, so a folder called `lmffnet` is `./lmffnet`."""
    text = os.fspath(name)
    path = as_path(text)
    if isinstance(name, str):
        try:
            arch, released = registry.find(name)
            if (path / CONFIG).is_file():
                log.info("%s is a registered name. For the folder of that name, write ./%s.", name, name)
            return Source(released or arch.name, arch, ModelFolder.open(BUNDLED / released) if released else None)
        except UnknownModelError:
            if not name or (path.name == name and not os.path.exists(path)):  # noqa: PTH110 - Path.exists raises on a long name
                raise
    if path.name in (CONFIG, WEIGHTS):
        path = path.parent
    if not path.is_dir():
        raise UnknownModelError(f"{text} is not a folder. Pass a model folder, or a name from `agrizoo list`.")
    folder = ModelFolder.open(path)
    return Source(text, registry.find(folder.spec.architecture)[0], folder)


def with_default_tag(source: Source) -> Source:
    """For a bare architecture that has released weights, the default ones, with a note that says which."""
    if source.folder or not source.architecture.tags:
        return source
    default = resolve(source.architecture.released[0])
    log.info("Using %s, the default weights of %s.", default.name, source.name)
    return default


def trained_folder(source: Source) -> ModelFolder:
    """The trained weights that a source stands for. Random ones are refused."""
    folder = with_default_tag(source).folder
    if folder is None:
        released = ", ".join(registry.list_models(task=source.architecture.task, pretrained=True))
        raise WeightsError(f"{source.name} has no released weights. Train it with `agrizoo train`, or use {released}.")
    if not folder.spec.trained:
        raise WeightsError(
            f"{source.name} is untrained for its classes and bands, so its output would be noise. "
            "Train it with `agrizoo train`."
        )
    return folder
