"""A model's OpenVINO graph. A saved model is converted once, and after that needs no torch."""

from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from agrizoo.catalogue import ARCHITECTURES
from agrizoo.notes import log
from agrizoo.spec import ModelSpec
from agrizoo.store.cache import cached
from agrizoo.store.folder import GRAPH_FILES, Graph, ModelFolder, checksum

if TYPE_CHECKING:
    from agrizoo.models.base import Network

_LIBRARIES = ("torch", "openvino", "timm", "torchvision", "segmentation-models-pytorch")
_PACKAGE = Path(__file__).parent.parent


def is_built_in(spec: ModelSpec) -> bool:
    return any(arch.name == spec.architecture for arch in ARCHITECTURES)


def converted(model: "ModelFolder | Network") -> Graph:
    """A module or a user's own network is never cached: no key could cover its code."""
    if not isinstance(model, ModelFolder):
        from agrizoo.engines.conversion import convert

        return convert(model)

    def make() -> Graph:
        from agrizoo.weights.creating import load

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
