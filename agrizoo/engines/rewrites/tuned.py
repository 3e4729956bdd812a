"""The module that is converted for OpenVINO."""

import torch
from torch import Tensor
from torch.nn import functional as F

from agrizoo.engines.choosing import choose_precision
from agrizoo.engines.graph import PixelsToResult
from agrizoo.engines.rewrites.cells import LastEnlargement, find_cells
from agrizoo.engines.rewrites.layouts import keep_channels_last
from agrizoo.engines.rewrites.lmffnet import tune_lmffnet
from agrizoo.engines.rewrites.unpooling import replace_unpooling
from agrizoo.models.base import Network
from agrizoo.models.segmentation.lmffnet import LMFFNet


class Tuned(PixelsToResult):
    """Takes N x H x W x C values from 0 to 255, of any type. OpenVINO itself folds BatchNorm and the gain."""

    @torch.no_grad()
    def __init__(self, network: Network) -> None:
        """Take over `network`, which is in eval mode and float32 on the CPU."""
        super().__init__(network)
        replace_unpooling(network)
        keep_channels_last(network)
        if isinstance(network, LMFFNet):
            tune_lmffnet(network)
        self.cells = find_cells(network)
        # Shifted whole numbers would all round the same way in bfloat16, and tint the image. Scaled first, they do not.
        shift, usual = -255 * self.normalise.neutral.flatten(), self.normalise.gain.median()
        self.scale, self.gain = usual.item() / 255, self.normalise.gain / usual
        # In two parts that bfloat16 holds exactly, so that graphs of a fixed and of a free size round alike.
        coarse, fine = shift.round(), shift - shift.round()
        self.shifts = [coarse, fine if choose_precision(network, "auto") == "float32" else fine.bfloat16().float()]

    def forward(self, batch: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        """The result, and for checking it, the network's output before it is cropped."""
        _, height, width, _ = batch.shape
        if self.network.pads:  # while a pixel's bands are together, and may be bytes
            below, right = map(self.network.shortfall, (height, width))
            batch = F.pad(batch[:, None], (0, 0, 0, right, 0, below), mode="replicate")[:, 0]
        coarse, fine = (shift.repeat(batch.shape[2]) for shift in self.shifts)
        rows = (batch.flatten(2).float() + coarse + fine) * self.scale
        with LastEnlargement() as last:
            output = self.network.compute(rows.unflatten(2, (-1, len(self.shifts[0]))).permute(0, 3, 1, 2) * self.gain)
        result = self.cells(last.arguments[0], batch.shape[1:3]) if self.cells else self.result(output)
        if self.network.pads and output.ndim == 4:
            result = result[:, : height * self.network.scale, : width * self.network.scale]
        return result, output
