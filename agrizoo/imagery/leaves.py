"""Tell apart the detached leaves in the mask of a photo, cut each one out, and number them in an overlay."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from agrizoo.imagery.image import Array
from agrizoo.imagery.masks import Mask
from agrizoo.imagery.preprocess import PreparedImage
from agrizoo.imagery.windows import Window

SIDE = 512
"""Leaves are found in a copy of the mask whose longer side is at most this."""
MIN_OF_LARGEST, MAX_LEAVES = 0.05, 255
"""A patch is a leaf if it has this fraction of the largest patch's area. Others are crumbs and specks."""
MARGIN = 0.08
"""A leaf is cut out with this fraction of its length around it."""


class LeafPatches:
    """The separate patches of some classes, in reading order. Leaves that touch are one patch."""

    def __init__(self, mask: Mask, values: Sequence[int]) -> None:
        from scipy import ndimage

        self._shape, self._step = mask.shape, math.ceil(max(mask.shape) / SIDE)
        self._is_leaf = np.isin(np.arange(256), values)
        labels, count = ndimage.label(self._is_leaf[mask[:: self._step, :: self._step]], np.ones((3, 3)))
        sizes, boxes = np.bincount(labels.ravel(), minlength=2)[1:], ndimage.find_objects(labels)
        kept = [index for index in np.argsort(-sizes[:count]) if sizes[index] >= MIN_OF_LARGEST * sizes.max()]
        kept = _in_reading_order(kept[:MAX_LEAVES], boxes)
        numbers = np.zeros(count + 1, np.uint8)
        numbers[np.array(kept, int) + 1] = range(1, len(kept) + 1)
        self._labels, self._boxes = numbers[labels], [boxes[index] for index in kept]
        self._nearest = np.ones_like(self._labels)
        if len(kept) > 1:
            places = ndimage.distance_transform_edt(self._labels == 0, return_distances=False, return_indices=True)
            self._nearest = self._labels[tuple(places)]

    def __len__(self) -> int:
        return len(self._boxes)

    def centre(self, index: int) -> tuple[int, int]:
        """Return the x and y of the middle of a leaf's bounding box."""
        y, x = (self._step * (span.start + span.stop) // 2 for span in self._boxes[index])
        return x, y

    def window(self, index: int) -> Window:
        """Return a leaf's bounding box with a margin."""
        margin = 1 + MARGIN * max(span.stop - span.start for span in self._boxes[index])
        rows, columns = (
            slice(
                max(0, round(self._step * (span.start - margin))), min(length, round(self._step * (span.stop + margin)))
            )
            for span, length in zip(self._boxes[index], self._shape, strict=True)
        )
        return rows, columns

    def territory(self, index: int) -> Array:
        """Return the pixels of a leaf's `window` that are nearer to it than to any other leaf."""
        rows, columns = (np.arange(span.start, span.stop) // self._step for span in self.window(index))
        return self._nearest[rows][:, columns] == index + 1

    def cut_out(self, index: int, image: PreparedImage, mask: Mask) -> PreparedImage:
        """Return a leaf's `window` of the photo, with its neighbours painted over in the colour of the background."""
        window, own = self.window(index), self.territory(index)
        part, background = image.crop(window), own & ~self._is_leaf[mask[window]]
        if part.valid is not None:
            background &= part.valid
        if own.all() or not background.any():
            return part
        colour = np.median(part.pixels[background][:: self._step**2], 0).astype(part.pixels.dtype)
        return replace(part, pixels=np.where(own[..., None], part.pixels, colour))


def _in_reading_order(indices: list[int], boxes: list[Window]) -> list[int]:
    """Sort boxes by line, and from the left. A line takes each box whose middle is above the bottom of its first."""
    middles = {index: [(span.start + span.stop) / 2 for span in boxes[index]] for index in indices}
    places, line, bottom = {}, 0, -1
    for index in sorted(indices, key=lambda index: middles[index]):
        if middles[index][0] > bottom:
            line, bottom = line + 1, boxes[index][0].stop
        places[index] = line, middles[index][1]
    return sorted(indices, key=lambda index: places[index])


def draw_numbers(photo: Image.Image, centres: Sequence[tuple[float, float]]) -> None:
    """Write 1, 2, 3 and so on at points of a photo."""
    size = max(12, max(photo.size) // 30)
    pen, font = ImageDraw.Draw(photo), ImageFont.load_default(size)
    for number, centre in enumerate(centres, 1):
        pen.text(centre, str(number), "white", font, "mm", stroke_width=size // 12, stroke_fill="black")
