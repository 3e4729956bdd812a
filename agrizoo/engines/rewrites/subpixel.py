"""Choosing each pixel's class without making full-size logits.

Most networks end by enlarging a small map by a whole factor, which is slow for so few channels. A convolution of the
small map gives the same values, with the pixels of each cell as its channels. Only the mask is then unfolded.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from agrizoo.engines.graph import MAX_COMPARED, argmax_by_comparison, margins
from agrizoo.models.base import Network


class LastEnlargement(TorchFunctionMode):
    """Remembers the last resizing or transposed convolution in its block."""

    result: Tensor | None = None

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, arguments: Any = (), options: Any = None
    ) -> Any:
        options = options or {}
        result = function(*arguments, **options)
        if function in (F.interpolate, F.conv_transpose2d):
            self.function, self.arguments, self.options, self.result = function, arguments, options, result
        return result


class SubpixelHead(nn.Module):
    """From the small map to N x H x W class indices."""

    def __init__(self, filters: Tensor, biases: Tensor, factor: int) -> None:
        """`filters` is classes x factor^2 x channels x k x k."""
        super().__init__()
        self.factor, self.reach, self.leads = factor, filters.shape[-1] // 2, nn.ModuleList()
        for weight, bias in zip(margins(filters.unbind()), margins(biases.unbind()), strict=True):
            self.leads.append(nn.Conv2d(weight.shape[1], factor**2, weight.shape[-1]))
            self.leads[-1].load_state_dict({"weight": weight, "bias": bias.expand(factor**2)})

    def forward(self, small: Tensor, size: tuple[int, int]) -> Tensor:
        """`size` is the mask's. Taking it from `small` would change how a graph of free size rounds."""
        small = F.pad(small, [self.reach] * 4, mode="replicate") if self.reach else small
        # OpenVINO keeps channels last, and works quickest on long rows.
        classes = argmax_by_comparison([lead(small).permute(0, 2, 3, 1).flatten(1) for lead in self.leads])
        cells = classes.reshape(-1, size[1] // self.factor, self.factor, self.factor).transpose(1, 2)
        return cells.reshape(-1, *size)


class AlignedResizing(nn.Module):
    """The same, where corners are aligned. No two cells are alike there, but each axis is one matrix."""

    def forward(self, small: Tensor, size: tuple[int, int]) -> Tensor:
        down, across = (_stretching(old, new) for old, new in zip(small.shape[2:], size, strict=True))
        return argmax_by_comparison([down @ lead @ across.T for lead in margins(small.unbind(1))])


def _stretching(old: int, new: int) -> Tensor:
    places = torch.arange(old)
    identity = (places[:, None] == places).float()[None, None]
    return F.interpolate(identity, (new, old), mode="bilinear", align_corners=True)[0, 0]


def find_subpixel_head(network: Network) -> nn.Module | None:
    """What can stand in for a segmenter's last enlargement, if it ends in one that suits."""
    spec, side = network.spec, 2 * max(network.smallest_side, network.size_multiple)
    if spec.task != "segmentation" or spec.num_classes > MAX_COMPARED or not network.traces_exactly:
        return None
    with LastEnlargement() as last:
        logits = network.compute(torch.zeros(1, len(spec.bands), side, side))
    if logits is not last.result or logits._version:  # It must not have been changed in place since.
        return None
    factor = side // last.arguments[0].shape[-1]
    if last.function is F.interpolate:
        bilinear = last.options["mode"] == "bilinear"
        if bilinear and last.options["align_corners"]:
            return AlignedResizing()
        if (
            bilinear and not last.options["align_corners"] and factor > 1 and network.size_multiple % factor == 0
        ):  # Then it is that factor at every size.
            return SubpixelHead(_bilinear(spec.num_classes, factor), torch.zeros(spec.num_classes), factor)
        return None
    _, taps, bias, stride, padding, *_ = last.arguments
    if taps.shape[2:] != tuple(stride) or any(padding) or bias is None:
        return None
    return SubpixelHead(taps.flatten(2).permute(1, 2, 0)[..., None, None], bias, factor)


def _bilinear(classes: int, factor: int) -> Tensor:
    """What torch's own resizing makes of a cell and its eight neighbours, as filters."""
    impulses = torch.eye(9 * classes).view(-1, classes, 3, 3)
    centre = F.interpolate(impulses, scale_factor=factor, mode="bilinear")[..., factor:-factor, factor:-factor]
    return centre.reshape(classes, 3, 3, classes, factor**2).permute(3, 4, 0, 1, 2)
