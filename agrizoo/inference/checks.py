"""Check once that an image suits a model: its bands, its kind of values, its ground resolution and its size."""

import math
from dataclasses import dataclass
from typing import Self

from agrizoo.errors import ImageError
from agrizoo.imagery.image import BandLayout, Grid, RawImage
from agrizoo.imagery.preprocess import PreparedImage, find_full_scale, is_reflectance, prepare
from agrizoo.imagery.sources import ImageSource
from agrizoo.imagery.windows import Shape, Window, full_window, scale_window, window_shape
from agrizoo.spec import ModelSpec

MAX_UPSCALE = 2
"""A raster may be this many times coarser than the model's coarsest ground resolution."""
MIN_SIDE = 32
MAX_DOWNSCALE = 8
"""A raster may be this many times larger than the input of a model that resizes the full image."""


@dataclass(frozen=True)
class ModelInput:
    """An image that has passed a model's checks, with what they decided about reading it."""

    source: ImageSource
    bands: tuple[str, ...]
    full_scale: float
    shape: Shape
    """The image's shape at the model's ground resolution. It is the source's own shape unless that is resampled."""

    @classmethod
    def from_prepared(cls, image: PreparedImage) -> Self:
        """Wrap pixels that are already prepared, such as a crop of another input."""
        raw = RawImage("The array", image.pixels, image.bands, image.valid)
        return cls(ImageSource(raw, BandLayout(image.bands, None, None)), image.bands, image.full_scale, image.shape)

    @property
    def is_resampled(self) -> bool:
        return self.shape != self.source.shape

    def prepare(self, raw: RawImage) -> PreparedImage:
        """Return the model's bands of a window that was read from the source."""
        return prepare(raw, self.bands, self.full_scale)

    def read(self, window: Window | None = None) -> PreparedImage:
        """Return the model's bands of a window, by default the full image, on the source's own grid."""
        return self.prepare(self.source.read(window))

    def read_resampled(self, window: Window | None = None) -> PreparedImage:
        """Return the same area as `read`, at the model's ground resolution."""
        if not self.is_resampled:
            return self.read(window)
        window = window or full_window(self.source.shape)
        height, width = (max(1, round(side)) for side in window_shape(self.to_model(window)))
        return self.prepare(self.source.read(window, (height, width)))

    def to_model(self, window: Window) -> Window:
        """Convert a window from the source's pixels to the model's. It may start and end inside a pixel."""
        return scale_window(window, self.source.shape, self.shape)

    def to_source(self, window: Window) -> Window:
        """Convert a window from the model's pixels to the source's. It may start and end inside a pixel."""
        return scale_window(window, self.shape, self.source.shape)


def check_image(source: ImageSource, spec: ModelSpec, full_scale: float | None) -> ModelInput:
    """Return an image as a model's input, or raise an ImageError that says why the model cannot use it."""
    full_scale, shape = find_full_scale(source.sample, spec.bands, full_scale), source.shape
    if source.grid:
        is_for_photos = spec.trained and spec.classes and not spec.reflectance
        if is_for_photos and is_reflectance(source.sample, spec.bands, full_scale):
            raise ImageError(
                f"{source.name}: its values look like reflectance, but these weights were trained on photos. Use "
                "threshold.ndvi, or fine-tune on this camera's rasters. For a dark photo, give its white level with "
                "--full-scale."
            )
        shape = _shape_for_model(spec, source.grid, source.name)
    return ModelInput(source, spec.bands, full_scale, shape)


def _shape_for_model(spec: ModelSpec, grid: Grid, name: str) -> Shape:
    """Return the shape that brings a raster to a ground resolution that the model is valid for."""
    if input_side := spec.resize.size if spec.resize else spec.whole:
        if max(grid.shape) > MAX_DOWNSCALE * max(input_side, 256):
            raise ImageError(
                f"{name}: it is a raster of {grid.shape[1]} x {grid.shape[0]} pixels, but this model resizes the full "
                f"image to {input_side} px. Cut out single leaves or plants, or use a segmentation model for fields."
            )
        return grid.shape
    if not spec.ground_resolution_m:
        return grid.shape
    from agrizoo.fields.areas import PixelAreas

    (finest, coarsest), (down, across) = spec.ground_resolution_m, PixelAreas(grid, name).pixel
    if min(down, across) >= 0.99 * finest and max(down, across) <= 1.01 * coarsest:
        return grid.shape
    target = math.sqrt(finest * coarsest) if min(down, across) < finest else coarsest
    shape = max(1, round(grid.shape[0] * down / target)), max(1, round(grid.shape[1] * across / target))
    mismatch = (
        f"{name}: its pixels are {max(down, across):.3g} m, but the model is valid for {finest:g} to {coarsest:g} m."
    )
    if max(down, across) > MAX_UPSCALE * coarsest or spec.task != "segmentation":
        raise ImageError(f"{mismatch} Resampling cannot correct that. Use other imagery, or other weights.")
    if min(shape) < min(MIN_SIDE, *grid.shape):
        raise ImageError(f"{mismatch} At that resolution the raster is too small. Use weights for close-range images.")
    return shape
