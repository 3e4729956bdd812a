"""A network's tensors as safetensors bytes, and back."""

import safetensors.torch
import torch
from torch import Tensor, nn

from agrizoo.errors import WeightsError
from agrizoo.models.base import Network
from agrizoo.store.folder import checksum


def to_bytes(model: Network) -> bytes:
    """The same bytes for the same values, whatever their device, layout or floating-point type."""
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
    """Round the filters to float16 values, which halves their file. Vectors stay: variances near float16's limit."""
    for weight in model.parameters():
        if weight.ndim > 1:
            weight.copy_(weight.half())


def from_bytes(data: bytes, source: str) -> dict[str, Tensor]:
    try:
        return safetensors.torch.load(data)
    except safetensors.SafetensorError as error:
        raise WeightsError(f"{source} is not a safetensors file ({error}).") from error


def load_strictly(module: nn.Module, tensors: dict[str, Tensor], complaint: str) -> None:
    """Every tensor must be there, with its shape, and no other."""
    found, wanted = ({(name, t.shape) for name, t in state.items()} for state in (tensors, module.state_dict()))
    if misfits := sorted({name for name, _ in found ^ wanted}):
        raise WeightsError(
            f"{complaint}: {len(misfits)} tensors differ, such as {misfits[0]}. "
            "Keep its arguments, or pass pretrained=False."
        )
    module.load_state_dict(tensors, strict=True)


def head_digest(model: Network) -> str:
    """Changes when the head learns, but not when the model is merely run or cast to float16."""
    weights = [weight.detach().cpu().half() for layer in model.head() or [model] for weight in layer.parameters()]
    return checksum(b"".join(weight.numpy().tobytes() for weight in weights))
