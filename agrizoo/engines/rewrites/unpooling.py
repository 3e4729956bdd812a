"""Remask 2x2 max pooling with indices, and max unpooling, with operations that OpenVINO has and runs fast."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from agrizoo.models.layers.resample import pad_to

_WINDOW = {"kernel_size": 2, "stride": 2, "padding": 0}


def _upsample(x: Tensor) -> Tensor:
    return F.interpolate(x, scale_factor=2, mode="nearest")


class _Pool(nn.Module):
    """Returns a mask instead of indices. The mask is 1 at each window's first maximum, as in torch."""

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        pooled = F.max_pool2d(x, 2)
        height, width = 2 * pooled.shape[2], 2 * pooled.shape[3]
        priority = torch.tensor([[[[4.0, 3.0], [2.0, 1.0]]]]).repeat(1, 1, pooled.shape[2], pooled.shape[3])
        is_maximum = x[..., :height, :width] >= _upsample(pooled)
        rank = is_maximum.to(x.dtype) * priority
        return pooled, (rank >= _upsample(F.max_pool2d(rank, 2))).to(x.dtype)


class _Unpool(nn.Module):
    """Writes each value where the mask from `_Pool` is 1."""

    def forward(self, x: Tensor, mask: Tensor, output_size: torch.Size | None = None) -> Tensor:
        x = _upsample(x) * mask
        return x if output_size is None else pad_to(x, output_size)


def replace_unpooling(network: nn.Module) -> None:
    """Replace the layers in place."""
    for name, layer in list(network.named_modules()):
        pools = isinstance(layer, nn.MaxPool2d) and layer.return_indices and not layer.ceil_mode
        if pools or isinstance(layer, nn.MaxUnpool2d):
            settings = vars(layer)
            if all(settings[key] in (value, (value, value)) for key, value in _WINDOW.items()):
                network.set_submodule(name, _Pool() if pools else _Unpool())
