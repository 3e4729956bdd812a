"""`Predictor`: from an image to a mask, a class or an upscaled image."""

import copy
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any, overload

import numpy as np

from agrizoo import bands as band_names
from agrizoo.engines.factory import find_domain, find_model, open_engine
from agrizoo.errors import ImageError
from agrizoo.imagery.image import require_size
from agrizoo.imagery.masks import count_values
from agrizoo.imagery.preprocess import require_full_scale, resized
from agrizoo.imagery.raster_files import RasterFiles
from agrizoo.imagery.sources import ImageLike, expected_pixels, open_image
from agrizoo.inference.checks import ModelInput, check_image
from agrizoo.inference.domain import DomainCheck
from agrizoo.inference.leaves import is_leaf_model, segment_leaves
from agrizoo.inference.probabilities import ProbabilityPredictor
from agrizoo.inference.results import Classification, Enlargement, Result, Segmentation
from agrizoo.inference.source_grid import to_source_grid
from agrizoo.inference.tiled import TiledPredictor
from agrizoo.inference.two_band_ndvi import TwoBandNdviEngine, is_two_band_ndvi, with_ndvi_band
from agrizoo.inference.unlike import UnlikeGround
from agrizoo.prefetch import in_parallel
from agrizoo.registry import is_built_in
from agrizoo.spec import ModelSpec
from agrizoo.store.folder import ModelFolder, checksum
from agrizoo.store.names import ModelLike
from agrizoo.version import __version__

MAX_PIXELS_IN_PROGRESS = 100_000_000
"""Several images are processed at once only while their results have at most this many pixels in total."""


class Predictor:
    """Runs a model on images of any size.

    Args:
        name_or_model: released weights, a saved or exported folder, a Hub repository, an architecture (for its default
            weights), or a module from `create_model`. A module is copied, so later changes to it have no effect.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        engine: `openvino` or `torch`. `auto` is OpenVINO on a CPU and torch on CUDA.
        precision: `float32`, `bfloat16` or `float16`. `auto` is float16 on CUDA, bfloat16 in OpenVINO if the processor
            supports it, and otherwise float32. It is also float32 for networks that fewer bits would make inaccurate.
        bands: the names of the images' bands in order, if the files do not name them.
        full_scale: the value of full brightness, if it is not 255 in uint8, 65535 in uint16 or 1 in floats.
        nodata: the value of pixels without data, if the files do not state it.
        check: refuse an image that is unlike the model's training images, with an `UnlikeTrainingDataError`. In a
            georeferenced raster, unlike tiles become nodata, and only a raster that is mostly unlike is refused.
    """

    def __init__(
        self,
        name_or_model: ModelLike | ModelFolder,
        device: str = "auto",
        engine: str = "auto",
        precision: str = "auto",
        *,
        bands: Sequence[str] | None = None,
        full_scale: float | None = None,
        nodata: float | None = None,
        check: bool = True,
    ) -> None:
        require_full_scale(full_scale)
        self.bands = None if bands is None else band_names.parse(bands)
        self.full_scale, self.nodata = full_scale, nodata
        model = find_model(name_or_model)
        self.spec: ModelSpec = model.spec
        self.name, self._throughput = self.spec.architecture, False
        if isinstance(model, ModelFolder):
            self.name = model.hub.id if model.hub else model.path.resolve().name
        domain = find_domain(model) if check else None
        self.check = DomainCheck(domain, self.name) if domain else None
        """The input check. It is None if that is turned off, or if the model has no statistics for it."""
        self.engine = open_engine(model, device, engine, precision)
        if self.check:
            self.check.wait()
        self.fingerprint: str | None = None
        """Equal for two predictors that give equal results. It is None for a module and for a user's own code."""
        if isinstance(model, ModelFolder) and (model.exported or is_built_in(self.spec.architecture)):
            # In an int8 export, the precision that was asked for is that of the layers that are not quantised.
            arithmetic = f"int8 and {precision}" if self.engine.precision == "int8" else self.engine.precision
            settings = [__version__, self.engine.name, arithmetic, self.bands, full_scale, nodata]
            self.fingerprint = checksum(f"{self.spec.to_json()}{settings}{domain is not None}".encode())
        if is_two_band_ndvi(self.spec):
            self.spec, self.engine = with_ndvi_band(self.spec), TwoBandNdviEngine(self.engine)
        self.probabilities: ProbabilityPredictor | None = None
        """It computes a segmentation model's probabilities, when they are asked for."""
        if self.spec.task == "segmentation":
            self.probabilities = ProbabilityPredictor(model, self.spec, self.engine.device)

    @overload
    def __call__(self, image: ImageLike) -> Any: ...
    @overload
    def __call__(self, image: list[Any] | tuple[ImageLike, ...]) -> list[Any]: ...
    def __call__(self, image: ImageLike | list[Any] | tuple[ImageLike, ...]) -> Result | list[Result]:
        """Predict on a path, a PIL image or an H x W x C array. A list of images gives a list of results.

        Returns:
            A `Segmentation`, a `Classification` or an `Enlargement`, depending on the model's task.
        """
        if isinstance(image, list | tuple):
            return list(self.map(Predictor._predict, image, lambda one: one))
        return self._predict(image)

    def _predict(self, image: ImageLike) -> Result:
        opened = self.open(image)
        result = self.run(opened)
        if isinstance(result, Segmentation) and self.probabilities:
            return replace(result, _compute_probabilities=self.probabilities.on_request(image, opened, self.open))
        return result

    def open(self, image: ImageLike | RasterFiles) -> ModelInput:
        """Open an image with this predictor's bands, nodata value and scale, and check that it suits the model."""
        return check_image(open_image(image, self.bands, self.nodata), self.spec, self.full_scale)

    def run(self, image: ModelInput) -> Result:
        """Return the model's result for an opened image."""
        if self.spec.task == "segmentation":
            return self.segment(image)
        return self.classify(image) if self.spec.task == "classification" else self.upscale(image)

    def tiled(self, image: ModelInput, preview_white: float | None = None) -> TiledPredictor:
        """Return the tile loop for an opened image, to get its result in parts."""
        check = self.check if image.source.grid else None  # `segment` checks a photo as a whole.
        return TiledPredictor(self.spec, self.engine, image, self._throughput, preview_white, check)

    def segment(self, image: ModelInput) -> Segmentation:
        """Return the full mask of an opened image."""
        require_size(image.source.name, *image.source.shape)
        if is_leaf_model(self.spec) and not image.source.grid:
            return segment_leaves(image, self.spec, lambda part: self._join_tiles(part).mask, self.check)
        if self.check and not image.source.grid:
            self.check.require_alike(image.read(), image.source.name)
        return self._join_tiles(image)

    def _join_tiles(self, image: ModelInput) -> Segmentation:
        tiled, mask, top = self.tiled(image), np.empty(image.source.shape, np.uint8), 0
        unlike = UnlikeGround(tiled)
        with closing(tiled.predict_rows(tiled.tile_rows)) as rows:
            for strip in to_source_grid(tiled.image, (unlike.add(row).pixels for row in rows)):
                mask[top : top + len(strip)] = strip
                top += len(strip)
        fraction = unlike.require_minority(count_values(mask)) if unlike.pixels else 0.0
        return Segmentation(mask, self.spec.classes, self.spec.cover_of or {}, fraction)

    def classify(self, image: ModelInput) -> Classification:
        """Return the class probabilities of an opened image."""
        assert self.spec.resize
        if not (prepared := image.read()).has_data():
            raise ImageError(f"{image.source.name}: none of its pixels has data, so there is nothing to classify.")
        if self.check:
            self.check.require_alike(prepared, image.source.name)
        batch = resized(prepared, self.spec.resize, self.spec.neutral)[None]
        logits = self.engine(batch, self._throughput)[0].astype(float)
        logits = np.array([0, *logits]) if len(logits) == 1 else logits
        scores = np.exp(logits - np.logaddexp.reduce(logits)).tolist()
        return Classification(self.spec.classes[logits.argmax()], dict(zip(self.spec.classes, scores, strict=True)))

    def upscale(self, image: ModelInput) -> Enlargement:
        """Return the full super-resolution result of an opened image."""
        height, width = (side * self.spec.scale for side in image.shape)
        require_size(f"{image.source.name}, upscaled", height, width, image.source.sample.pixels[0, 0].nbytes)
        tiled, pixels, valid, top = self.tiled(image), None, None, 0
        with closing(tiled.predict_rows(tiled.tile_rows)) as rows:
            for row in rows:
                if pixels is None:
                    pixels = np.empty((height, *row.pixels.shape[1:]), row.pixels.dtype)
                pixels[top : top + len(row.pixels)] = row.pixels
                if row.valid is not None:
                    valid = np.ones((height, width), bool) if valid is None else valid
                    valid[top : top + len(row.pixels)] = row.valid
                top += len(row.pixels)
        assert pixels is not None
        return Enlargement(pixels, valid)

    def for_throughput(self) -> Predictor:
        """Return a copy of this predictor that is tuned for calls from `engine.streams` threads at once."""
        predictor = copy.copy(self)
        predictor._throughput = True
        return predictor

    def without_check(self) -> Predictor:
        """Return a copy of this predictor that refuses no image as unlike the training data."""
        predictor = copy.copy(self)
        predictor.check = predictor.fingerprint = None
        return predictor

    def map[Item, Outcome](
        self, work: Callable[[Predictor, Item], Outcome], items: Sequence[Item], image: Callable[[Item], ImageLike]
    ) -> Generator[Outcome]:
        """Yield `work(predictor, item)` for each item. Several run at once, if `image(item)` is small enough."""
        predictor = self.for_throughput() if len(items) > 1 else self
        budget = MAX_PIXELS_IN_PROGRESS / self.spec.scale**2
        return in_parallel(
            partial(work, predictor), items, self.engine.streams + 2, lambda item: expected_pixels(image(item)) / budget
        )
