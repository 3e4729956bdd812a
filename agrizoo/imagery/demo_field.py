"""Draw a synthetic field image for the demo: rows of young wheat on stony soil."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter

from agrizoo.imagery.masks import Mask

_SUPERSAMPLING = 2  # Shapes are drawn this many times larger, and reduced to smooth their edges.
type Outline = list[tuple[float, float]]


def draw_field(height: int = 512, width: int = 512, seed: int = 0) -> tuple[NDArray[np.uint8], Mask]:
    """Return an H x W x 3 image, and the mask of the plants in it."""
    rng = np.random.default_rng(seed)
    size = (width * _SUPERSAMPLING, height * _SUPERSAMPLING)
    leaves = [
        _leaf(rng, x + rng.normal(0, 22), y + rng.normal(0, 14))
        for y in range(130, size[1], 380)
        for x in rng.uniform(0, size[0], max(1, size[0] // 75))
        for _ in range(rng.integers(4, 9))
    ]
    plants = Image.new("L", size)
    for leaf in leaves:
        ImageDraw.Draw(plants).polygon(leaf, fill=255)

    image = _soil(rng, size)
    image.paste((35, 28, 24), (12, 16), plants.filter(ImageFilter.GaussianBlur(5)).point(lambda value: value * 0.6))
    pen = ImageDraw.Draw(image)
    for leaf in leaves:
        green = np.array([rng.uniform(68, 100), 128, rng.uniform(55, 85)]) * rng.uniform(0.65, 1.25)
        pen.polygon(leaf, fill=tuple(green.astype(int)))
        pen.polygon(leaf[: len(leaf) // 2], fill=tuple((green * 0.85).astype(int)))
    pixels = np.asarray(image.reduce(_SUPERSAMPLING)) + rng.normal(0, 3, (height, width, 3))
    return pixels.clip(0, 255).astype(np.uint8), (np.asarray(plants.reduce(_SUPERSAMPLING)) > 127).astype(np.uint8)


def _leaf(rng: np.random.Generator, x: float, y: float) -> Outline:
    """Return the outline of a curved leaf that starts at (x, y) and ends in a point."""
    along = np.linspace(0, 1, 16)
    heading = np.exp(1j * (rng.uniform(0, 2 * np.pi) + rng.normal(0, 0.7) * along))
    spine = complex(x, y) + np.cumsum(heading) * rng.uniform(5, 13)
    half_width = 1j * heading * rng.uniform(6, 10) * np.sin(np.pi * (0.15 + 0.85 * along)).clip(0) ** 0.6
    return [(point.real, point.imag) for point in (*(spine + half_width), *(spine - half_width)[::-1])]


def _soil(rng: np.random.Generator, size: tuple[int, int]) -> Image.Image:
    """Draw soil with clods of several sizes, lit from one side, and scattered stones."""
    shade = np.ones(size[::-1], np.float32)
    for grain in (4, 10, 26, 70):
        bumps = Image.fromarray(rng.standard_normal((size[1] // grain + 2, size[0] // grain + 2), np.float32))
        relief = np.asarray(bumps.resize(size, Image.Resampling.BICUBIC))
        shade += 0.025 * relief + 0.06 * grain * np.gradient(relief, axis=0)
    soil = Image.fromarray((shade[..., None] * (138, 116, 96)).clip(0, 255).astype(np.uint8))
    pen = ImageDraw.Draw(soil)
    for x, y in rng.uniform((0, 0), size, (size[0] * size[1] // 15000, 2)):
        across, down = rng.uniform(4, 15) * rng.uniform(0.7, 1.3, 2)
        pen.ellipse((x - across + 3, y - down + 5, x + across + 3, y + down + 5), fill=(70, 58, 48))
        pen.ellipse(
            (x - across, y - down, x + across, y + down),
            fill=tuple((rng.uniform(0.8, 1.2) * np.array([175, 162, 148])).astype(int)),
        )
    return soil
