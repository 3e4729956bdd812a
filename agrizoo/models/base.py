"""The base class of every network: its spec, its size rule, and where its bands and classes are."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from torch import Tensor, nn
from torch.nn import functional as F

from agrizoo.errors import UsageError
from agrizoo.spec import ModelSpec

type Outputs = list[tuple[Tensor, float]]


class Channels(NamedTuple):
    """Names for a layer's channels, by which weights carry over to other bands. None means 0, 1, 2, ...

    A per-channel layer, such as BatchNorm, has outputs alone.
    """

    layer: nn.Module
    inputs: Sequence[Hashable] | None = None
    outputs: Sequence[Hashable] | None = None


class Network(nn.Module, ABC):
    """An ordinary module that takes a normalised N x C x H x W batch of any height and width.

    A subclass is given those of `in_chans`, `bands`, `num_classes` and `classes` that it has as parameters. Its
    other parameters are the architecture's arguments.
    """

    spec: ModelSpec
    size_multiple = 1
    """`compute` only sees sides that are multiples of this."""
    smallest_side = 1
    """`compute` sees no shorter side than this, which is one of those multiples."""
    scale = 1
    """How many times larger the output is, in super-resolution."""
    names_every_layer = True
    """Whether `head` and `band_channels` are sure to be complete, so that reordered classes or bands lose nothing."""
    traces_exactly = True
    """Whether a trace of it is known to hold at every size. If not, each conversion is checked."""
    fresh_head: str | None = None
    """A digest of the head's first, random values, which tells later whether anyone has trained it."""

    @abstractmethod
    def compute(self, image: Tensor) -> Tensor:
        """The network proper, on a padded batch."""

    def compute_all(self, image: Tensor) -> Outputs:
        """`training_outputs`, on a padded batch. Networks with auxiliary heads or pyramid levels add theirs."""
        return [(self.compute(image), 1.0)]

    @abstractmethod
    def head(self) -> list[nn.Module]:
        """The layers that belong to the classes, and are replaced with them."""

    def band_channels(self, bands: Sequence[str]) -> list[Channels]:
        """Every layer that sees the image, or whose channels move with the bands. By default, the first convolution."""
        first = (layer for layer in self.modules() if isinstance(layer, nn.Conv2d) and layer.in_channels == len(bands))
        return [Channels(layer, inputs=bands) for layer in [next(first, None)] if layer and layer.groups == 1]

    def stored(self) -> nn.Module:
        """The module whose tensors are saved. A wrapper gives what it wraps, so that its file suits that one too."""
        return self

    def backbone(self) -> tuple[str, nn.Module] | None:
        """A classifier's name, and the part of this network that is that classifier's body."""
        return None

    def forward(self, image: Tensor) -> Tensor:
        return self._cropped(self.compute(self._padded(image)), image)

    def training_outputs(self, image: Tensor) -> Outputs:
        """Each output that the loss is taken on, with its weight. The first is that of `forward`."""
        return [(self._cropped(output, image), weight) for output, weight in self.compute_all(self._padded(image))]

    @property
    def inner_scale(self) -> int:
        """How many times larger the image becomes anywhere within."""
        return max(part.scale for part in self.modules() if isinstance(part, Network))

    @property
    def pads(self) -> bool:
        return self.size_multiple > 1 or self.smallest_side > 1

    def _padded(self, image: Tensor) -> Tensor:
        if not self.pads:
            return image
        below, right = (self.padding_for(side) for side in image.shape[-2:])
        # While a graph is traced the sizes are not ints, and the padding must be recorded for other sizes.
        if isinstance(below, int) and below == right == 0:
            return image
        return F.pad(image, (0, right, 0, below), mode="replicate")

    def padding_for(self, side: int) -> int:
        """How many pixels a side is padded by, with copies of its last."""
        if self.smallest_side == 1:
            return -side % self.size_multiple
        to_smallest = (self.smallest_side - side + abs(self.smallest_side - side)) // 2  # max(0, ...), but traceable
        return to_smallest + -(side + to_smallest) % self.size_multiple

    def _cropped(self, output: Tensor, image: Tensor) -> Tensor:
        if output.ndim == 2 or not self.pads:
            return output
        return output[..., : image.shape[-2] * self.scale, : image.shape[-1] * self.scale]


def require_network(model: object) -> Network:
    """`model`, if it carries a spec."""
    if not isinstance(model, Network) or not hasattr(model, "spec"):
        raise UsageError(
            f"This {type(model).__name__} has no spec to give its bands and classes. Pass a model's name, or a module "
            "made by agrizoo.create_model. For a network of your own, use agrizoo.register_model first."
        )
    return model
