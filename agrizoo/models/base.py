"""The base class of every network: its spec, its size rule, and where its bands and classes are."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import ClassVar, NamedTuple

from torch import Tensor, nn
from torch.nn import functional as F

from agrizoo.errors import UsageError
from agrizoo.spec import ModelSpec


class Channels(NamedTuple):
    """Names for a layer's channels, by which weights carry over to other bands. None means 0, 1, 2, ...

    A per-channel layer, such as BatchNorm, has outputs alone.
    """

    layer: nn.Module
    inputs: Sequence[Hashable] | None = None
    outputs: Sequence[Hashable] | None = None


class Network(nn.Module, ABC):
    """An ordinary module that takes a normalised N x C x H x W batch of any height and width.

    A subclass is built as `cls(in_chans, num_classes, **arch_args)`.
    """

    spec: ModelSpec
    size_multiple: ClassVar[int] = 1
    """`compute` only sees sides that are multiples of this."""
    fresh_head: str | None = None
    """A digest of the head's first, random values, which tells later whether anyone has trained it."""

    @abstractmethod
    def compute(self, image: Tensor) -> Tensor:
        """The network proper, on a padded batch."""

    @abstractmethod
    def head(self) -> list[nn.Module]:
        """The layers that belong to the classes, and are replaced with them."""

    @abstractmethod
    def band_channels(self, bands: Sequence[str]) -> list[Channels]:
        """Every layer that sees the image, or whose channels move when the number of bands changes."""

    def forward(self, image: Tensor) -> Tensor:
        height, width = image.shape[-2:]
        below, right = -height % self.size_multiple, -width % self.size_multiple
        # While a graph is traced the sizes are not ints, and the padding must be recorded for other sizes.
        if isinstance(below, int) and below == right == 0:
            return self.compute(image)
        return self.compute(F.pad(image, (0, right, 0, below), mode="replicate"))[..., :height, :width]

    def training_outputs(self, image: Tensor) -> list[tuple[Tensor, float]]:
        """Each output that the loss is taken on, with its weight. Networks with auxiliary heads add theirs."""
        return [(self(image), 1.0)]


def require_network(model: object) -> Network:
    """`model`, if it carries a spec."""
    if not isinstance(model, Network) or not hasattr(model, "spec"):
        raise UsageError(
            f"This {type(model).__name__} has no spec to give its bands and classes. "
            "Pass a model's name, or a module made by agrizoo.create_model."
        )
    return model
