"""Draw a trial's plots on its orthomosaic, so that a misplaced grid is seen before it is measured."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import shapely
from affine import Affine
from PIL import Image, ImageDraw, ImageFont

from agrizoo.errors import ImageError
from agrizoo.imagery.coverage import window_of
from agrizoo.imagery.preprocess import prepare, with_longer_side
from agrizoo.imagery.raster_files import find_raster
from agrizoo.imagery.rasters import small_cache
from agrizoo.imagery.render import as_photo, display_bands, display_white
from agrizoo.imagery.sources import ImageSource, open_image
from agrizoo.imagery.vectors import Features, transformed
from agrizoo.imagery.windows import Window, equal_blocks, relative_window, window_shape

SIDE, MARGIN, BLOCK, MIN_FONT = 2000, 0.1, 2048, 9
PLOT_COLOUR, FIRST_COLOUR, BORDER_COLOUR = "#ffff00", "#ff00ff", "#ffffff"


def draw_trial(mosaic: Path, plots: Features, labels: Sequence[str], borders: Features) -> Image.Image:
    """Return the part of the mosaic around the plots, with their outlines and labels. The first plot stands out."""
    if (raster := find_raster(mosaic)) is None:
        raise ImageError(f"{mosaic}: it is missing, damaged or not georeferenced. Pass the orthomosaic as a GeoTIFF.")
    shapes, border_shapes = plots.in_pixels(raster.grid), borders.in_pixels(raster.grid)
    if not shapely.intersects(shapes, shapely.box(0, 0, *raster.grid.shape[::-1])).any():
        raise ImageError(
            f"{mosaic}: none of the plots lies on it. Check --crs, and that longitude comes before latitude."
        )
    bounds = shapely.total_bounds(np.concatenate([shapes, border_shapes]))
    bounds += np.array([-1, -1, 1, 1]) * MARGIN * max(bounds[2:] - bounds[:2])
    scale = SIDE / max(bounds[2:] - bounds[:2])
    to_picture = Affine.scale(scale) @ Affine.translation(*-bounds[:2])
    picture = Image.new("RGB", tuple(np.ceil(scale * (bounds[2:] - bounds[:2])).astype(int).tolist()), "#555555")
    window = window_of(bounds, raster.grid.shape)
    assert window
    (left, top), (right, bottom) = (
        to_picture @ (window[1].start, window[0].start),
        to_picture @ (window[1].stop, window[0].stop),
    )
    size = max(1, round(right - left)), max(1, round(bottom - top))
    picture.paste(_reduced(open_image(raster), window).resize(size), (round(left), round(top)))

    draw, shapes = ImageDraw.Draw(picture), transformed(shapes, to_picture)
    narrow_side = float(np.median(2 * shapely.area(shapes) / shapely.length(shapes)))
    width = 1 if narrow_side < 12 else 3
    for colour, polygons in (
        (BORDER_COLOUR, transformed(border_shapes, to_picture)),
        (PLOT_COLOUR, shapes),
        (FIRST_COLOUR, shapes[:1]),
    ):
        for ring in shapely.get_coordinates(polygons).reshape(-1, 10).tolist():
            draw.line(ring, colour, width)
    font_size = min(40, 1.6 * narrow_side / max(2, *map(len, labels)))
    if font_size < MIN_FONT:  # Only the ends of the numbering are labelled.
        shapes, labels, font_size = shapes[[0, -1]], [labels[0], labels[-1]], 24
    font = ImageFont.load_default(font_size)
    for (x, y), label in zip(shapely.get_coordinates(shapely.centroid(shapes)).tolist(), labels, strict=True):
        draw.text((x, y), label, "white", font, "mm", stroke_width=1 + int(font_size > 20), stroke_fill="black")
    return picture


def _reduced(source: ImageSource, window: Window) -> Image.Image:
    """Return a window of a raster as a photo whose sides are at most `SIDE`."""
    shape = window_shape(window)
    small = with_longer_side(shape, min(SIDE, max(shape)))
    photo, white = Image.new("RGB", small[::-1]), display_white(source.sample)
    with small_cache(), source.reader(overviews=True) as read:
        for block in equal_blocks(window, max(shape) if source.striped else BLOCK):
            (top, bottom), (left, right) = (
                (span.start * new // old, span.stop * new // old)
                for span, old, new in zip(relative_window(block, window), shape, small, strict=True)
            )
            if top < bottom and left < right:
                raw = read(block, (bottom - top, right - left))
                photo.paste(as_photo(prepare(raw, display_bands(raw.bands), white)), (left, top))
    return photo
