"""The names of a layer's channels."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from torch import nn


class Channels(NamedTuple):
    """Names a layer's channels, so that their weights can be copied by name when the bands change.

    None stands for 0, 1, 2 and so on. A per-channel layer, such as BatchNorm, has only outputs.
    """

    layer: nn.Module
    inputs: Sequence[Hashable] | None = None
    outputs: Sequence[Hashable] | None = None
