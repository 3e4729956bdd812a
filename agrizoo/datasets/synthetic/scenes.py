"""Scenes of plants on soil, straw or water, seen from any height, and a labelled folder of them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image

from agrizoo.datasets.synthetic import colours, shapes
from agrizoo.datasets.synthetic.camera import as_image, photograph, shaded
from agrizoo.datasets.synthetic.colours import blurred, random_colour, recoloured, smooth_noise
from agrizoo.datasets.synthetic.sources import Pixels, Source, log_uniform, pick, random_patch, turned
from agrizoo.errors import DatasetError

CLASSES = ("soil", "plant")
SEEDLING_OUTLINE_GAIN = 1.6
"""People outline a seedling with its blurred edge, so a partly covered pixel counts for more than its fraction."""


class SceneComposer:
    """Makes square scenes with their masks. A scene depends only on the sources, the seed and its index.

    Args:
        sources: labelled photos. At least one must show mostly bare ground.
        side: the height and width of a scene, in pixels.
        real_fraction: the fraction of the scenes that are crops of the photos. The others are composed.
        drawings: how many different drawings of plants to use beside the real plants.
        seed: the seed of all random choices.
    """

    def __init__(
        self, sources: Sequence[Source], side: int = 224, real_fraction: float = 0.5, drawings: int = 300, seed: int = 0
    ) -> None:
        self.sources, self.side, self.real_fraction, self.seed = sources, side, real_fraction, seed
        self.grounds = [source.grounds for source in sources if source.grounds]
        if not self.grounds:
            raise DatasetError("Scenes need ground to stand on. Add a photo that shows mostly bare soil.")
        rng = np.random.default_rng(seed)
        self.cutouts = [source.cutouts for source in sources if source.cutouts]
        self.drawn_plants = [shapes.draw_plants(rng) for _ in range(drawings)]
        self.straw = [shapes.draw_straw(rng) for _ in range(1 + drawings // 6)]
        self.objects = [shapes.draw_objects(rng) for _ in range(1 + drawings // 6)]

    def scene(self, index: int) -> tuple[Image.Image, NDArray[np.uint8]]:
        """Return an RGB image and its mask, which is 1 on plants."""
        rng = np.random.default_rng([self.seed, index])
        if rng.random() < self.real_fraction:
            pixels, cover = self._real_crop(rng)
            image = photograph(pixels, rng) if rng.random() < 0.4 else as_image(pixels)
        else:
            pixels, cover = self._composed(rng)
            image = photograph(pixels, rng)
        return image, mask_with_same_cover(cover[..., 0])

    def write(self, folder: Path, count: int) -> None:
        """Write scenes as the `train` split of a labelled folder, which `agrizoo train` reads."""
        images, masks = folder / "train" / "images", folder / "train" / "masks"
        images.mkdir(parents=True)
        masks.mkdir()
        (folder / "classes.txt").write_text("\n".join(CLASSES) + "\n", "utf-8")
        for index in range(count):
            image, mask = self.scene(index)
            image.save(images / f"{index:06}.jpg", quality=99, subsampling=0)
            Image.fromarray(mask).save(masks / f"{index:06}.png", compress_level=1)

    def _real_crop(self, rng: Generator) -> tuple[Pixels, Pixels]:
        weights = np.array([source.weight for source in self.sources])
        source = self.sources[rng.choice(len(weights), p=weights / weights.sum())]
        zoom = 1.0 if rng.random() < 0.45 else log_uniform(*source.zoom, rng)
        patch = random_patch(source.labelled, zoom, self.side, rng)
        return patch[..., :3], patch[..., 3:]

    def _composed(self, rng: Generator) -> tuple[Pixels, Pixels]:
        """Return a scene, and the fraction of each pixel that plants cover."""
        is_flooded = rng.random() < 0.16
        pixels = self._water(rng) if is_flooded else self._soil(rng)
        if rng.random() < 0.15:
            pixels = _over(random_patch(self.objects, log_uniform(0.4, 1.5, rng), self.side, rng), pixels)
        stage = rng.choice(("seedlings", "open", "closed"), p=(0.3, 0.48, 0.22))
        if stage == "closed":
            canopy = self._sward(rng) if rng.random() < 0.35 else self._closed_canopy(rng)
            extent = self._canopy_extent(rng)
            layers = [np.dstack([canopy * extent, extent])]
        elif stage == "seedlings":
            layers = [self._seedlings(rng) for _ in range(rng.integers(1, 3))]
        else:
            zoom = log_uniform(0.2, 2, rng)
            count = pick((0, 1, 1, 1, 1, 2, 2, 2, 3, 4), rng)
            layers = [self._plants(zoom * log_uniform(0.7, 1.4, rng), rng) for _ in range(count)]
        cover = np.zeros((self.side, self.side, 1), np.float32)
        # Young leaves are so thin that the colour of the ground shows through them.
        opacity, gain = (rng.uniform(0.5, 1), SEEDLING_OUTLINE_GAIN) if stage == "seedlings" else (1, 1)
        sun = rng.normal(0, log_uniform(2, 16, rng), 2).astype(int)
        for layer in layers:
            outline = np.roll(layer[..., 3:], sun, (0, 1))
            if is_flooded:  # A reflection is darker and greener than the water, but it is not a plant.
                reflection = rng.uniform(0.2, 0.7) * blurred(outline, rng.uniform(0.7, 3)) * (1 - cover)
                pixels = pixels + reflection * (0.45 * random_colour(colours.PLANT, rng) - 0.85 * pixels)
            elif rng.random() < 0.7:
                pixels = shaded(pixels, blurred(outline, log_uniform(0.4, 5, rng)), rng)
            if rng.random() < 0.4:  # Less of the sky's light reaches the ground close to a plant.
                pixels = shaded(pixels, blurred(layer[..., 3:], rng.uniform(2, 8)), rng)
            pixels = _over(opacity * layer, pixels)
            cover += (gain * layer[..., 3:]).clip(0, 1) * (1 - cover)
        return pixels, cover

    def _soil(self, rng: Generator) -> Pixels:
        photo = pick(pick(self.grounds, rng), rng)
        pixels = random_patch([photo], log_uniform(0.25, 2.5, rng), self.side, rng)
        if rng.random() < 0.7:
            pixels = recoloured(pixels, pixels.mean((0, 1)), random_colour(colours.SOIL, rng), rng)
            pixels = pixels + rng.uniform(-0.3, 0.6) * (pixels.mean((0, 1)) - pixels)
        if rng.random() < 0.22:
            pixels = _over(random_patch([pick(self.straw, rng)], log_uniform(0.4, 2, rng), self.side, rng), pixels)
        return pixels

    def _water(self, rng: Generator) -> Pixels:
        """Water is smooth, which is what tells green water from a closed canopy."""
        colour = random_colour(colours.WATER, rng)
        pixels = colour * (1 + rng.uniform(0.02, 0.12) * smooth_noise(self.side, log_uniform(25, 150, rng), rng))
        if rng.random() < 0.5:  # Mud shows through shallow water.
            pixels = pixels + rng.uniform(0.1, 0.5) * (self._soil(rng) - pixels)
        if rng.random() < 0.4:  # The sky's glare lies on the water in patches or specks.
            glare = smooth_noise(self.side, log_uniform(2, 80, rng), rng) - rng.uniform(0.3, 2)
            pixels = pixels + (glare * log_uniform(0.3, 4, rng)).clip(0, 0.7) * (0.9 - pixels)
        return pixels

    def _plants(self, zoom: float, rng: Generator) -> Pixels:
        """Return a layer of real or drawn plants: its colours times its opacity, and then the opacity."""
        is_drawn = not self.cutouts or rng.random() < 0.4
        cutout = pick(self.drawn_plants if is_drawn else pick(self.cutouts, rng), rng)
        layer = random_patch([cutout], zoom, self.side, rng)
        if not is_drawn and rng.random() < 0.6:
            totals = layer.sum((0, 1)) + 1e-3
            colour = random_colour(colours.PLANT, rng)
            layer[..., :3] = recoloured(layer[..., :3], totals[:3] / totals[3], colour, rng)
        return layer

    def _seedlings(self, rng: Generator) -> Pixels:
        """Return a layer of small plants that grow in clusters."""
        layer = self._plants(log_uniform(0.2, 0.7, rng), rng)
        clusters = smooth_noise(self.side, log_uniform(25, 90, rng), rng) + rng.uniform(-0.5, 1)
        return layer * (8 * clusters).clip(0, 1)

    def _closed_canopy(self, rng: Generator) -> Pixels:
        """Return many layers of plants with no ground between them."""
        plants = self._plants(log_uniform(0.07, 0.7, rng), rng)
        totals = plants.sum((0, 1)) + 1e-3
        texture = np.exp(rng.uniform(0.15, 0.5) * smooth_noise(self.side, rng.uniform(1, 3), rng))
        canopy = totals[:3] / totals[3] * rng.uniform(0.35, 0.9) * texture
        for brightness in np.linspace(rng.uniform(0.5, 0.9), 1.15, rng.integers(6, 12), dtype=np.float32):
            layer = np.roll(turned(plants, rng), rng.integers(self.side, size=2), (0, 1))
            canopy = layer[..., :3] * brightness + canopy * (1 - layer[..., 3:])
        canopy *= 1 + rng.uniform(0, 0.12) * smooth_noise(self.side, 70, rng)
        if rng.random() < 0.4:  # With the sun behind the camera, no shadows show, so a canopy is pale and even.
            lit = totals[:3] / totals[:3].max() * rng.uniform(0.4, 0.75) + rng.uniform(0, 0.2)
            grain = 1 + rng.uniform(0.08, 0.25) * smooth_noise(self.side, rng.uniform(1, 2.5), rng)
            canopy = canopy + rng.uniform(0.5, 0.9) * (lit * grain - canopy)
        return canopy

    def _sward(self, rng: Generator) -> Pixels:
        """Return the texture of some ground in green. From high up, only colour tells dense grass from straw."""
        pixels = random_patch([pick(pick(self.grounds, rng), rng)], log_uniform(0.2, 1, rng), self.side, rng)
        if rng.random() < 0.5:
            pixels = _over(random_patch([pick(self.straw, rng)], log_uniform(0.15, 0.6, rng), self.side, rng), pixels)
        texture = pixels.mean(2, keepdims=True)
        texture = 1 + rng.uniform(0.15, 0.4) * (texture - texture.mean()) / (texture.std() + 1e-3)
        colour = random_colour(colours.GRASS, rng)
        return colour + (texture - 1) * (colour + rng.uniform(0, 1) * (colour.mean() - colour))

    def _canopy_extent(self, rng: Generator) -> Pixels:
        """Return the fraction of each pixel that a closed canopy covers."""
        kind = pick(("everywhere", "patches", "rows"), rng)
        if kind == "everywhere":
            return np.ones((self.side, self.side, 1), np.float32)
        if kind == "patches":
            height = smooth_noise(self.side, log_uniform(15, 150, rng), rng)
        else:
            angle, spacing = rng.uniform(0, np.pi), log_uniform(12, 120, rng)
            rows, columns = np.indices((self.side, self.side, 1))[:2]
            height = 1.5 * np.sin(2 * np.pi * (rows * np.cos(angle) + columns * np.sin(angle)) / spacing)
        ragged = height + rng.uniform(0.15, 0.5) * smooth_noise(self.side, log_uniform(2, 8, rng), rng)
        return (4 * (ragged + rng.uniform(-0.8, 1)) + 0.5).clip(0, 1).astype(np.float32)


def _over(layer: Pixels, pixels: Pixels) -> Pixels:
    return layer[..., :3] + pixels * (1 - layer[..., 3:])


def mask_with_same_cover(cover: Pixels) -> NDArray[np.uint8]:
    """Mark the most covered pixels as plant, as many as the fractions in `cover` add up to.

    A threshold of one half would lose every leaf that is narrower than a pixel, and a model would learn to report too
    little cover from a high flight.
    """
    levels = (255 * cover + 0.5).clip(0, 255).astype(np.uint8)
    above = levels.size - np.bincount(levels.ravel(), minlength=256).cumsum()
    threshold = np.abs(above - levels.sum() / 255).argmin()
    return (levels > threshold).astype(np.uint8)
