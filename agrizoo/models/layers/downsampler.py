"""The downsampling block of ENet, which LEDNet and ESNet also use."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from agrizoo.bands import RGB, numbered
from agrizoo.errors import UsageError
from agrizoo.models.layers.channels import Channels
from agrizoo.models.layers.conv import conv


class Downsampler(nn.Module):
    """Halves an even size. It concatenates a strided convolution with the max-pooled input."""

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
    """A network's first layer. The pooled bands pass through every shortcut, so a band's name decides its channel."""

    def __init__(self, bands: Sequence[str], out_chans: int) -> None:
        if len(bands) >= out_chans:
            raise UsageError(
                f"It takes at most {out_chans - 1} bands, because its first layer has {out_chans} channels."
            )
        super().__init__(len(bands), out_chans)
        self.order = [bands.index(band) for band in _channel_order(bands)]

    def pooled(self, x: Tensor) -> Tensor:
        return self.pool(x) if self.order == sorted(self.order) else self.pool(x)[:, self.order]

    def band_channels(self, bands: Sequence[str]) -> list[Channels]:
        outputs = [*range(self.conv.out_channels), *(bands[index] for index in self.order)]
        return [Channels(self.conv, inputs=bands), Channels(self.bn, outputs=outputs)]


def _channel_order(bands: Sequence[str]) -> list[str]:
    """Return the bands in the order of their channels, which does not depend on the order of `bands`.

    Red, green and blue, or the first three unnamed bands, come last. Another band takes the place of a missing one.
    """
    last = numbered(3) if tuple(bands) == numbered(len(bands)) else RGB
    others = sorted(set(bands) - set(last))
    if len(bands) < 3:
        return others + sorted(set(bands) & set(last))
    tail = [band if band in bands else others.pop() for band in last]
    return others + tail
