"""Plants and litter that are drawn in code. They add shapes that the photos lack, and their masks are exact."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from agrizoo.datasets.synthetic.colours import MAN_MADE, PLANT, STRAW, random_colour, smooth_noise
from agrizoo.datasets.synthetic.sources import Pixels, log_uniform, pick

SIDE = 384
SUPERSAMPLING = 2

# The ranges of a leaf's length in pixels, of its width over its length, and of the number of leaves on a plant.
HABITS = (
    ((50, 220), (0.015, 0.06), (3, 12)),  # cereals and grasses
    ((90, 260), (0.07, 0.17), (3, 8)),  # maize
    ((30, 150), (0.3, 0.8), (4, 12)),  # rosettes, such as beet and lettuce
    ((10, 36), (0.25, 0.7), (2, 7)),  # seedlings
)


def draw_plants(rng: Generator) -> Image.Image:
    """Return plants of one random habit and colour, with a few weeds, on a transparent background."""
    side = SIDE * SUPERSAMPLING
    canvas = Image.new("RGBA", (side, side))
    pen = ImageDraw.Draw(canvas)
    for cover in (log_uniform(0.003, 0.04, rng), log_uniform(0.04, 0.6, rng)):
        lengths, widths, counts = pick(HABITS, rng)
        length, width = SUPERSAMPLING * log_uniform(*lengths, rng), log_uniform(*widths, rng)
        colour, leaves = random_colour(PLANT, rng), int(rng.integers(*counts))
        is_feathery = width > 0.25 and length > 90 and rng.random() < 0.3
        for _ in range(min(120, 1 + int(cover * side**2 / (0.4 * leaves * width * length**2)))):
            centre, size = complex(*rng.uniform(0, side, 2)), length * rng.uniform(0.6, 1.2)
            for scale in sorted(rng.uniform(0.4, 1, leaves), reverse=True):
                shade = colour * rng.uniform(0.6, 1.3) * rng.uniform(0.92, 1.08, 3)
                _draw_leaf(pen, centre, size * scale, width, shade, is_feathery, rng)
    return _textured(canvas, rng)


def _draw_leaf(
    pen: ImageDraw.ImageDraw, base: complex, length: float, width: float, colour: Pixels, feathery: bool, rng: Generator
) -> None:
    """Draw a curved leaf whose halves catch the light differently. A feathery leaf is a stalk with leaflets."""
    along = np.linspace(0, 1, 14)
    heading = np.exp(1j * (rng.uniform(0, 2 * np.pi) + rng.normal(0, 0.8 if width < 0.2 else 0.3) * along))
    spine = base + np.cumsum(heading) * length / len(along)
    if feathery:
        pen.line(_points(spine), _ink(colour * 1.2), 2)
        for joint in np.repeat(spine[5:], 2):
            _draw_leaf(pen, joint, length * rng.uniform(0.08, 0.22), 0.3, colour * rng.uniform(0.8, 1.2), False, rng)
        return
    profile = np.sin(np.pi * (0.03 + 0.97 * along) ** rng.uniform(0.6, 1.6)).clip(0) ** 0.7
    edge = 1j * heading * np.maximum(1, profile * width * length / 2)
    glare = rng.uniform(0.1, 0.5) if rng.random() < 0.12 else 0
    pen.polygon(_points(np.r_[spine + edge, (spine - edge)[::-1]]), _ink(colour))
    pen.polygon(_points(np.r_[spine + edge, spine[::-1]]), _ink(colour * rng.uniform(0.65, 1.15) * (1 - glare) + glare))
    if width * length > 14:
        pen.line(_points(spine), _ink(colour * 1.15 + 0.08), 1 + int(width * length / 25))


def draw_straw(rng: Generator) -> Image.Image:
    """Return stalks and husks of a dead crop, with their shadows, on a transparent background."""
    side = SIDE * SUPERSAMPLING
    canvas = Image.new("RGBA", (side, side))
    pen, colour = ImageDraw.Draw(canvas), random_colour(STRAW, rng)
    length, width, shadow = rng.uniform(25, 110), rng.uniform(3, 12), complex(*rng.normal(0, 3, 2))
    for _ in range(int(log_uniform(0.08, 1.2, rng) * side**2 / (length * width))):
        heading = np.exp(1j * (rng.uniform(0, np.pi) + np.cumsum(rng.normal(0, 0.12, 3))))
        stalk = complex(*rng.uniform(0, side, 2)) + np.cumsum(heading) * length * log_uniform(0.15, 1, rng)
        thickness = max(2, round(width * log_uniform(0.4, 1.8, rng)))
        pen.line(_points(stalk + shadow), _ink(colour * rng.uniform(0.1, 0.4)), thickness)
        pen.line(_points(stalk), _ink(colour * rng.uniform(0.6, 1.2) * rng.uniform(0.97, 1.03, 3)), thickness)
    return _textured(canvas, rng)


def draw_objects(rng: Generator) -> Image.Image:
    """Return strips and blocks, such as pipes, stakes, signs, roads and roofs, on a transparent background."""
    side = SIDE * SUPERSAMPLING
    canvas = Image.new("RGBA", (side, side))
    for _ in range(rng.integers(1, 6)):
        reach = np.exp(1j * rng.uniform(0, np.pi)) * log_uniform(20, side, rng)
        ends = complex(*rng.uniform(0, side, 2)) + np.array([-reach, reach])
        ImageDraw.Draw(canvas).line(_points(ends), _ink(random_colour(MAN_MADE, rng)), round(log_uniform(3, 120, rng)))
    return _textured(canvas, rng)


def _textured(canvas: Image.Image, rng: Generator) -> Image.Image:
    """Reduce a drawing to its final size, and vary its brightness and hue so that no surface is flat."""
    pixels = np.asarray(canvas.convert("RGBa").reduce(SUPERSAMPLING), np.float32)
    shading = 1 + sum(rng.uniform(0.02, 0.13) * smooth_noise(SIDE, grain, rng) for grain in (2, 6, 20))
    hues = np.dstack([smooth_noise(SIDE, 14, rng) for _ in range(3)]) * rng.uniform(0, 0.05)
    pixels[..., :3] = (pixels[..., :3] * (shading + hues)).clip(0, pixels[..., 3:])
    return Image.frombytes("RGBa", (SIDE, SIDE), pixels.astype(np.uint8).tobytes())


def _points(path: NDArray[np.complex128]) -> list[float]:
    return np.column_stack([path.real, path.imag]).ravel().tolist()


def _ink(colour: Pixels) -> tuple[int, ...]:
    return tuple(min(255, int(255 * value)) for value in colour.tolist())
