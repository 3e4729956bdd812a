"""2x2 max pooling with indices, and unpooling, in operations that OpenVINO has and runs quickly."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_WINDOW = {"kernel_size": 2, "stride": 2, "padding": 0}


def _doubled(x: Tensor) -> Tensor:
    return F.interpolate(x, scale_factor=2, mode="nearest")


class _Pool(nn.Module):
    """In place of indices it gives a map that is 1 at each window's first maximum, as torch breaks ties."""

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        pooled = F.max_pool2d(x, 2)
        height, width = 2 * pooled.shape[2], 2 * pooled.shape[3]
        priority = torch.tensor([[[[4.0, 3.0], [2.0, 1.0]]]]).repeat(1, 1, pooled.shape[2], pooled.shape[3])
        rank = (x[..., :height, :width] >= _doubled(pooled)) * priority
        return pooled, (rank >= _doubled(F.max_pool2d(rank, 2))).to(x.dtype)


class _Unpool(nn.Module):
    def forward(self, x: Tensor, places: Tensor, output_size: torch.Size | None = None) -> Tensor:
        x = _doubled(x) * places
        return x if output_size is None else F.pad(x, (0, output_size[-1] % 2, 0, output_size[-2] % 2))


def replace_unpooling(graph: nn.Module) -> None:
    """Swap the layers in place."""
    for name, layer in list(graph.named_modules()):
        pools = isinstance(layer, nn.MaxPool2d) and layer.return_indices and not layer.ceil_mode
        if pools or isinstance(layer, nn.MaxUnpool2d):
            settings = vars(layer)
            if all(settings[key] in (value, (value, value)) for key, value in _WINDOW.items()):
                graph.set_submodule(name, _Pool() if pools else _Unpool())
