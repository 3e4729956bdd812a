"""The downsampler of ENet, which LEDNet and ESNet took over."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from agrizoo.bands import RGB, numbered
from agrizoo.errors import UsageError
from agrizoo.models.base import Channels
from agrizoo.models.layers.conv import conv


class Downsampler(nn.Module):
    """Halves an even size: a strided convolution beside max pooling, which supplies the last `in_chans` channels."""

    def __init__(self, in_chans: int, out_chans: int) -> None:
        super().__init__()
        self.conv = conv(in_chans, out_chans - in_chans, 3, stride=2, bias=True)
        self.pool: nn.Module = nn.MaxPool2d(2)
        self.bn = nn.BatchNorm2d(out_chans, eps=1e-3)
        self.act: nn.Module = nn.ReLU(inplace=True)

    def pooled(self, x: Tensor) -> Tensor:
        return self.pool(x)

    def forward(self, x: Tensor) -> Tensor:
        return self.act(self.bn(torch.cat([self.conv(x), self.pooled(x)], 1)))


class ImageDownsampler(Downsampler):
    """A network's first layer. Its pooled bands run on through every shortcut, so each keeps a place by its name."""

    def __init__(self, bands: Sequence[str], out_chans: int) -> None:
        if len(bands) >= out_chans:
            raise UsageError(f"It takes at most {out_chans - 1} bands, since they share {out_chans} channels.")
        super().__init__(len(bands), out_chans)
        self.order = [bands.index(band) for band in _places(bands)]

    def pooled(self, x: Tensor) -> Tensor:
        return self.pool(x) if self.order == sorted(self.order) else self.pool(x)[:, self.order]

    def band_channels(self, bands: Sequence[str]) -> list[Channels]:
        outputs = [*range(self.conv.out_channels), *(bands[index] for index in self.order)]
        return [Channels(self.conv, inputs=bands), Channels(self.bn, outputs=outputs)]


def _places(bands: Sequence[str]) -> list[str]:
    """Red, green and blue, or the first three unnamed bands, come last. Others fill in, whatever their order was."""
    last = numbered(3) if tuple(bands) == numbered(len(bands)) else RGB
    others = sorted(set(bands) - set(last))
    tail = (
        [band if band in bands else others.pop() for band in last] if len(bands) >= 3 else sorted(set(bands) & {*last})
    )
    return others + tail
