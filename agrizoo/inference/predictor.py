"""`Predictor`: from an image to a mask, a class or an enlargement."""

import copy
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, overload

import numpy as np

from agrizoo import bands as band_names
from agrizoo.engines.cache import is_built_in
from agrizoo.engines.factory import find_model, open_engine
from agrizoo.errors import ImageError
from agrizoo.imagery.image import Array, RawImage, require_size
from agrizoo.imagery.masks import Mask, resize_mask
from agrizoo.imagery.preprocess import PreparedImage, prepare, require_full_scale, resampled, resized, with_longer_side
from agrizoo.imagery.sources import ImageLike, expected_pixels, read_image
from agrizoo.imagery.windows import Tile, scale_window, tiles
from agrizoo.inference.checks import is_reflectance, not_a_photo, zoom_for, zoomed
from agrizoo.inference.results import Classification, Enlargement, Result, Segmentation
from agrizoo.prefetch import in_parallel
from agrizoo.spec import NODATA, ModelSpec
from agrizoo.store.folder import ModelFolder, checksum
from agrizoo.store.names import ModelLike
from agrizoo.version import __version__

PIXELS_IN_HAND = 100_000_000
"""Images are worked on side by side as long as they, or their enlargements, have no more together."""


class Predictor:
    """A model made ready to run on images of any size.

    Args:
        name_or_model: released weights, a saved or exported folder, a Hub repository, an architecture (for its default
            weights), or a module from `create_model`. A module is copied as it is now.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        engine: `openvino` or `torch`. `auto` is OpenVINO on a CPU and torch on CUDA.
        precision: `float32`, `bfloat16` or `float16`. `auto` is float16 on CUDA, bfloat16 in OpenVINO where the
            processor has it, and else float32. Networks whose results it would change take float32.
        bands: the names of the images' bands in order, where the images do not give them.
        full_scale: the value of full brightness, where it is not 255 in uint8, 65535 in uint16 or 1 in floats.
        nodata: the value of pixels without data, where the images do not give it.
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
    ) -> None:
        require_full_scale(full_scale)
        self.bands = None if bands is None else band_names.parse(bands)
        self._full_scale, self.nodata = full_scale, nodata
        model = find_model(name_or_model)
        self.spec: ModelSpec = model.spec
        self.engine = open_engine(model, device, engine, precision)
        self.name, self._throughput = self.spec.architecture, False
        self.fingerprint: str | None = None
        """Equal for two predictors that give equal results. Nothing vouches for a module, or for a user's code."""
        if isinstance(model, ModelFolder):
            self.name = model.hub.id if model.hub else model.path.resolve().name
            settings = [__version__, self.engine.name, self.engine.precision, self.bands, full_scale, nodata]
            if model.exported or is_built_in(self.spec):
                self.fingerprint = checksum(f"{self.spec.to_json()}{settings}".encode())
        self._is_ndvi_cut = self.spec.architecture == "threshold" and self.spec.arch_args.get("index") == "ndvi"

    @overload
    def __call__(self, image: ImageLike) -> Any: ...
    @overload
    def __call__(self, image: list[Any] | tuple[ImageLike, ...]) -> list[Any]: ...
    def __call__(self, image: ImageLike | list[Any] | tuple[ImageLike, ...]) -> Result | list[Result]:
        """Predict on a path, a PIL image or an H x W x C array. A list gives a list.

        Returns:
            A `Segmentation`, a `Classification` or an `Enlargement`, by the model's task.
        """
        if isinstance(image, list | tuple):
            return list(
                self.each(lambda predictor, each: predictor.run(predictor.read(each)), image, lambda each: each)
            )
        return self.run(self.read(image))

    def for_throughput(self) -> Predictor:
        """This predictor, for `engine.streams` threads to call at once."""
        twin = copy.copy(self)
        twin._throughput = True
        return twin

    def each[Item, Outcome](
        self, work: Callable[[Predictor, Item], Outcome], items: Sequence[Item], image: Callable[[Item], ImageLike]
    ) -> Generator[Outcome]:
        """Do `work` with a predictor on each item, several at once, as far as the size of its `image` allows."""
        predictor, room = self.for_throughput() if len(items) > 1 else self, PIXELS_IN_HAND / self.spec.scale**2
        return in_parallel(
            partial(work, predictor), items, self.engine.streams + 2, lambda item: expected_pixels(image(item)) / room
        )

    def read(self, image: ImageLike) -> PreparedImage:
        """The first half of a call."""
        return self.prepare(read_image(image, self.bands, self.nodata))

    def prepare(self, picture: RawImage, enlarging: bool = True) -> PreparedImage:
        """The model's bands of a picture. A georeferenced one must suit the weights."""
        if self.spec.scale > 1 and enlarging:
            height, width = (side * self.spec.scale for side in picture.pixels.shape[:2])
            require_size(f"{picture.name}, enlarged", height, width, picture.pixels[0, 0].nbytes)
        if self._is_ndvi_cut and self.spec.bands == ("red", "nir"):  # A ratio needs no scale, and may be there already.
            scene = prepare(picture, ("ndvi",))
            return PreparedImage(
                0.5 + scene.pixels * np.array([-0.5, 0.5], np.float32), self.spec.bands, 1, scene.valid
            )
        scene = prepare(picture, self.spec.bands, self._full_scale)
        if picture.grid:
            for_photos = self.spec.trained and self.spec.classes and not self.spec.reflectance
            if for_photos and not self._is_ndvi_cut and is_reflectance(picture, scene, self._full_scale):
                raise not_a_photo(picture.name)
            scene = replace(scene, zoom=zoom_for(self.spec, picture.grid, picture.name))
        if self.spec.resize and scene.valid is not None and not scene.valid.any():
            raise ImageError(f"{picture.name}: none of its pixels has data, so there is nothing to classify.")
        return scene

    def run(self, scene: PreparedImage) -> Result:
        """The second half of a call."""
        if self.spec.task == "segmentation":
            return self.segment(scene)
        return self.classify(scene) if self.spec.task == "classification" else self.enlarge(scene)

    def segment(self, scene: PreparedImage) -> Segmentation:
        mask = resize_mask(self._tiled(self.as_seen(scene)), scene.shape)
        if scene.valid is not None:
            mask[~scene.valid] = NODATA
        return Segmentation(mask, self.spec.classes, self.spec.cover_of or {})

    def as_seen(self, scene: PreparedImage) -> PreparedImage:
        """At the size at which a segmenter sees it."""
        shape = with_longer_side(scene.shape, self.spec.whole) if self.spec.whole else zoomed(scene.shape, scene.zoom)
        return (
            scene
            if shape == scene.shape
            else PreparedImage(resampled(scene, shape, self.spec.neutral), scene.bands, 1, None)
        )

    def _tiled(self, scene: PreparedImage) -> Mask:
        mask = np.empty(scene.shape, np.uint8)
        for tile, classes in self._by_tiles(scene, max(self.spec.tile, self.spec.whole or 0), self.spec.neutral):
            mask[tile.write] = classes[tile.keep]
        return mask

    def _by_tiles(self, scene: PreparedImage, size: int, fill: Sequence[float] | None) -> Iterator[tuple[Tile, Array]]:
        """Each tile that has data, with the engine's result."""
        wanted = [tile for tile in tiles(scene.shape, size) if scene.valid is None or scene.valid[tile.write].any()]

        def infer(tile: Tile) -> tuple[Tile, Array]:
            return tile, self.engine(scene.for_engine(tile.read, fill), self._throughput or len(wanted) > 1)[0]

        return in_parallel(infer, wanted, self.engine.streams + 1) if len(wanted) > 1 else map(infer, wanted)

    def classify(self, scene: PreparedImage) -> Classification:
        assert self.spec.resize
        logits = self.engine(resized(scene, self.spec.resize, self.spec.neutral)[None], self._throughput)[0].astype(
            float
        )
        logits = np.array([0, *logits]) if len(logits) == 1 else logits
        scores = np.exp(logits - np.logaddexp.reduce(logits)).tolist()
        return Classification(self.spec.classes[logits.argmax()], dict(zip(self.spec.classes, scores, strict=True)))

    def enlarge(self, scene: PreparedImage) -> Enlargement:
        scale, kind = self.spec.scale, scene.pixels.dtype
        image = np.zeros((scene.shape[0] * scale, scene.shape[1] * scale, len(scene.bands)), kind)
        for tile, values in self._by_tiles(scene, self.spec.tile, None):
            values = values[scale_window(tile.keep, scale)].clip(0, 1) * np.float32(scene.full_scale)
            image[scale_window(tile.write, scale)] = values if kind.kind == "f" else values.round()
        valid = None if scene.valid is None else scene.valid.repeat(scale, 0).repeat(scale, 1)
        if valid is not None:
            image[~valid] = 0
        return Enlargement(image, valid)
