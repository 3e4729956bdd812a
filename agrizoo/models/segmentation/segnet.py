"""SegNet: Badrinarayanan et al., IEEE Transactions on Pattern Analysis and Machine Intelligence, 2017.

The encoder has the five stages of VGG16, of 64 to 512 channels, which each end in max pooling. The decoder mirrors
them, and each of its stages starts with max unpooling at the indices of the matching pooling.
"""

from torch import Tensor, nn

from agrizoo.models.base import Network
from agrizoo.models.layers.conv import conv, conv_chain


class SegNet(Network):
    """An encoder and a decoder, connected only by pooling indices.

    Args:
        dropout: the dropout probability after each pooling and unpooling.
    """

    smallest_side = 32

    def __init__(self, in_chans: int, num_classes: int, dropout: float = 0) -> None:
        super().__init__()
        widths = [(64, 128, 128), (128, 256, 256, 256), (256, 512, 512, 512), (512, 512, 512, 512)]
        self.encoder = nn.ModuleList([conv_chain(in_chans, 64, 64), *(conv_chain(*each) for each in widths)])
        self.decoder = nn.ModuleList([*(conv_chain(*reversed(each)) for each in reversed(widths)), conv_chain(64, 64)])
        self.score = conv(64, num_classes, 3, bias=True)
        self.pool = nn.MaxPool2d(2, return_indices=True)
        self.unpool = nn.MaxUnpool2d(2)
        self.dropout = nn.Dropout(dropout)

    def compute(self, image: Tensor) -> Tensor:
        x, poolings = image, []
        for encode in self.encoder:
            size = x.shape[-2:]
            x, indices = self.pool(encode(x))
            x = self.dropout(x)
            poolings.append((indices, size))
        for decode in self.decoder:
            x = decode(self.dropout(self.unpool(x, *poolings.pop())))
        return self.score(x)

    def head(self) -> list[nn.Module]:
        return [self.score]
