"""The record of the images that weights were trained on, so that a score can leave them out.

`ModelSpec.seen` holds entries that are separated by spaces. An entry is an image's fingerprint. For a block of a
raster, `:top,bottom,left,right` follows. A fingerprint depends only on the pixels, so it survives a new name, folder or
lossless format, but not cropping, resizing or another JPEG compression.
"""

import base64
import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise, product
from pathlib import Path

import numpy as np

from agrizoo.datasets.examples import Example, for_each
from agrizoo.imagery.sources import ImageSource, open_image
from agrizoo.imagery.windows import Window, full_window, overlaps
from agrizoo.spec import ModelSpec

MAX_WHOLE_SIDE, SAMPLE_SIDE = 2048, 256
"""The fingerprint of a larger image covers nine squares. Saved records depend on both numbers."""
_ENTRY = re.compile(r"([\w+/]{8})(?::(\d{1,9}),(\d{1,9}),(\d{1,9}),(\d{1,9}))?")


def fingerprint(source: ImageSource) -> str:
    """Return eight characters that identify an image's pixels."""
    windows = [full_window(source.shape)]
    if max(source.shape) > MAX_WHOLE_SIDE:
        rows, columns = (
            [slice(start, min(side, start + SAMPLE_SIDE)) for start in (side // 4, side // 2, 3 * side // 4)]
            for side in source.shape
        )
        windows = list(product(rows, columns))
    digest = hashlib.sha256(str(tuple(source.shape)).encode())
    with source.reader() as read:
        for window in windows:
            digest.update(np.ascontiguousarray(read(window).pixels).data)
    return base64.b64encode(digest.digest()[:6]).decode()


class Fingerprints:
    """The fingerprint of each example's image. A file is read for it at most once."""

    def __init__(self, bands: Sequence[str] | None = None) -> None:
        self._bands = bands
        self._known: dict[Path, str] = {}

    def of(self, example: Example, source: ImageSource | None = None) -> str:
        """Return the fingerprint. Pass the `source` if the image is already open."""
        if example.image not in self._known:
            self._known[example.image] = fingerprint(source or open_image(example.raster or example.image, self._bands))
        return self._known[example.image]

    def record(self, examples: Iterable[Example]) -> str:
        """Return the record of these examples."""
        entries = []
        for example in examples:
            bounds = ",".join(f"{span.start},{span.stop}" for span in example.window or ())
            entries.append(f"{self.of(example)}:{bounds}" if bounds else self.of(example))
        return join_records(*entries)

    def unseen(self, examples: Sequence[Example], record: str) -> list[Example]:
        """Return what a record does not cover. An example that it does not touch is returned as the same object."""
        if not record:
            return list(examples)
        seen: dict[str, list[Window | None]] = defaultdict(list)
        for entry in filter(None, map(_ENTRY.fullmatch, record.split())):
            top, bottom, left, right = (int(number or 0) for number in entry.groups()[1:])
            seen[entry[1]].append((slice(top, bottom), slice(left, right)) if entry[2] else None)
        parts = for_each(examples, lambda example: _outside(example, seen[self.of(example)]))
        return [part for each in parts for part in each]


def join_records(*records: str) -> str:
    """Return one record with the entries of all."""
    return " ".join(sorted({entry for record in records for entry in record.split()}))


def may_have_seen(spec: ModelSpec, dataset: str) -> bool:
    """Return whether weights have no record, and were trained on a dataset of this name."""
    return not spec.seen and bool(spec.training) and any(score.dataset == dataset for score in spec.scores[:1])


def _outside(example: Example, seen: list[Window | None]) -> list[Example]:
    """Return the parts of an example that lie outside some windows. None stands for the whole image."""
    if not seen:
        return [example]
    if example.window is None or None in seen:
        return []
    windows = [window for window in seen if window and overlaps(window, example.window)]
    if not windows:
        return [example]
    axes = []
    for axis, span in enumerate(example.window):
        edges = {edge for window in windows for edge in (window[axis].start, window[axis].stop)}
        cuts = [span.start, *sorted(edge for edge in edges if span.start < edge < span.stop), span.stop]
        axes.append([slice(*pair) for pair in pairwise(cuts)])
    cells = product(axes[0], axes[1])
    return [replace(example, window=cell) for cell in cells if not any(overlaps(cell, window) for window in windows)]
