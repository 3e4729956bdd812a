"""LMFFNet: Shi et al., IEEE Transactions on Neural Networks and Learning Systems, 2022.

For C bands and K classes, with the image pooled to each scale and injected at every fusion:

    stem, FFM-A                            32 + C   at 1/2
    reduction, SEM-B block 1, FFM-B1      128 + C   at 1/4
    reduction, SEM-B block 2, FFM-B2      256 + C   at 1/8
    multiscale attention decoder (MAD)          K   at 1/4, resized to the input
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from agrizoo.errors import UsageError
from agrizoo.models.base import Network
from agrizoo.models.layers.attention import Cbam
from agrizoo.models.layers.channels import Channels
from agrizoo.models.layers.conv import BnPrelu, ConvBnPrelu, conv, initialise
from agrizoo.models.layers.resample import quadrant_means, resize

DILATIONS = ((2, 2, 2), (4, 4, 8, 8, 16, 16, 32, 32))


class SemBottleneck(nn.Module):
    """Split-extract-merge bottleneck (SEM-B): half of its channels go through a dilated convolution."""

    def __init__(self, width: int, dilation: int, kernel_size: int) -> None:
        super().__init__()
        half, quarter = width // 2, width // 4
        self.squeeze = ConvBnPrelu(width, half, kernel_size)
        self.near = ConvBnPrelu(quarter, quarter, kernel_size, groups=quarter)
        self.far = ConvBnPrelu(quarter, quarter, kernel_size, groups=quarter, dilation=dilation)
        self.merge = ConvBnPrelu(half, half, kernel_size)
        self.expand = conv(half, width, 1)
        self.act = BnPrelu(width)

    def forward(self, x: Tensor) -> Tensor:
        near, far = self.squeeze(x).chunk(2, 1)
        merged = self.merge(torch.cat([self.near(near), self.far(far)], 1))
        return self.act(self.expand(merged) + x)


class SemBlock(nn.Sequential):
    """A chain of SEM-B units. Units beyond the published dilations repeat the last one."""

    def __init__(self, width: int, depth: int, dilations: Sequence[int], kernel_size: int) -> None:
        last = len(dilations) - 1
        super().__init__(*(SemBottleneck(width, dilations[min(unit, last)], kernel_size) for unit in range(depth)))


class Reduction(nn.Module):
    """Halves the size. If it also adds channels, the last `in_chans` of them are the max-pooled input."""

    def __init__(self, in_chans: int, out_chans: int) -> None:
        super().__init__()
        self.pool = nn.MaxPool2d(2) if in_chans < out_chans else None
        self.conv = conv(in_chans, out_chans - in_chans if self.pool else out_chans, 3, stride=2)
        self.act = BnPrelu(out_chans)

    def forward(self, x: Tensor) -> Tensor:
        return self.act(torch.cat([self.conv(x), self.pool(x)], 1) if self.pool else self.conv(x))


class Pmca(nn.Module):
    """Partition-merge channel attention: weights each channel by its means over the quadrants and the whole."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.merge = nn.Conv2d(width, width, 2, groups=width, bias=False)
        self.excite = nn.Sequential(
            nn.Linear(width, width // 8, bias=False), nn.PReLU(), nn.Linear(width // 8, width, bias=False), nn.Sigmoid()
        )

    def forward(self, x: Tensor) -> Tensor:
        summary = self.merge(quadrant_means(x)).flatten(1) + x.mean((2, 3))
        return x * self.excite(summary)[:, :, None, None]


class FeatureFusion(nn.Module):
    """Feature fusion module (FFM): concatenates its inputs, the pooled image last, and mixes them."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.act = BnPrelu(width)
        self.mix = conv(width, width, 1)

    def forward(self, *maps: Tensor) -> Tensor:
        return self.mix(self.act(torch.cat(maps, 1)))


class MultiscaleAttentionDecoder(nn.Module):
    """MAD: class scores from the deep features, gated by attention that also sees the mid-level features."""

    def __init__(self, middle_chans: int, deep_chans: int, num_classes: int, dropout: float) -> None:
        super().__init__()
        self.middle = conv(middle_chans, 16, 1)
        self.deep = conv(deep_chans, 32, 1)
        self.gate_filter = ConvBnPrelu(48, 48, groups=48)
        self.gate = conv(48, num_classes, 1)
        self.score_filter = ConvBnPrelu(deep_chans, deep_chans, groups=deep_chans)
        self.score = conv(deep_chans, num_classes, 1)
        self.dropout = nn.Dropout(dropout)

    def forward(self, middle: Tensor, deep: Tensor) -> Tensor:
        both = torch.cat([self.middle(middle), resize(self.deep(deep), middle)], 1)
        gate = self.gate(self.gate_filter(both)).sigmoid()
        score = self.dropout(self.score(self.score_filter(deep)))
        return resize(score, middle) * gate


class LMFFNet(Network):
    """Lightweight multiscale feature fusion network.

    Args:
        depths: the number of SEM-B units in each of the two blocks.
        dropout: the fraction of the decoder's class scores dropped in training.
        kernel_size: the size of the four spatial convolutions in each SEM-B unit.
        cbam: apply CBAM to the two feature maps that enter the decoder, as Ulku 2024 proposes for future work.
    """

    size_multiple = 8

    def __init__(
        self,
        in_chans: int,
        num_classes: int,
        depths: Sequence[int] = (3, 8),
        dropout: float = 0,
        kernel_size: int = 3,
        cbam: bool = False,
    ) -> None:
        super().__init__()
        if len(depths) != 2 or not all(1 <= depth <= 64 for depth in depths):
            raise UsageError(f"depths must be two numbers from 1 to 64, such as (3, 8), not {depths}.")
        if kernel_size not in (1, 3, 5, 7, 9):
            raise UsageError(f"kernel_size must be odd and at most 9, not {kernel_size}.")
        self.shrink = nn.AvgPool2d(3, stride=2, padding=1)
        self.stem = nn.Sequential(ConvBnPrelu(in_chans, 32, stride=2), ConvBnPrelu(32, 32), ConvBnPrelu(32, 32))
        self.ffm_a = FeatureFusion(32 + in_chans)
        self.down1 = Reduction(32 + in_chans, 64)
        self.block1 = SemBlock(64, depths[0], DILATIONS[0], kernel_size)
        self.pmca1 = Pmca(64)
        self.ffm_b1 = FeatureFusion(128 + in_chans)
        self.down2 = Reduction(128 + in_chans, 128)
        self.block2 = SemBlock(128, depths[1], DILATIONS[1], kernel_size)
        self.pmca2 = Pmca(128)
        self.ffm_b2 = FeatureFusion(256 + in_chans)
        self.decoder = MultiscaleAttentionDecoder(128 + in_chans, 256 + in_chans, num_classes, dropout)
        initialise(self, nn.init.kaiming_normal_)
        # They are built last, so that a seed gives the other layers the same weights with and without them.
        self.attend_middle = Cbam(128 + in_chans) if cbam else nn.Identity()
        self.attend_deep = Cbam(256 + in_chans) if cbam else nn.Identity()

    def run_block(self, block: SemBlock, x: Tensor) -> Tensor:
        """Return the output of a SEM-B block, for the fusion module that follows it."""
        return block(x)

    def compute(self, image: Tensor) -> Tensor:
        half = self.shrink(image)
        quarter = self.shrink(half)
        d1 = self.down1(self.ffm_a(self.stem(image), half))
        b1 = self.ffm_b1(self.run_block(self.block1, d1), self.pmca1(d1), quarter)
        d2 = self.down2(b1)
        b2 = self.ffm_b2(self.run_block(self.block2, d2), self.pmca2(d2), self.shrink(quarter))
        return resize(self.decoder(self.attend_middle(b1), self.attend_deep(b2)), image)

    def head(self) -> list[nn.Module]:
        return [self.decoder.gate, self.decoder.score]

    def band_channels(self, bands: Sequence[str]) -> list[Channels]:
        a, b1, b2 = ([*range(width), *bands] for width in (32, 128, 256))
        # FFM-A's outputs are pooled into the last channels of a layer of fixed width, so they count from the end.
        pooled = range(-len(a), 0)
        return [
            Channels(self.get_submodule("stem.0.conv"), inputs=bands),
            Channels(self.ffm_a.act, outputs=a),
            Channels(self.ffm_a.mix, inputs=a, outputs=pooled),
            Channels(self.down1.conv, inputs=pooled),
            Channels(self.ffm_b1.act, outputs=b1),
            Channels(self.ffm_b1.mix, inputs=b1),
            Channels(self.ffm_b2.act, outputs=b2),
            Channels(self.ffm_b2.mix, inputs=b2),
        ]
