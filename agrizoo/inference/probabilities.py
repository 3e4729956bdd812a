"""The class probabilities behind a mask. They are a second pass over the same tiles, made only on request."""

import copy
import os
import zlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from agrizoo.engines.base import Engine
from agrizoo.errors import ImageError, UsageError
from agrizoo.files import as_path
from agrizoo.imagery.image import require_size
from agrizoo.imagery.masks import Mask
from agrizoo.imagery.preprocess import PreparedImage, resample, resize_longer_side
from agrizoo.imagery.sources import ImageLike
from agrizoo.imagery.windows import Window, blocks, relative_window, window_shape
from agrizoo.inference.checks import ModelInput
from agrizoo.inference.tiled import TiledPredictor
from agrizoo.inference.two_band_ndvi import TwoBandNdviEngine, is_two_band_ndvi
from agrizoo.spec import NODATA, ModelSpec
from agrizoo.store.folder import ModelFolder

if TYPE_CHECKING:
    from agrizoo.models.base import Network

type Probabilities = NDArray[np.float32]
"""H x W x K. They are NaN where the mask is nodata."""
BLOCK = 2048
"""Probabilities are resized to the source's grid in blocks of at most this side."""
WINNING_MARGIN = 1.001
SAMPLE_SIDE = 32


class ProbabilityPredictor:
    """Computes probabilities in torch and float32. It loads the network on first use."""

    def __init__(self, model: ModelFolder | Network, spec: ModelSpec, device: str) -> None:
        """`spec` describes the input, which for an old NDVI threshold is not the model's own."""
        self._model = model if isinstance(model, ModelFolder) else copy.deepcopy(model)
        self.spec, self._device = spec, device
        self._engine: Engine | None = None

    def load(self) -> Engine:
        """Return the engine, which the first call loads. Raise a UsageError if the model is an export."""
        if isinstance(self._model, ModelFolder) and self._model.exported:
            raise UsageError(
                f"{self._model.path} is an export, which gives masks and no probabilities. "
                "Use the model that it was made from."
            )
        if self._engine is None:
            from agrizoo.engines.probabilities import ProbabilityEngine

            engine = ProbabilityEngine(self._model, self._device)
            self._engine = TwoBandNdviEngine(engine) if is_two_band_ndvi(self._model.spec) else engine
        return self._engine

    def on_request(
        self, image: ImageLike, opened: ModelInput, open_: Callable[[ImageLike], ModelInput]
    ) -> Callable[[Mask], Probabilities]:
        """Return a function from an image's mask to its probabilities. A file is not kept in memory until then."""
        kept = as_path(image).absolute() if isinstance(image, str | os.PathLike) else opened
        checksum = _sample_checksum(opened)

        def compute(mask: Mask) -> Probabilities:
            again = kept if isinstance(kept, ModelInput) else open_(kept)
            if again.source.shape != mask.shape or _sample_checksum(again) != checksum:
                raise ImageError(
                    f"{again.source.name} has changed since its mask was made. "
                    "Read `probabilities` before you change the image."
                )
            return self.whole(again, mask)

        return compute

    def whole(self, image: ModelInput, mask: Mask) -> Probabilities:
        """Return the probabilities of a full image."""
        classes = len(self.spec.classes)
        require_size(f"The probabilities of {image.source.name}", *image.source.shape, 4 * classes)
        result = np.empty((*mask.shape, classes), np.float32)
        for window, part in self.windows(image, mask.__getitem__):
            result[window] = part
        return result

    def windows(self, image: ModelInput, read_mask: Callable[[Window], Mask]) -> Iterator[tuple[Window, Probabilities]]:
        """Yield windows that cover the source's grid once, each with its probabilities."""
        tiled = TiledPredictor(self.spec, self.load(), image, throughput=False)
        for tile, raw in tiled.read_tiles(tiled.tile_rows):
            rows, columns = (slice(round(span.start), round(span.stop)) for span in image.to_source(tile.write))
            of_tile = None
            for window in blocks((rows, columns), BLOCK, BLOCK):
                mask = read_mask(window)
                if mask.min() == NODATA:
                    yield window, np.full((*mask.shape, len(self.spec.classes)), np.nan, np.float32)
                    continue
                if of_tile is None:
                    of_tile = self._run(image.prepare(raw))
                if image.is_resampled:
                    part = _resized_part(of_tile, relative_window(image.to_model(window), tile.read), window)
                else:
                    part = of_tile[relative_window(window, tile.read)]
                yield window, agreeing_with(mask, part)

    def _run(self, image: PreparedImage) -> Probabilities:
        spec = self.spec
        resized = resize_longer_side(image, spec.whole, spec.neutral) if spec.whole else image
        result = self.load()(resized.as_batch(spec.neutral))[0]
        return result if resized is image else resample(result, image.shape, "bilinear")


def _resized_part(values: Probabilities, part: Window, window: Window) -> Probabilities:
    """Resize a part of a tile, which may start and end inside a pixel, to the shape of a window."""
    (rows, columns), (height, width) = part, values.shape[:2]
    box = max(0, columns.start), max(0, rows.start), min(width, columns.stop), min(height, rows.stop)
    return resample(values, window_shape(window), "bilinear", box)


def agreeing_with(mask: Mask, probabilities: Probabilities) -> Probabilities:
    """Return probabilities whose argmax is the mask.

    The mask may come from bfloat16, or be resized as classes. So at a few close calls it has another class, which is
    then raised just above the highest.
    """
    result = probabilities.copy()
    differs = (result.argmax(2) != mask) & (mask != NODATA)
    close = result[differs]
    close[np.arange(len(close)), mask[differs]] = WINNING_MARGIN * close.max(1)
    result[differs] = close / close.sum(1, keepdims=True)
    result[mask == NODATA] = np.nan
    return result


def _sample_checksum(image: ModelInput) -> int:
    """Return a checksum of a few pixels. It costs microseconds, and shows if an array now holds another image."""
    pixels = image.source.sample.pixels
    return zlib.crc32(pixels[:: 1 + pixels.shape[0] // SAMPLE_SIDE, :: 1 + pixels.shape[1] // SAMPLE_SIDE].tobytes())
