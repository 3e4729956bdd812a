"""Converts a torch network to an OpenVINO graph, through `torch.export`.

The graph takes any batch size and, unless the network is a classifier, any height and width.
"""

import copy
import io
import operator
import tempfile
import warnings
from collections.abc import Sequence
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.export import Dim, ExportedProgram

from agrizoo.engines.base import CustomNetworkError, fixed_side
from agrizoo.engines.checks import check_batches, require_no_size_branch, require_same
from agrizoo.engines.graph import PixelsToResult
from agrizoo.engines.pixel_io import ops, wrap
from agrizoo.engines.rewrites.layouts import keep_channels_last
from agrizoo.engines.rewrites.subpixel import LastUpsampling, SubpixelHead, find_subpixel_head
from agrizoo.engines.rewrites.unpooling import replace_unpooling
from agrizoo.engines.runtime import core, openvino, read_graph
from agrizoo.errors import MAKE_ROOM, ConversionError, first_line
from agrizoo.models.base import Network
from agrizoo.store.folder import Graph

EXAMPLE_SIZE = (263, 331)
"""`torch.export` treats a length of 1 as a constant, so no feature map of the example may be that small."""


class ConvertibleModel(PixelsToResult):
    """The part of a graph that `torch.export` traces: the rewritten network, and the choice of each pixel's class.

    Its input is a padded N x C x H x W batch of `(values - spec.neutral) * scale`, for values from 0 to 1.
    """

    @torch.no_grad()
    def __init__(self, network: Network) -> None:
        """Rewrite `network` in place. It must be in eval mode, in float32, and on the CPU."""
        super().__init__(network)
        replace_unpooling(network)
        keep_channels_last(network)
        self.subpixel_head = find_subpixel_head(network)
        # OpenVINO folds the rest of each band's gain into the first convolution, as it does with BatchNorm.
        self.scale = self.normalise.gain.median().item()
        self.gain = self.normalise.gain / self.scale

    def forward(self, batch: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        """Return the result, and also the network's raw output, which shows a wrong graph more clearly."""
        with LastUpsampling() as last:
            output = self.network.compute(batch * self.gain)
        if self.subpixel_head:
            return self.subpixel_head(last.arguments[0], batch.shape[2:]), output
        return self.result(output), output


@torch.no_grad()
def convert(network: Network, batches: Sequence[NDArray[np.uint8]] = ()) -> Graph:
    """Return the network's graph, with float32 weights. Its input is uint8, and can be changed to float32.

    Args:
        network: it is left unchanged.
        batches: N x H x W x C pixels on which the graph must agree with torch. The tests do this for the built-in
            networks. Any other network is always checked.
    """
    try:
        convertible = ConvertibleModel(_cpu_copy(network)).eval()
        program = _export(convertible)
        if not network.traces_exactly:
            require_no_size_branch(program, network)
            batches = [*(batches or check_batches(network, fixed_side(network.spec))), *_smallest_batches(network)]
        rules = {operator.mod: _convert_remainder, torch.sym_max: _convert_maximum}
        extensions = [openvino.frontend.ConversionExtension(str(function), rule) for function, rule in rules.items()]
        model = openvino.convert_model(program, input=[[-1, len(network.spec.bands), -1, -1]], extension=extensions)
        head = convertible.subpixel_head
        model = wrap(model, network, convertible.scale, head.factor if isinstance(head, SubpixelHead) else None)
        if batches:
            _check(model, network, batches)
    except Exception as error:  # The errors of torch.export and OpenVINO have no common base class.
        cause = first_line(str(error).rpartition("Summary:")[2]).strip("-. ") or repr(error)
        kind = ConversionError if network.traces_exactly else CustomNetworkError
        raise kind(f"OpenVINO cannot run {network.spec.architecture} ({cause}).") from error
    model.remove_result(model.get_results()[1])
    return serialise(model)


def serialise(model: Any) -> Graph:
    """Return the files of an OpenVINO model."""
    with tempfile.TemporaryDirectory() as folder:
        xml = Path(folder, "model.xml")
        try:
            openvino.save_model(model, xml, compress_to_fp16=False)
            graph = Graph(xml.read_bytes(), xml.with_suffix(".bin").read_bytes())
            read_graph(graph)  # On a full disk, OpenVINO truncates the files and raises no error.
        except RuntimeError as error:
            raise OSError(f"Cannot write in {folder}. {MAKE_ROOM}") from error
    return graph


def _cpu_copy(network: Network) -> Network:
    return copy.deepcopy(network).eval().to("cpu", torch.float32)


def _export(convertible: ConvertibleModel) -> ExportedProgram:
    network, side = convertible.network, fixed_side(convertible.network.spec)
    size = [length + network.padding_for(length) for length in ((side, side) if side else EXAMPLE_SIZE)]
    example = torch.empty(2, len(network.spec.bands), *size)
    dynamic_axes: dict[int, Any] = {0: Dim.DYNAMIC}
    if not side:
        multiple = network.size_multiple
        for axis, name in ((2, "height"), (3, "width")):
            dynamic_axes[axis] = multiple * Dim(name) if multiple > 1 else Dim.DYNAMIC
    # When torch.export fails, it prints the whole graph before it raises its error.
    with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
        return torch.export.export(convertible, (example,), dynamic_shapes=[dynamic_axes])


def _convert_remainder(node: Any) -> Any:
    """Convert Python's `%` on a tensor's size, for which OpenVINO has no rule."""
    size, divisor = node.get_input(0), node.get_input(1)
    return ops.floor_mod(size, ops.convert_like(divisor, size)).outputs()


def _convert_maximum(node: Any) -> Any:
    """Convert the larger of two sizes, for which OpenVINO has no rule."""
    return ops.maximum(*(ops.convert(node.get_input(index), np.int64) for index in (0, 1))).outputs()


def _smallest_batches(network: Network) -> list[NDArray[np.uint8]]:
    """Return a batch of the smallest size. `torch.export` can assume larger images, and miss a branch for these."""
    # A network without a size multiple may fail on one pixel in torch too.
    if network.spec.task == "classification" or network.size_multiple == 1:
        return []
    return check_batches(network, network.size_multiple)[:1]


def _check(model: Any, network: Network, batches: Sequence[NDArray[np.uint8]]) -> None:
    original = PixelsToResult(_cpu_copy(network))
    compiled = core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})

    def run_in_torch(batch: NDArray[np.uint8]) -> list[NDArray[Any]]:
        output = original.output(torch.tensor(batch))
        return [original.result(output).numpy(), output.numpy()]

    require_same(lambda batch: compiled(batch).to_tuple(), run_in_torch, batches)
