"""What the light and the camera do to a scene."""

import io

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageFilter

from agrizoo.datasets.synthetic.colours import smooth_noise
from agrizoo.datasets.synthetic.sources import Pixels, log_uniform, pick


def shaded(pixels: Pixels, shadow: Pixels, rng: Generator) -> Pixels:
    """Darken an image where `shadow` is 1. Shade is lit by the sky, so it is a little blue."""
    light = rng.uniform(0.2, 0.8) * (1 + rng.uniform(0, 0.16) * np.array([-1, 0, 1]))
    return pixels * (1 - shadow * (1 - light).astype(np.float32))


def photograph(pixels: Pixels, rng: Generator) -> Image.Image:
    """Return the scene under random light, through a random lens, sensor and JPEG encoder."""
    side = len(pixels)
    if rng.random() < 0.2:  # The shadow of something outside the image.
        edge = smooth_noise(side, log_uniform(30, 200, rng), rng) - rng.uniform(0, 0.8)
        pixels = shaded(pixels, (edge * log_uniform(2, 30, rng)).clip(0, 1), rng)
    gains = log_uniform(0.75, 1.4, rng) * np.exp(rng.normal(0, (0.05, 0.035, 0.075)))
    saturation = log_uniform(0.65, 1.35, rng)
    mixing = (saturation * np.eye(3) + (1 - saturation) / 3) * gains
    haze = rng.uniform(0, 0.3) if rng.random() < 0.2 else 0
    pixels = pixels @ ((1 - haze) * mixing).astype(np.float32) + np.float32(0.7 * haze)
    if rng.random() < 0.4:
        pixels += rng.uniform(0.005, 0.04) * (2 * rng.random(pixels.shape, np.float32) - 1)
    if rng.random() < 0.12:  # Cheap lenses, and cameras with a lens for each band, leave coloured fringes.
        for band in (0, 2):
            shifted = np.roll(pixels[..., band], rng.integers(-1, 2, 2), (0, 1))
            pixels[..., band] += rng.uniform(0.3, 1) * (shifted - pixels[..., band])
    image = as_image(pixels)
    if rng.random() < 0.4:
        image = image.filter(ImageFilter.GaussianBlur(log_uniform(0.4, 1.6, rng)))
    if rng.random() < 0.35:  # Cameras remove noise by blurring colour, which makes thin leaves grey.
        brightness, *colour = image.convert("YCbCr").split()
        blur = ImageFilter.GaussianBlur(rng.uniform(0.8, 2.5))
        image = Image.merge("YCbCr", [brightness, *(channel.filter(blur) for channel in colour)]).convert("RGB")
    if rng.random() < 0.25:
        image = image.filter(ImageFilter.UnsharpMask(rng.uniform(1, 3), int(rng.integers(40, 160)), 0))
    if rng.random() < 0.7:
        file = io.BytesIO()
        image.save(file, "JPEG", quality=int(rng.integers(55, 98)), subsampling=pick((0, 2, 2), rng))
        image = Image.open(file)
    return image


def as_image(pixels: Pixels) -> Image.Image:
    return Image.fromarray((255 * pixels + 0.5).clip(0, 255).astype(np.uint8))
