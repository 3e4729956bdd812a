"""The base class of every network. It holds the spec, pads the input, and names the layers for bands and classes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace

import torch
from torch import Size, Tensor, nn
from torch.nn import functional as F

from agrizoo.errors import UsageError
from agrizoo.models.layers.channels import Channels
from agrizoo.models.layers.resample import crop, has_free_size, to_size
from agrizoo.spec import ModelSpec, with_classes

type Outputs = list[tuple[Tensor, float]]
BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d)
DROPOUTS = (nn.Dropout, nn.Dropout2d)
MAX_STRIDE = 64
"""No built-in network shrinks a larger image to one pixel."""


class Network(nn.Module, ABC):
    """An ordinary module that takes a normalised N x C x H x W batch of any height and width.

    A subclass's constructor is passed `in_chans`, `bands`, `num_classes` and `classes`, if it has parameters with those
    names. Its other parameters are the architecture's arguments.
    """

    spec: ModelSpec
    size_multiple = 1
    """The input of `compute` is padded so that its height and width are multiples of this."""
    smallest_side = 1
    """The input of `compute` is padded to at least this side, which must be a multiple of `size_multiple`."""
    scale = 1
    """The upscaling factor of a super-resolution network."""
    names_every_layer = True
    """Whether `head` and `band_channels` are known to be complete, so that reordering classes or bands is exact."""
    traces_exactly = True
    """Whether its converted graph is known to be right at every size. If not, each conversion is checked."""
    initial_head_digest: str | None = None
    """A hash of the randomly initialised head, which later shows whether the head has been trained."""
    initial_body_digest: str | None = None
    """A hash of the other random weights, which later shows whether any have been loaded by hand."""
    built_shapes: list[Size] | None = None
    """The shapes of the parameters when it was built, which later show whether a layer has been replaced."""
    build: Callable[[ModelSpec], Network]
    """The function that built it from its spec."""

    @abstractmethod
    def compute(self, image: Tensor) -> Tensor:
        """Run the network on a padded batch."""

    def compute_all(self, image: Tensor) -> Outputs:
        """Return `training_outputs` for a padded batch. Override it to add auxiliary heads or pyramid levels."""
        return [(self.compute(image), 1.0)]

    @abstractmethod
    def head(self) -> list[nn.Module]:
        """Return the layers that are replaced when the classes change."""

    def band_channels(self, bands: Sequence[str]) -> list[Channels]:
        """Return every layer whose channels depend on the bands. The default is the first convolution."""
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d) and layer.in_channels == len(bands):
                return [Channels(layer, inputs=bands)] if layer.groups == 1 else []
        return []

    def stored(self) -> nn.Module:
        """Return the module whose tensors are saved. A wrapper returns the module that it wraps, to keep its keys."""
        return self

    def backbone(self) -> tuple[str, nn.Module] | None:
        """Return the name of the classifier that serves as this network's backbone, and the backbone itself."""
        return None

    def forward(self, image: Tensor) -> Tensor:
        return self._cropped(self._run(self.compute, image), image)

    def training_outputs(self, image: Tensor) -> Outputs:
        """Return each output that has a loss, with that loss's weight. The first is the output of `forward`."""
        return [(self._cropped(output, image), weight) for output, weight in self._run(self.compute_all, image)]

    def forward_features(self, image: Tensor) -> Tensor:
        """Return the feature map that the head reads, before any pooling. It covers the image and its padding."""
        return self.compute_features(self._padded(image))

    def compute_features(self, image: Tensor) -> Tensor:
        """Return `forward_features` for a padded batch.

        By default it is the widest input of the head or, in a network without a head, of any convolution.
        """
        inputs: list[Tensor] = []
        with ExitStack() as stack:
            for layer in self.head() or [layer for layer in self.modules() if isinstance(layer, nn.Conv2d)]:
                stack.enter_context(layer.register_forward_pre_hook(lambda _, given: inputs.append(given[0])))
            self.compute(image)
        if not inputs:
            raise UsageError(f"{self.spec.architecture} has no layers that give features.")
        return max(reversed(inputs), key=lambda features: features.shape[1])

    def reset_classifier(self, num_classes: int | None = None, classes: Sequence[str] | None = None) -> None:
        """Replace the head, in place, with a randomly initialised one for a number of classes, or for their names."""
        old, head = self.spec, self.head()
        if not head:
            raise UsageError(f"{old.architecture} has no head to replace.")
        if num_classes == 0:
            raise UsageError("A head needs at least one class. For the features without it, call forward_features.")
        new = self.build(with_classes(old, num_classes, classes))
        paths = {layer: path for path, layer in self.named_modules()}
        for layer, replacement in zip(head, new.head(), strict=True):
            self.set_submodule(paths[layer], replacement.to(next(self.parameters())).train(layer.training))
        self.initial_head_digest, self.built_shapes = new.initial_head_digest, new.built_shapes
        self.spec = replace(
            new.spec,
            trained=False,
            pretrained_backbone=old.trained or old.pretrained_backbone,
            about=replace(old.about, trained_on="", limits=""),
            scores=(),
            training=None,
            sha256=None,
            domain=None,
        )

    def add_module(self, name: str, module: nn.Module | None) -> None:
        """Add a child. `SyncBatchNorm.convert_sync_batchnorm` calls this with each part that it has converted.

        It keeps the activation that timm puts inside a BatchNorm layer, but would no longer apply it.
        """
        for layer in () if module is None else module.modules():
            if type(layer) is nn.SyncBatchNorm and hasattr(layer, "act"):
                from timm.layers.norm_act import SyncBatchNormAct

                layer.__class__ = SyncBatchNormAct
        super().add_module(name, module)

    def _run[Result](self, compute: Callable[[Tensor], Result], image: Tensor) -> Result:
        """Call `compute` on the padded image, in a way that also lets a batch of one train."""
        padded = self._padded(image)
        if not self.training or torch.compiler.is_exporting() or image.shape[0] > 1:
            return compute(padded)
        if not torch.compiler.is_compiling():
            return _allowing_single_values(self, compute, padded)
        if max(image.shape[-2:]) > MAX_STRIDE:
            return compute(padded)
        return torch.compiler.disable(_allowing_single_values)(self, compute, padded)

    @property
    def inner_scale(self) -> int:
        """The largest factor by which any part of the network upscales the image."""
        return max(part.scale for part in self.modules() if isinstance(part, Network))

    @property
    def pads(self) -> bool:
        """Whether some input sizes need padding."""
        return self.size_multiple > 1 or self.smallest_side > 1

    def _padded(self, image: Tensor) -> Tensor:
        if not self.pads:
            return image
        if has_free_size(image):  # In this form, torch.export sees that the sides are multiples.
            step, sides = self.size_multiple, [torch.sym_max(side, self.smallest_side) for side in image.shape[-2:]]
            return to_size(image, [(side + step - 1) // step * step for side in sides])
        below, right = (self.padding_for(side) for side in image.shape[-2:])
        # While ONNX traces the network, sizes are not ints, and the padding must be recorded for other sizes.
        if isinstance(below, int) and below == right == 0:
            return image
        return F.pad(image, (0, right, 0, below), mode="replicate")

    def padding_for(self, side: int) -> int:
        """Return the number of pixels that are added to a side, as copies of its last row or column."""
        if self.smallest_side == 1:
            return -side % self.size_multiple
        # This is max(0, smallest_side - side), in a form that can be traced.
        to_smallest = (self.smallest_side - side + abs(self.smallest_side - side)) // 2
        return to_smallest + -(side + to_smallest) % self.size_multiple

    def _cropped(self, output: Tensor, image: Tensor) -> Tensor:
        if output.ndim == 2 or not self.pads:
            return output
        return crop(output, [side * self.scale for side in image.shape[-2:]])


def _allowing_single_values[Result](network: nn.Module, compute: Callable[[Tensor], Result], image: Tensor) -> Result:
    """Let BatchNorm use its running statistics on a 1 x 1 feature map of one image, which has no variance."""

    def choose_mode(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        layer.training = inputs[0].numel() > inputs[0].shape[1]

    with ExitStack() as stack:
        for layer in network.modules():
            if isinstance(layer, BATCH_NORMS) and layer.training:
                stack.enter_context(layer.register_forward_pre_hook(choose_mode))
                stack.callback(setattr, layer, "training", True)
        return compute(image)
