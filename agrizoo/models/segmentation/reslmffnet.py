"""ResLMFFNet: Ulku, Journal of Real-Time Image Processing 21:101, 2024, doi 10.1007/s11554-024-01474-0."""

from collections.abc import Sequence

from torch import Tensor

from agrizoo.models.segmentation.lmffnet import LMFFNet, SemBlock


class ResLMFFNet(LMFFNet):
    """LMFFNet with a residual connection around each SEM-B block, and dropout on the decoder's class scores.

    The two networks have the same parameters, arguments and shapes.
    """

    def __init__(
        self,
        in_chans: int,
        num_classes: int,
        depths: Sequence[int] = (3, 8),
        dropout: float = 0.5,
        kernel_size: int = 3,
        cbam: bool = False,
    ) -> None:
        super().__init__(in_chans, num_classes, depths, dropout, kernel_size, cbam)

    def run_block(self, block: SemBlock, x: Tensor) -> Tensor:
        return block(x) + x
