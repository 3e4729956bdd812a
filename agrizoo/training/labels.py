"""What the values in a set's masks mean, settled by reading all of them first."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from agrizoo.errors import DatasetError, ImageError
from agrizoo.imagery.masks import Mask, count_values, read_mask
from agrizoo.imagery.scene import Scene
from agrizoo.spec import NODATA, numbered_classes
from agrizoo.training.layout import Pair

Item = TypeVar("Item")


@dataclass(frozen=True)
class Labels:
    classes: tuple[str, ...]
    counts: NDArray[np.int64]
    """The number of pixels of each class."""
    white_is_second: bool
    """Whether 255 is the second class, as in a black and white mask. Otherwise it is ignored."""

    def read(self, pair: Pair, scene: Scene) -> Mask:
        """The class of each pixel of `scene`, and 255 where it has no label or no data."""
        mask = read_mask(pair.mask)
        if mask.shape != scene.shape:
            sizes = ["{1} x {0}".format(*shape) for shape in (mask.shape, scene.shape)]
            raise ImageError(
                f"{pair.mask}: it is {sizes[0]}, but {pair.image.name}, upright, is {sizes[1]}. Make them equal."
            )
        if self.white_is_second:
            mask = mask // NODATA
        return mask if scene.valid is None else np.where(scene.valid, mask, np.uint8(NODATA))


def survey(pairs: Sequence[Pair], classes: tuple[str, ...] | None) -> Labels:
    """Count the masks' values, and name each mask with one outside `classes`. Without those, number them."""

    def count(pair: Pair) -> NDArray[np.int64]:
        counts = count_values(read_mask(pair.mask))
        if classes and counts[len(classes) : NODATA].any():
            raise ImageError(
                f"{pair.mask}: it holds {np.flatnonzero(counts[:NODATA])[-1]}, but the classes ({', '.join(classes)}) "
                f"are 0 to {len(classes) - 1}, and 255 is ignored. List all classes in classes.txt, or fix the mask."
            )
        return counts

    counts = np.sum(for_each(pairs, count), axis=0)
    if classes is None:
        values = np.flatnonzero(counts[:NODATA])
        classes = numbered_classes(int(values.max(initial=1)) + 1)
        if len(classes) > max(2, 2 * len(values)):
            raise DatasetError(
                f"{pairs[0].mask.parent}: the masks hold {', '.join(map(str, values[:8]))}, which look like shades "
                "and not class indices. Renumber them from 0, or list every class in classes.txt."
            )
    white_is_second = len(classes) == 2 and not counts[1]
    counts = counts[[0, NODATA]] if white_is_second else counts[: len(classes)]
    if not counts.any():
        raise DatasetError(f"{pairs[0].mask.parent}: every pixel is 255, which means unlabelled.")
    return Labels(classes, counts, white_is_second)


def for_each(pairs: Iterable[Pair], work: Callable[[Pair], Item]) -> list[Item]:
    """Do `work` on every pair, and then name all the bad files at once."""
    results, problems = [], []
    for pair in pairs:
        try:
            results.append(work(pair))
        except ImageError as error:
            problems.append(str(error))
    if problems:
        raise DatasetError("\n".join(problems))
    return results
