"""Checks that a converted graph computes the same function as its torch network."""

import itertools
from collections import ChainMap
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.export import ExportedProgram

from agrizoo.errors import ConversionError, first_line
from agrizoo.imagery.demo_field import draw_field
from agrizoo.models.base import Network

type Run = Callable[[Any], Sequence[NDArray[Any]]]
"""A function from a batch to a graph's outputs."""

CHECKED_SHAPES = ((1, 96, 128), (2, 173, 75))
"""Batch size, height and width. They differ from the example that is traced, and the second needs padding."""
MAX_SIDE, MAX_BATCH = 8192, 1024


def check_batches(network: Network, side: int | None = None) -> list[NDArray[np.uint8]]:
    """Return two N x H x W x C batches of synthetic fields: of two sizes, or both squares of `side`."""
    bands = np.arange(len(network.spec.bands)) % 3
    shrink = network.inner_scale
    shapes = [(count, side or height // shrink, side or width // shrink) for count, height, width in CHECKED_SHAPES]
    field = draw_field(*np.add(np.max(shapes, 0)[1:], 64))[0][..., bands]
    return [np.stack([field[-h:, 32 * index : 32 * index + w] for index in range(n)]) for n, h, w in shapes]


def require_same(graph: Run, network: Run, batches: Iterable[Any]) -> None:
    """Raise a ConversionError unless a graph and its torch network give the same outputs for every batch."""
    for batch in batches:
        expected = network(batch)
        try:
            found = graph(batch)
        except Exception as error:  # The runtimes' errors have no common base class.
            raise ConversionError(f"its graph fails on a batch of shape {batch.shape}: {first_line(error)}") from error
        if not all(map(_is_close, found, expected, strict=True)):
            raise ConversionError(
                f"its graph differs from torch on a batch of shape {batch.shape}, "
                "as happens when a network branches on the size or the values of its input"
            )


def _is_close(found: NDArray[Any], expected: NDArray[Any]) -> bool:
    """Allow a few differences: rounding can change a pixel's class, or the position that max unpooling writes to."""
    if found.shape != expected.shape:
        return False
    if found.dtype == np.uint8:
        return (found == expected).mean() >= 0.998
    return np.isclose(found, expected, 1e-4, 1e-3 * expected.std()).mean() >= 0.99


def require_no_size_branch(program: ExportedProgram, network: Network) -> None:
    """Raise a ConversionError if the network's code would take another branch for another shape of input.

    `torch.export` follows one branch, and records its condition as a guard. OpenVINO ignores guards. Those that come
    from inside torch only concern memory layouts and valid arguments, so they do not change the result.
    """
    [name] = program.graph_signature.user_inputs
    image = next(node for node in program.graph.nodes if node.name == name).meta["val"]
    count, _, *sides = image.shape
    step = network.size_multiple
    # The first sizes cover the remainders of small divisors, and the last one is above any threshold.
    lengths = [*range(step, 34 * step, step), MAX_SIDE // step * step]
    axes = [_assignments(count, [1, 2, 3, MAX_BATCH], 1)]
    axes += [_assignments(side, lengths, step) for side in sides if isinstance(side, torch.SymInt)]
    for guard in image.fake_mode.shape_env.guards:
        frame = guard.sloc.framework_loc
        if Path(frame.filename).is_relative_to(Path(torch.__file__).parent):
            continue
        involved = [axis for axis in axes if axis[0].keys() & guard.expr.free_symbols]
        if not all(guard.expr.xreplace(dict(ChainMap(*shape))) for shape in itertools.product(*involved)):
            place = f"{Path(frame.filename).name}, line {frame.lineno}"
            raise ConversionError(f"it branches on the size of its input, in {place}")


def _assignments(axis: torch.SymInt, lengths: Sequence[int], step: int) -> list[dict[Any, int]]:
    """Return the values of an axis's symbols at each length. One is the length, and another can count its steps."""
    [steps] = axis.node.expr.free_symbols
    return [{steps: length // step, axis.node._expr: length} for length in lengths]
