"""Caches OpenVINO graphs on disk, so that a saved model is converted once, and later runs need no torch.

A cache entry is a zip file, whose checksums show when it is damaged.
"""

import gc
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_cache_path

from agrizoo.errors import OutputError
from agrizoo.log import log
from agrizoo.registry import is_built_in
from agrizoo.store.folder import GRAPH_FILES, Graph, ModelFolder, checksum
from agrizoo.writing import remove_abandoned, replacing

if TYPE_CHECKING:
    from agrizoo.models.base import Network

_LIBRARIES = ("torch", "openvino", "timm", "torchvision", "segmentation-models-pytorch")
_PACKAGE = Path(__file__).parent.parent


def converted(model: ModelFolder | Network) -> Graph:
    """Return a model's OpenVINO graph. A module or a user's own network is never cached: no key covers its code."""
    if not isinstance(model, ModelFolder) or not is_built_in(model.spec.architecture):
        return _convert(model)

    def convert_once() -> Graph:
        log.info("Converting the model for OpenVINO. Later runs skip this.")
        return _convert(model)

    model.read_weights()  # Damaged weights are refused, even if the cache has their graph.
    return Graph(*cached(_cache_key(model), GRAPH_FILES, convert_once))


def _convert(model: ModelFolder | Network) -> Graph:
    with _garbage_collection_paused():
        from agrizoo.engines.convert import convert
        from agrizoo.weights.create import load

        return convert(load(model) if isinstance(model, ModelFolder) else model)


@contextmanager
def _garbage_collection_paused() -> Iterator[None]:
    """Importing torch and tracing create many long-lived objects, which the collector would scan again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _cache_key(folder: ModelFolder) -> str:
    """Hash the spec with its weights' checksum, the libraries' versions, and the code that shapes a graph.

    The precision is not part of the key, because it is chosen when a graph is compiled.
    """
    code = [path.read_bytes() for part in ("models", "engines") for path in sorted((_PACKAGE / part).rglob("*.py"))]
    return checksum(b"\0".join([" ".join([folder.spec.to_json(), *map(version, _LIBRARIES)]).encode(), *code]))


def cached(key: str, names: tuple[str, ...], make: Callable[[], tuple[bytes, ...]]) -> tuple[bytes, ...]:
    """Return the files `names` that are stored under `key`. If there are none, call `make` and try to store them."""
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
