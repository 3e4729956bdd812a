"""`save_model`: a model folder that says only what is still true of its weights."""

from dataclasses import replace
from pathlib import Path

from torch import nn

from agrizoo.files import FilePath, as_path
from agrizoo.models.base import Network, require_network
from agrizoo.spec import ModelSpec
from agrizoo.store.folder import checksum
from agrizoo.store.storing import write_folder
from agrizoo.weights.tensors import head_digest, to_bytes


def save_model(model: nn.Module, folder: FilePath) -> Path:
    """Write `config.json`, `model.safetensors` and a card, and return the folder.

    If the tensors have changed since they were scored, the scores and the record of training are dropped.
    """
    path = as_path(folder)
    write_folder(path, *spec_for(require_network(model)))
    return path


def spec_for(network: Network) -> tuple[ModelSpec, bytes]:
    """The spec that is true of its tensors as they are now, and those."""
    weights = to_bytes(network)
    spec, sha256 = network.spec, checksum(weights)
    if sha256 != spec.sha256:
        trained = spec.trained or head_digest(network) != network.fresh_head or not list(network.parameters())
        spec = replace(spec, trained=trained, scores=(), training=None, sha256=sha256)
    return spec, weights
