"""Random crops of a labelled scene, as other cameras, heights and skies would have shown it."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torchvision.transforms.v2 import functional as transforms

from agrizoo.bands import RGB
from agrizoo.imagery.masks import Mask
from agrizoo.imagery.scene import Scene
from agrizoo.spec import NODATA
from agrizoo.training.recipe import Recipe


def random_crop(
    scene: Scene, mask: Mask, fill: Sequence[float], recipe: Recipe, rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """C x crop x crop values from 0 to 1, and their labels. Past the edge of a small scene there is no label."""
    zoom = math.exp(rng.uniform(*np.log(recipe.scale)))
    rows, columns = (_span(side, max(1, round(recipe.crop / zoom)), rng) for side in scene.shape)
    image = torch.from_numpy(scene.values((rows, columns), fill)).permute(2, 0, 1)
    label = torch.tensor(mask[rows, columns])[None]
    size = [recipe.crop if side >= round(recipe.crop / zoom) else max(1, int(side * zoom)) for side in label.shape[1:]]
    image = transforms.resize(image, size)
    label = _resize_labels(label, size)
    if recipe.light:
        image = _relight(image, scene.bands == RGB, recipe.light, rng)

    canvas = torch.tensor(fill).view(-1, 1, 1).repeat(1, recipe.crop, recipe.crop)
    canvas[:, : size[0], : size[1]] = image
    label = F.pad(label, (0, recipe.crop - size[1], 0, recipe.crop - size[0]), value=NODATA)
    turns, flip = int(rng.integers(4)), [2] * int(rng.integers(2))
    return canvas.rot90(turns, (1, 2)).flip(flip), label.rot90(turns, (1, 2)).flip(flip)[0]


def _span(length: int, size: int, rng: np.random.Generator) -> slice:
    start = int(rng.integers(max(0, length - size) + 1))
    return slice(start, start + size)


def _resize_labels(label: Tensor, size: list[int]) -> Tensor:
    """Resize each class as the image is resized, which keeps thin leaves smoother than nearest neighbours do."""
    values = label.unique()
    return values[transforms.resize((label == values.view(-1, 1, 1)).float(), size).max(0, keepdim=True).indices]


def _relight(image: Tensor, is_rgb: bool, strength: float, rng: np.random.Generator) -> Tensor:
    def factor(spread: float) -> float:
        return math.exp(strength * rng.uniform(-spread, spread))

    if is_rgb and rng.random() < 0.5:
        image = transforms.adjust_hue(image.clamp(0, 1), strength * rng.uniform(-0.03, 0.03))
    image = torch.lerp(image.mean(0, keepdim=True), image, factor(0.35))  # saturation
    image = torch.lerp(image.mean(), image, factor(0.25))  # contrast
    balance = torch.tensor([factor(0.08) for _ in image]).view(-1, 1, 1)
    image = (image * balance * factor(0.35)).clamp(0, 1) ** factor(0.25)
    if rng.random() < 0.25 and min(image.shape[1:]) > 3:
        image = transforms.gaussian_blur(image, [7, 7], [strength * rng.uniform(0.3, 1.4)])
    if rng.random() < 0.25:
        image = image + strength * rng.uniform(0, 0.03) * torch.from_numpy(rng.standard_normal(image.shape, np.float32))
    return image.clamp(0, 1)
