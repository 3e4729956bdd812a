"""Wraps a user's own module as a `Network`."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from agrizoo.errors import UsageError
from agrizoo.models.base import Network

PROBE_SIDE = 224


class CustomNetwork(Network):
    """Wraps a module, and runs it once to find its task.

    Attributes:
        in_chans: the given number of bands, or else the input channels of its first convolution.
        task: the task that the shape of its output implies.
        outputs: the number of logits or bands that it returns.
    """

    names_every_layer = traces_exactly = False

    def __init__(self, module: object, in_chans: int | None = None, size_multiple: int | None = None) -> None:
        super().__init__()
        if not isinstance(module, nn.Module):
            raise UsageError(f"A network is a torch.nn.Module, not {type(module).__name__}.")
        self.module = module
        widths = (layer.in_channels for layer in module.modules() if isinstance(layer, nn.Conv2d))
        self.in_chans = in_chans or next(widths, 0) or 3
        side = PROBE_SIDE + -PROBE_SIDE % (size_multiple or 1)
        output = _main_output(_probe(module, torch.zeros(1, self.in_chans, side, side)))
        shape = tuple(output.shape) if isinstance(output, Tensor) else ()
        self.scale = shape[-1] // side if len(shape) == 4 else 1
        if len(shape) != 2 and shape[2:] != (side * self.scale,) * 2:
            raise UsageError(
                f"For a {side} px image the network returns {shape or type(output).__name__}. It must return one "
                "tensor: logits N x K x H x W at the input's size, logits N x K, or the upscaled image."
            )
        if len(shape) == 2:
            self.task = "classification"
        else:
            self.task = "superres" if self.scale > 1 else "segmentation"
        self.outputs = shape[1]
        self.size_multiple = size_multiple or (32 if self.task == "segmentation" else 1)

    def compute(self, image: Tensor) -> Tensor:
        return _main_output(self.module(image))

    def head(self) -> list[nn.Module]:
        """Return the last layer that has as many channels as the output."""
        layers = [layer for layer in self.modules() if not any(layer.children())]
        return [x for x in layers if self.outputs in (vars(x).get("out_channels"), vars(x).get("out_features"))][-1:]

    def stored(self) -> nn.Module:
        return self.module


def _main_output(output: Any) -> Any:
    """Return the logits of torchvision's segmentation networks, which are under the key `out`."""
    return output["out"] if isinstance(output, Mapping) and "out" in output else output


@torch.no_grad()
def _probe(module: nn.Module, image: Tensor) -> Any:
    """Run a module once in eval mode, and restore the mode of each of its layers."""
    modes = {layer: layer.training for layer in module.modules()}
    try:
        return module.eval()(image.to(next(module.parameters(), image).device))
    except RuntimeError as error:
        raise UsageError(f"The network fails on a batch of shape {tuple(image.shape)}: {error}") from error
    finally:
        for layer, training in modes.items():
            layer.training = training
