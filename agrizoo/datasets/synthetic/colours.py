"""The colours of plants, soil and water, and the textures that vary them."""

import colorsys

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageFilter

from agrizoo.datasets.synthetic.sources import Pixels

type Range = tuple[float, float]
type Palette = tuple[tuple[float, Range, Range, Range], ...]
"""Rows of a relative frequency and the ranges of hue in degrees, of saturation and of value."""

PLANT: Palette = (
    (10, (75, 135), (0.25, 0.8), (0.2, 0.8)),  # green
    (3, (80, 140), (0.12, 0.3), (0.3, 0.85)),  # pale or greyish green
    (4, (125, 172), (0.15, 0.7), (0.22, 0.75)),  # blue-green
    (3, (55, 78), (0.45, 0.9), (0.35, 0.85)),  # yellow-green and yellow
    (1, (42, 56), (0.4, 0.7), (0.5, 0.9)),  # ripe
)
SOIL: Palette = (
    (8, (18, 45), (0.12, 0.5), (0.15, 0.85)),  # brown and sand
    (2, (5, 22), (0.3, 0.65), (0.3, 0.85)),  # red
    (4, (0, 360), (0.0, 0.07), (0.12, 0.8)),  # grey
    (2, (205, 345), (0.05, 0.2), (0.2, 0.75)),  # in blue shade, or with a purple cast
    (1, (42, 62), (0.08, 0.28), (0.15, 0.7)),  # olive
)
GRASS: Palette = ((1, (66, 130), (0.28, 0.7), (0.25, 0.75)),)
STRAW: Palette = ((1, (22, 50), (0.03, 0.42), (0.55, 1.0)),)
WATER: Palette = (
    (4, (25, 60), (0.1, 0.45), (0.25, 0.75)),  # muddy
    (3, (60, 150), (0.05, 0.28), (0.2, 0.65)),  # green
    (3, (170, 230), (0.02, 0.4), (0.2, 0.85)),  # reflecting the sky
)
MAN_MADE: Palette = (
    (3, (0, 360), (0.0, 0.08), (0.05, 1.0)),  # white, grey and black
    (1, (190, 390), (0.4, 0.9), (0.3, 1.0)),  # blue, red and orange
)


def random_colour(palette: Palette, rng: Generator) -> Pixels:
    """Return the red, green and blue of a colour from a palette."""
    frequencies = np.array([row[0] for row in palette])
    _, *ranges = palette[rng.choice(len(palette), p=frequencies / frequencies.sum())]
    hue, saturation, value = (rng.uniform(low, high) for low, high in ranges)
    return np.array(colorsys.hsv_to_rgb(hue % 360 / 360, saturation, value), np.float32)


def recoloured(pixels: Pixels, mean: Pixels, colour: Pixels, rng: Generator) -> Pixels:
    """Move the `mean` colour of an image to `colour`. Its shading stays, and its variation in hue becomes weaker."""
    kept = rng.uniform(0.4, 1)
    mixing = kept * np.eye(3) + (1 - kept) / 3
    return pixels @ (mixing * colour / np.maximum(mean, 0.01)[:, None]).astype(np.float32)


def smooth_noise(side: int, grain: float, rng: Generator) -> Pixels:
    """Return side x side x 1 noise with a deviation near 1, whose blobs are about `grain` pixels wide."""
    cells = int(side / grain) + 2
    coarse = Image.fromarray(rng.standard_normal((cells, cells), np.float32))
    return np.asarray(coarse.resize((side, side), Image.Resampling.BICUBIC))[..., None]


def blurred(fraction: Pixels, radius: float) -> Pixels:
    """Blur H x W x 1 values."""
    image = Image.fromarray((255 * fraction[..., 0].clip(0, 1)).astype(np.uint8))
    return np.asarray(image.filter(ImageFilter.GaussianBlur(radius)), np.float32)[..., None] / 255
