"""From a torch network to an OpenVINO graph that takes any batch and, unless it is a classifier, any size."""

import copy
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from agrizoo.engines.base import choose_precision
from agrizoo.engines.graph import PixelsToResult
from agrizoo.engines.rewrites.layouts import keep_channels_last, tune_lmffnet
from agrizoo.engines.rewrites.subpixel import LastEnlargement, find_subpixel_head
from agrizoo.engines.rewrites.unpooling import replace_unpooling
from agrizoo.engines.runtime import core, openvino, read_graph
from agrizoo.errors import ConversionError, first_line
from agrizoo.imagery.demo_field import draw_field
from agrizoo.models.base import Network
from agrizoo.models.segmentation.lmffnet import LMFFNet
from agrizoo.store.folder import Graph

TRACED, CHECKED = (1, 67, 83), (2, 101, 38)
type Run = Callable[[Any], NDArray[Any]]
DYNAMIC_SHAPES = ((1, 96, 128), (2, 173, 75))
"""Neither is the traced one, and the second needs padding."""


@torch.no_grad()
def convert(network: Network, check: bool = False) -> Graph:
    """With float32 weights. Its input `pixels` is uint8, and can be made a float of the same range."""
    resize, bands = network.spec.resize, len(network.spec.bands)
    traced, checked, free = (
        [count, *([resize.size] * 2 if resize else sides), bands] for count, *sides in (TRACED, CHECKED, (-1, -1, -1))
    )
    try:
        convertible = ConvertibleModel(copy.deepcopy(network).eval().to("cpu", torch.float32)).eval()
        with warnings.catch_warnings(action="ignore"):  # about tracing, whose result is checked instead
            model = openvino.convert_model(
                convertible, example_input=torch.zeros(traced, dtype=torch.uint8), input=free
            )
        # A trace can freeze a size or a branch without a word. Our own networks have tests for that.
        if check or not network.traces_exactly:
            _check(model, convertible, torch.tensor(np.random.default_rng(0).integers(0, 256, checked, np.uint8)))
    except Exception as error:  # OpenVINO's errors have no class in common.
        cause = first_line(str(error).rpartition("Summary:")[2]).strip("- ") or repr(error)
        raise ConversionError(f"OpenVINO cannot run {network.spec.architecture} ({cause}).") from error
    model.remove_result(model.get_results()[1])
    model.input().set_names({"pixels"})
    model.output().set_names({"result"})
    return serialise(model)


def serialise(model: Any) -> Graph:
    with tempfile.TemporaryDirectory() as folder:
        xml = Path(folder, "model.xml")
        try:
            openvino.save_model(model, xml, compress_to_fp16=False)
            graph = Graph(xml.read_bytes(), xml.with_suffix(".bin").read_bytes())
            read_graph(graph)  # A full disk can cut the files short without a word.
        except RuntimeError as error:
            raise OSError(f"Cannot write in {folder}. Make room there, or name another folder in TMPDIR.") from error
    return graph


def _check(model: Any, convertible: ConvertibleModel, batch: Tensor) -> None:
    expected = convertible(batch)[1].numpy()
    found = core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(batch.numpy())[1]
    if not is_close(found, expected):
        raise ValueError("its result differs from torch's")


def is_close(found: NDArray[Any], expected: NDArray[Any]) -> bool:
    """But for a few values, where rounding may have moved the maximum that is unpooled to."""
    return found.shape == expected.shape and np.isclose(found, expected, 1e-4, 1e-3 * expected.std()).mean() >= 0.99


class ConvertibleModel(PixelsToResult):
    """Takes N x H x W x C values from 0 to 255, of any type. OpenVINO itself folds BatchNorm and the gain."""

    @torch.no_grad()
    def __init__(self, network: Network) -> None:
        """Take over `network`, which is in eval mode and float32 on the CPU."""
        super().__init__(network)
        replace_unpooling(network)
        keep_channels_last(network)
        if isinstance(network, LMFFNet):
            tune_lmffnet(network)
        self.subpixel_head = find_subpixel_head(network)
        # Shifted whole numbers would all round the same way in bfloat16, and tint the image. Scaled first, they do not.
        shift, usual = -255 * self.normalise.neutral.flatten(), self.normalise.gain.median()
        self.scale, self.gain = usual.item() / 255, self.normalise.gain / usual
        # In two parts that bfloat16 holds exactly, so that graphs of a fixed and of a free size round alike.
        coarse, fine = shift.round(), shift - shift.round()
        self.shifts = [coarse, fine if choose_precision(network, "auto") == "float32" else fine.bfloat16().float()]

    def forward(self, batch: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        """The result, and for checking it, the network's output before it is cropped."""
        _, height, width, _ = batch.shape
        if self.network.pads:  # while a pixel's bands are together, and may be bytes
            below, right = map(self.network.shortfall, (height, width))
            batch = F.pad(batch[:, None], (0, 0, 0, right, 0, below), mode="replicate")[:, 0]
        coarse, fine = (shift.repeat(batch.shape[2]) for shift in self.shifts)
        rows = (batch.flatten(2).float() + coarse + fine) * self.scale
        with LastEnlargement() as last:
            output = self.network.compute(rows.unflatten(2, (-1, len(self.shifts[0]))).permute(0, 3, 1, 2) * self.gain)
        result = self.subpixel_head(last.arguments[0], batch.shape[1:3]) if self.subpixel_head else self.result(output)
        if self.network.pads and output.ndim == 4:
            result = result[:, : height * self.network.scale, : width * self.network.scale]
        return result, output


def check_batches(network: Network, side: int | None = None) -> list[NDArray[np.uint8]]:
    """Two batches of drawn fields, N x H x W x C: at two sizes, or both squares of `side`."""
    bands = np.arange(len(network.spec.bands)) % 3
    shrink = network.inner_scale
    shapes = [(count, side or height // shrink, side or width // shrink) for count, height, width in DYNAMIC_SHAPES]
    field = draw_field(*np.add(np.max(shapes, 0)[1:], 64))[0][..., bands]
    return [np.stack([field[-h:, 32 * index : 32 * index + w] for index in range(n)]) for n, h, w in shapes]


def require_same(title: str, exported: Run, original: Run, batches: list[Any]) -> None:
    for batch in batches:
        expected = original(batch)
        try:
            found = exported(batch)
        except Exception as error:  # The runtimes' errors have no class in common.
            raise ConversionError(f"{title} fails ({first_line(error)}), so it was not kept.") from error
        # Rounding may tip a pixel that lies between two classes.
        masks = found.dtype == np.uint8 and found.shape == expected.shape
        if not ((found == expected).mean() >= 0.998 if masks else is_close(found, expected)):
            raise ConversionError(
                f"{title} differs from torch on a batch of shape {batch.shape}, so it was not kept. "
                "A network must not branch on the size or the values of its input."
            )
