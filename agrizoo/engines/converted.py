"""A model's OpenVINO graph. A saved model is converted once, and after that needs no torch."""

from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from agrizoo.notes import log
from agrizoo.store.cache import cached
from agrizoo.store.folder import ModelFolder, checksum

if TYPE_CHECKING:
    from agrizoo.models.base import Network

GRAPH_FILES = ("model.xml", "model.bin")
_PACKAGE = Path(__file__).parent.parent


def converted(model: "ModelFolder | Network") -> tuple[bytes, ...]:
    """The contents of `GRAPH_FILES`. A module is never cached: no key could cover all that its owner may change."""
    if not isinstance(model, ModelFolder):
        from agrizoo.engines.conversion import convert

        return convert(model)

    def make() -> tuple[bytes, ...]:
        log.info("Converting the model for OpenVINO. Later runs skip this.")
        from agrizoo.weights.creating import load

        return converted(load(model))

    model.read_weights()  # Damaged weights are refused even where a converted copy could stand in.
    return cached(_cache_key(model), GRAPH_FILES, make)


def _cache_key(folder: ModelFolder) -> str:
    """Covers the spec with its weights' checksum, the libraries, and our code. Precision is chosen after it."""
    code = [path.read_bytes() for part in ("models", "engines") for path in sorted((_PACKAGE / part).rglob("*.py"))]
    return checksum(b"\0".join([f"{folder.spec.to_json()} {version('torch')} {version('openvino')}".encode(), *code]))
