"""Finds twins: pictures that are the same but for their size, compression, brightness, a mirror or a quarter turn."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, sparse

from agrizoo.datasets.examples import Example, for_each
from agrizoo.datasets.groups import relative_name
from agrizoo.imagery.preprocess import PreparedImage, resampled
from agrizoo.log import log

type Detail = NDArray[np.float32]
SIDE = 32
MIN_CORRELATION = 0.9
"""Among Ji & Yang's five crops, six pairs reach 0.95 or more, and no other pair reaches 0.7."""
_ROWS_AT_ONCE = 512


def group_twins(
    examples: Sequence[Example], data: Path, read: Callable[[Example], PreparedImage]
) -> dict[Example, str] | None:
    """Return groups that keep the twins of each class together, or None if no picture has a twin."""
    by_class = defaultdict(list)
    for example in examples:
        by_class[example.label].append(example)
    groups = {}
    for members in by_class.values():
        details = for_each(members, lambda example: _detail_of(read(example)))
        for example, first in zip(members, _first_twins(details), strict=True):
            groups[example] = relative_name(members[first].image, data)
    if twins := len(groups) - len(set(groups.values())):
        log.info("Twins of other pictures, which stay in the same part as those: %d.", twins)
    return groups if twins else None


def _detail_of(image: PreparedImage) -> Detail:
    """Return a grey thumbnail of unit length, without its broad shapes. A sky above a field must not make a twin."""
    grey = resampled(image, (SIDE, SIDE), (0,) * len(image.bands)).mean(2, dtype=np.float32)
    detail: Detail = grey - ndimage.uniform_filter(grey, 5)
    return detail / max(float(np.linalg.norm(detail)), 1e-3)


def _first_twins(details: Sequence[Detail]) -> list[int]:
    """Return, for each picture, the index of the first one that a chain of twins joins it to. That may be itself."""
    stack = np.stack(details)
    flat = stack.reshape(len(stack), -1)
    links = sparse.csr_array((len(stack), len(stack)), dtype=bool)
    for view in (np.rot90(each, turns, (1, 2)) for each in (stack, stack[:, ::-1]) for turns in range(4)):
        others = view.reshape(len(stack), -1).T
        rows = (flat[start : start + _ROWS_AT_ONCE] @ others for start in range(0, len(stack), _ROWS_AT_ONCE))
        links += sparse.vstack([sparse.csr_array(each > MIN_CORRELATION) for each in rows])
    _, components = sparse.csgraph.connected_components(links, directed=False)
    _, firsts = np.unique(components, return_index=True)
    return [int(index) for index in firsts[components]]
