"""`Predictor`: from an image to a mask and the cover of each class."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias, overload

import numpy as np

from agrizoo import bands as band_names
from agrizoo.engines.choosing import open_engine
from agrizoo.errors import ImageError
from agrizoo.files import FilePath
from agrizoo.imagery.masks import Mask, count_values
from agrizoo.imagery.reading import ImageLike, read_image
from agrizoo.imagery.scene import Scene, prepare, require_full_scale
from agrizoo.inference.tiling import tiles
from agrizoo.spec import NODATA, ModelSpec
from agrizoo.store.folder import ModelFolder
from agrizoo.store.names import resolve, trained_folder

if TYPE_CHECKING:
    from torch import nn

    from agrizoo.models.base import Network

ModelLike: TypeAlias = "FilePath | nn.Module"


@dataclass(frozen=True, eq=False)
class Segmentation:
    mask: Mask = field(repr=False)
    """H x W class indices, with 255 where the image has no data."""
    classes: tuple[str, ...]

    @cached_property
    def cover(self) -> dict[str, float]:
        """Each class's share, from 0 to 1, of the pixels that have data. NaN if none has."""
        counts = count_values(self.mask)[: len(self.classes)].tolist()
        total = sum(counts) or math.nan
        return {name: count / total for name, count in zip(self.classes, counts, strict=True)}


class Predictor:
    """A model made ready to run on images of any size.

    Args:
        name_or_model: released weights, a saved folder, an architecture (for its default weights), or a module
            from `create_model`. A module is copied as it is now.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        engine: `openvino` or `torch`. `auto` is OpenVINO on a CPU and torch on CUDA.
        precision: `float32`, `bfloat16` or `float16`. `auto` is bfloat16 in OpenVINO where the processor has it,
            and else float32.
        bands: the names of the images' bands in order, where the images do not give them.
        full_scale: the value of full brightness, where it is not 255 in uint8, 65535 in uint16 or 1 in floats.
    """

    def __init__(
        self,
        name_or_model: ModelLike,
        device: str = "auto",
        engine: str = "auto",
        precision: str = "auto",
        *,
        bands: Sequence[str] | None = None,
        full_scale: float | None = None,
    ) -> None:
        require_full_scale(full_scale)
        self._bands = None if bands is None else band_names.parse(bands)
        self._full_scale = full_scale
        model = _find(name_or_model)
        self.spec: ModelSpec = model.spec
        self.engine = open_engine(model, device, engine, precision)

    @overload
    def __call__(self, image: ImageLike) -> Segmentation: ...
    @overload
    def __call__(self, image: list[Any] | tuple[ImageLike, ...]) -> list[Segmentation]: ...
    def __call__(self, image: ImageLike | list[Any] | tuple[ImageLike, ...]) -> Segmentation | list[Segmentation]:
        """Predict on a path, a PIL image or an H x W x C array. A list gives a list."""
        if isinstance(image, list | tuple):
            return [self.segment(self.read(each)) for each in image]
        return self.segment(self.read(image))

    def read(self, image: ImageLike, *, labelled: bool = False) -> Scene:
        """The first half of a call. A `labelled` image is only compared with its mask, so it may be georeferenced."""
        picture = read_image(image, self._bands)
        if picture.georeferenced and not labelled:
            raise ImageError(
                f"{picture.name}: it is georeferenced, and agrizoo predicts on photos alone: the mask would lose "
                "its place on the ground. To treat it as a photo, export it as PNG or pass its pixels as an array."
            )
        return prepare(picture, self.spec.bands, self._full_scale)

    def segment(self, scene: Scene) -> Segmentation:
        """The second half of a call."""
        mask = np.empty(scene.shape, np.uint8)
        for tile in tiles(scene.shape, self.spec.tile):
            if scene.valid is None or scene.valid[tile.write].any():
                mask[tile.write] = self.engine(scene.values(tile.read, self.spec.neutral)[None])[0][tile.keep]
        if scene.valid is not None:
            mask[~scene.valid] = NODATA
        return Segmentation(mask, self.spec.classes)


def _find(model: ModelLike) -> "ModelFolder | Network":
    if isinstance(model, str | os.PathLike):
        return trained_folder(resolve(model))

    from agrizoo.models.base import require_network

    return require_network(model)
