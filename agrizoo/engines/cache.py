"""A model's OpenVINO graph. A saved model is converted once, and after that needs no torch.

A cache entry is a zip file, whose checksums show when it is damaged.
"""

import os
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_cache_path

from agrizoo.catalogue import ARCHITECTURES
from agrizoo.errors import OutputError
from agrizoo.log import log
from agrizoo.spec import ModelSpec
from agrizoo.store.folder import GRAPH_FILES, Graph, ModelFolder, checksum
from agrizoo.writing import remove_abandoned, replacing

if TYPE_CHECKING:
    from agrizoo.models.base import Network

_LIBRARIES = ("torch", "openvino", "timm", "torchvision", "segmentation-models-pytorch")
_PACKAGE = Path(__file__).parent.parent


def is_built_in(spec: ModelSpec) -> bool:
    return any(arch.name == spec.architecture for arch in ARCHITECTURES)


def converted(model: ModelFolder | Network) -> Graph:
    """A module or a user's own network is never cached: no key could cover its code."""
    if not isinstance(model, ModelFolder):
        from agrizoo.engines.convert import convert

        return convert(model)

    def make() -> Graph:
        from agrizoo.weights.create import load

        return converted(load(model))

    def make_once() -> Graph:
        log.info("Converting the model for OpenVINO. Later runs skip this.")
        return make()

    if not is_built_in(model.spec):
        return make()
    model.read_weights()  # Damaged weights are refused even where a converted copy could stand in.
    return Graph(*cached(_cache_key(model), GRAPH_FILES, make_once))


def _cache_key(folder: ModelFolder) -> str:
    """Covers the spec with its weights' checksum, the libraries, and our code. Precision is chosen after it."""
    code = [path.read_bytes() for part in ("models", "engines") for path in sorted((_PACKAGE / part).rglob("*.py"))]
    return checksum(b"\0".join([" ".join([folder.spec.to_json(), *map(version, _LIBRARIES)]).encode(), *code]))


def cached(key: str, names: tuple[str, ...], make: Callable[[], tuple[bytes, ...]]) -> tuple[bytes, ...]:
    """The files `names` kept under `key`, or else those from `make`, which are kept if that is possible."""
    entry = Path(os.environ.get("AGRIZOO_CACHE") or user_cache_path("agrizoo")) / f"{key}.zip"
    unreadable = (OSError, EOFError, KeyError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error)
    with suppress(*unreadable), zipfile.ZipFile(entry) as archive:
        return tuple(archive.read(name) for name in names)
    files = make()
    remove_abandoned(entry.parent)
    try:
        with replacing(entry) as partial, zipfile.ZipFile(partial, "w") as archive:
            for name, data in zip(names, files, strict=True):
                archive.writestr(name, data)
    except OutputError:
        log.info("Cannot write to %s, so each run converts again. Set AGRIZOO_CACHE to another folder.", entry.parent)
    return files
