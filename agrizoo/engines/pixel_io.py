"""The two ends of an OpenVINO graph: padding and normalising the pixels, and cropping the result.

They are written in OpenVINO's own operations. `torch.export` would need several seconds to reason about their shapes.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from agrizoo.engines.base import choose_precision, fixed_side
from agrizoo.engines.runtime import openvino
from agrizoo.models.base import Network

type Node = Any
INPUT, OUTPUT = "pixels", "result"
ops = openvino.opset13


def wrap(model: Any, network: Network, scale: float, block_side: int | None) -> Any:
    """Return a graph that takes uint8 N x H x W x C pixels of any size, and crops its outputs to that size.

    Args:
        model: a graph from a padded N x C x H x W batch to the result and the network's raw output.
        network: the network that `model` was converted from.
        scale: `model` takes `(pixels / 255 - spec.neutral) * scale`.
        block_side: if the result comes from a `SubpixelHead`, the side of its blocks.
    """
    spec = network.spec
    side = fixed_side(spec) or -1
    pixels = ops.parameter([-1, side, side, len(spec.bands)], np.uint8, name=INPUT)
    size = _lengths(pixels, [1, 2])
    padded = _pad(pixels, size, network) if network.pads else pixels
    [image] = model.get_parameters()
    image.output(0).replace(_normalise(padded, network, scale).output(0))
    result, output = (each.input_value(0) for each in model.get_results())
    if block_side:
        result = _unfold(result, _lengths(padded, [1, 2]), block_side)
    if network.pads and spec.task != "classification":
        stop = ops.multiply(size, np.int64(network.scale))
        result, output = (ops.slice(x, [0, 0], stop, [1, 1], axes) for x, axes in ((result, [1, 2]), (output, [2, 3])))
    wrapped = openvino.Model([ops.result(result), ops.result(output)], [pixels], spec.architecture)
    wrapped.input().set_names({INPUT})
    wrapped.output(0).set_names({OUTPUT})
    return wrapped


def _lengths(x: Node, axes: Sequence[int]) -> Node:
    return ops.gather(ops.shape_of(x), np.array(axes), np.int64(0))


def _unfold(blocks: Node, size: Node, side: int) -> Node:
    """Rearrange square blocks of class indices into N x H x W masks of a given size."""
    rest = ops.constant([-1], np.int64)
    across = ops.divide(ops.gather(size, np.array([1]), np.int64(0)), np.int64(side))
    blocks = ops.reshape(blocks, ops.concat([rest, across, ops.constant([side, side], np.int64)], 0), False)
    return ops.reshape(ops.transpose(blocks, [0, 2, 1, 3]), ops.concat([rest, size], 0), False)


def _pad(pixels: Node, size: Node, network: Network) -> Node:
    """Pad as `Network.forward` does. It is cheapest here, while the pixels are still bytes."""
    at_least = ops.maximum(size, np.int64(network.smallest_side))
    multiple = np.int64(network.size_multiple)
    padded_size = ops.multiply(ops.divide(ops.add(at_least, multiple - 1), multiple), multiple)
    zero = ops.constant([0], np.int64)
    return ops.pad(pixels, np.zeros(4, np.int64), ops.concat([zero, ops.subtract(padded_size, size), zero], 0), "edge")


def _normalise(pixels: Node, network: Network, scale: float) -> Node:
    """Shift and scale the pixels, and transpose them to N x C x H x W. OpenVINO does this fastest on whole rows."""
    # bfloat16 holds both parts of the shift exactly, so that static and dynamic graphs round in the same way.
    shift = -255 * torch.tensor(network.spec.neutral)
    coarse = shift.round()
    fine = shift - coarse
    if choose_precision(network, "auto") != "float32":
        fine = fine.bfloat16().float()
    rows = ops.convert(ops.reshape(pixels, [0, 0, -1], special_zero=True), np.float32)
    width = _lengths(pixels, [2])
    for part in (coarse, fine):
        rows = ops.add(rows, ops.tile(ops.constant(part.numpy()), width))
    # Without this scale, bfloat16 would round all the shifted values in one direction, and tint the image.
    rows = ops.multiply(rows, np.float32(scale / 255))
    return ops.transpose(ops.reshape(rows, [0, 0, -1, len(shift)], special_zero=True), [0, 3, 1, 2])
