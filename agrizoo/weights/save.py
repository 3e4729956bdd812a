"""Saving a model, and converting its tensors to and from the bytes of a weights file."""

from dataclasses import replace
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from agrizoo.errors import WeightsError
from agrizoo.files import FilePath, as_path
from agrizoo.models.base import Network
from agrizoo.spec import ModelSpec
from agrizoo.store.folder import checksum, write_folder
from agrizoo.weights.build import head_digest
from agrizoo.weights.modules import require_network, require_rebuildable


def save_model(model: nn.Module, folder: FilePath) -> Path:
    """Write `config.json`, `model.safetensors` and a card, and return the folder.

    If the tensors have changed since they were scored, the scores, the record of training and the statistics for the
    input check are dropped. A module from `torch.compile` or `DistributedDataParallel` is saved without its wrapper.
    """
    path, network = as_path(folder), require_network(model)
    require_rebuildable(network)
    write_folder(path, *spec_for(network))
    return path


def spec_for(network: Network) -> tuple[ModelSpec, bytes]:
    """Return a spec that is valid for the network's current tensors, and the bytes of its weights file."""
    weights = to_bytes(network)
    spec, sha256 = network.spec, checksum(weights)
    if sha256 != spec.sha256:
        trained = spec.trained or head_digest(network) != network.initial_head_digest or not list(network.parameters())
        spec = replace(spec, trained=trained, scores=(), training=None, domain=None, sha256=sha256)
    return spec, weights


def to_bytes(model: Network) -> bytes:
    """Serialise the tensors. Equal values give equal bytes, whatever their device, layout or floating-point type."""
    return safetensors.torch.save({name: _stored(name, tensor) for name, tensor in model.stored().state_dict().items()})


def _stored(name: str, tensor: Tensor) -> Tensor:
    tensor = tensor.detach().to("cpu", copy=True).contiguous()
    if not tensor.is_floating_point():
        return tensor
    if not tensor.isfinite().all():
        raise WeightsError(f"{name} holds values that are not finite, so the model is not saved.")
    lossless = tensor.ndim > 1 and torch.equal(tensor.half().float(), tensor.float())
    return tensor.half() if lossless else tensor.float()


@torch.no_grad()
def round_for_storage(model: Network) -> None:
    """Round the weights to float16 values, which halves the size of their file.

    One-dimensional tensors are not rounded, because BatchNorm variances can come close to the limit of float16.
    Nor are frozen weights, which must not change.
    """
    for weight in model.parameters():
        if weight.ndim > 1 and weight.requires_grad:
            weight.copy_(weight.half())


def from_bytes(data: bytes, source: str) -> dict[str, Tensor]:
    try:
        return safetensors.torch.load(data)
    except safetensors.SafetensorError as error:
        raise WeightsError(f"{source} is not a safetensors file ({error}).") from error


def load_strictly(module: nn.Module, tensors: dict[str, Tensor], message: str) -> None:
    """Load tensors that must match the module's exactly, by name and shape. `message` starts the error."""
    found, wanted = ({(name, t.shape) for name, t in state.items()} for state in (tensors, module.state_dict()))
    if mismatched := sorted({name for name, _ in found ^ wanted}):
        raise WeightsError(
            f"{message}: {len(mismatched)} tensors differ, such as {mismatched[0]}. "
            "Keep its arguments, or pass pretrained=False."
        )
    module.load_state_dict(tensors, strict=True)
