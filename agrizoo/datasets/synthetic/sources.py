"""The material for scenes: labelled photos, the plants cut out of them, and their ground without the plants."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageFilter

type Pixels = NDArray[np.floating]
"""H x W x C values from 0 to 1."""

MIN_CUTOUT_COVER = 0.02
MAX_GROUND_COVER = 0.3


@dataclass(frozen=True)
class Source:
    """Photos of one field, with their plant masks."""

    photos: Sequence[tuple[NDArray[np.uint8], NDArray[np.bool_]]]
    """Pairs of an H x W x 3 RGB image and an H x W mask that is true on plants."""
    weight: float = 1.0
    """How often crops of these photos are used, relative to those of the other sources."""
    loose_outlines: bool = False
    """Whether the masks include soil around the plants. Cut-outs then keep only their green pixels."""
    zoom: tuple[float, float] = (0.2, 1.6)
    """The smallest and largest factor by which the photos are resized."""

    @cached_property
    def labelled(self) -> list[Image.Image]:
        """Each photo, with its mask as a fourth channel."""
        return [_with_mask(image, mask) for image, mask in self.photos]

    @cached_property
    def cutouts(self) -> list[Image.Image]:
        """The plants of each photo that has enough of them, on a transparent background."""
        cutouts = []
        for image, mask in self.photos:
            if self.loose_outlines:
                mask = mask & _is_green(image)
            if mask.mean() >= MIN_CUTOUT_COVER:
                cutouts.append(_with_mask(image * mask[..., None], mask))
        return cutouts

    @cached_property
    def grounds(self) -> list[Image.Image]:
        """Each photo that has few plants, with ground from elsewhere in the photo in their place."""
        grounds = (_without_plants(image, mask) for image, mask in self.photos if mask.mean() <= MAX_GROUND_COVER)
        return [ground for ground in grounds if ground is not None]


def _with_mask(image: NDArray[np.uint8], mask: NDArray[np.bool_]) -> Image.Image:
    """Pillow resizes the four channels of the mode RGBa independently, so the mask becomes a fraction of each pixel."""
    channels = np.dstack([image, 255 * mask.astype(np.uint8)])
    return Image.frombytes("RGBa", mask.shape[::-1], channels.tobytes())


def _is_green(image: NDArray[np.uint8]) -> NDArray[np.bool_]:
    red, green, blue = image.astype(np.int16).transpose(2, 0, 1)
    return (2 * green - red - blue > 12) & (green > red)


def _without_plants(image: NDArray[np.uint8], mask: NDArray[np.bool_]) -> Image.Image | None:
    """Cover the plants with shifted copies of the ground. Return None if some plants still show."""
    # Green pixels outside the mask are usually small weeds that nobody labelled.
    plants = Image.fromarray(mask | _is_green(image)).convert("L")
    near_plants = np.asarray(plants.filter(ImageFilter.BoxBlur(3))) > 12
    ground, holes, rng = image.copy(), near_plants.copy(), np.random.default_rng(0)
    for _ in range(8):
        rows, columns = np.nonzero(holes)
        from_rows, from_columns = (
            (index + rng.integers(side)) % side for index, side in zip((rows, columns), mask.shape, strict=True)
        )
        ground[rows, columns] = image[from_rows, from_columns]
        holes[rows, columns] = near_plants[from_rows, from_columns]
    return None if holes.mean() > 1e-4 else Image.fromarray(ground)


def random_patch(images: Sequence[Image.Image], zoom: float, side: int, rng: Generator) -> Pixels:
    """Return a random square of images that are resized by `zoom`. Images that become too small are tiled."""
    first = pick(images, rng)
    tile = max(1, min(side, int(min(first.size) * zoom)))
    count = math.ceil(side / tile)
    chosen = [first, *(pick(images, rng) for _ in range(min(count**2, 4) - 1))]
    tiles = [_random_square(image, tile / zoom, tile, rng) for image in chosen]
    rows = [np.hstack([turned(pick(tiles, rng), rng) for _ in range(count)]) for _ in range(count)]
    top, left = rng.integers(count * tile - side + 1, size=2)
    return np.vstack(rows)[top : top + side, left : left + side].astype(np.float32) / 255


def _random_square(image: Image.Image, reach: float, side: int, rng: Generator) -> NDArray[np.uint8]:
    """Resize a random square of about `reach` pixels to `side` pixels."""
    reach = min(round(reach), *image.size)
    left, top = (int(rng.integers(length - reach + 1)) for length in image.size)
    # Under half size, a pixel is the plain mean of the ground that it covers, as in a camera that flies higher.
    method = Image.Resampling.BOX if 2 * side < reach else Image.Resampling.BICUBIC
    return np.asarray(image.resize((side, side), method, (left, top, left + reach, top + reach)))


def turned[Item: np.generic](square: NDArray[Item], rng: Generator) -> NDArray[Item]:
    """Return one of the eight rotations and flips of a square."""
    return np.rot90(square, int(rng.integers(4)))[:: pick((1, -1), rng)]


def pick[Item](items: Sequence[Item], rng: Generator) -> Item:
    return items[int(rng.integers(len(items)))]


def log_uniform(low: float, high: float, rng: Generator) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))
