"""Whether a raster suits some weights: by its kind of values, its ground resolution and its size."""

import math

import numpy as np

from agrizoo.bands import GRAY, RGB
from agrizoo.errors import ImageError
from agrizoo.imagery.image import Grid, RawImage
from agrizoo.imagery.preprocess import PreparedImage, prepare
from agrizoo.imagery.windows import Shape
from agrizoo.spec import ModelSpec

DARK, DARK_WITH_INFRARED = 0.3, 0.45
"""In reflectance, nearly all of a field is darker than this in visible light. A photo is exposed to be brighter."""
MAX_UPSCALE = 2
SMALLEST = 32
MAX_DOWNSCALE = 8


def is_reflectance(picture: RawImage, scene: PreparedImage, full_scale: float | None) -> bool:
    """Judged on the whole raster. 8 bits are too few for reflectance."""
    visible = tuple(band for band in scene.bands if band in (*RGB, *GRAY))
    if not visible or picture.pixels.dtype == np.uint8:
        return False
    sample = prepare(picture.sample or picture, visible, full_scale)
    values = sample.pixels if sample.valid is None else sample.pixels[sample.valid]
    dark = DARK_WITH_INFRARED if "nir" in picture.bands else DARK
    return bool(values.size and np.percentile(values, 99) < dark * sample.full_scale)


def not_a_photo(name: str) -> ImageError:
    return ImageError(
        f"{name}: its values look like reflectance, and these weights were made for photos, whose colours differ. Use "
        "threshold.ndvi, or fine-tune on this camera's rasters. For a dark photo, give its white with --full-scale."
    )


def zoom_for(spec: ModelSpec, grid: Grid, name: str) -> tuple[float, float]:
    """The factors, down and across, that bring a raster to a ground resolution that the weights hold for."""
    side = spec.resize.size if spec.resize else spec.whole
    if side and max(grid.shape) > MAX_DOWNSCALE * max(side, 256):
        raise ImageError(
            f"{name}: it is a map of {grid.shape[1]} x {grid.shape[0]} pixels, and this model takes one whole picture "
            f"at {side}. Cut out single leaves or plants, or use a segmentation network for field scenes."
        )
    if side or not spec.ground_resolution_m:
        return 1, 1
    from agrizoo.fields.areas import PixelAreas

    (finest, coarsest), (down, across) = spec.ground_resolution_m, PixelAreas(grid, name).pixel
    if min(down, across) >= 0.99 * finest and max(down, across) <= 1.01 * coarsest:
        return 1, 1
    target = math.sqrt(finest * coarsest) if min(down, across) < finest else coarsest
    zoom = down / target, across / target
    holds = f"{name}: its pixels are {max(down, across):.3g} m, and the model holds for {finest:g} to {coarsest:g} m."
    if max(down, across) > MAX_UPSCALE * coarsest or spec.task != "segmentation":
        raise ImageError(f"{holds} Resampling cannot make up for that. Use other imagery, or other weights.")
    if min(zoomed(grid.shape, zoom)) < min(SMALLEST, *grid.shape):
        raise ImageError(f"{holds} At that size it is too small to recognise anything. Use weights for close views.")
    return zoom


def zoomed(shape: Shape, zoom: tuple[float, float]) -> Shape:
    return max(1, round(shape[0] * zoom[0])), max(1, round(shape[1] * zoom[1]))
