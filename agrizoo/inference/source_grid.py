"""Resize a mask from the model's ground resolution back to the grid of its raster, without holding all of it."""

import math
from collections.abc import Generator, Iterable

import numpy as np

from agrizoo.imagery.masks import Mask, resize_mask
from agrizoo.imagery.sources import READ_PIXELS, Reader
from agrizoo.imagery.windows import Shape, Window, blocks, full_window, relative_window, spans, window_shape
from agrizoo.inference.checks import ModelInput
from agrizoo.spec import NODATA

RESIZE_BLOCK = (512, 2048)
"""A mask is resized in blocks of this shape. They are the same for every caller, so that rounding is too."""
RESIZE_CONTEXT = 3
"""The pixels around such a block that the bilinear filter can reach."""


def needed_for(image: ModelInput, window: Window) -> Window:
    """Return the part of the model's mask that `to_source_grid` needs for a window of the source."""
    return _with_context(image, _whole_blocks(image, window)) if image.is_resampled else window


def to_source_grid(image: ModelInput, masks: Iterable[Mask], window: Window | None = None) -> Generator[Mask]:
    """Resize rows of a mask from the model's ground resolution back to the source's grid, and yield them in strips.

    The masks must cover the full image, or else exactly the pixels that `window` needs.
    """
    if not image.is_resampled:
        yield from masks
        return
    window = window or full_window(image.source.shape)
    area = _whole_blocks(image, window)
    masks, (needed_rows, needed_columns) = iter(masks), _with_context(image, area)
    held, top = next(masks), needed_rows.start
    with image.source.reader() as read:
        for rows in spans(area[0], RESIZE_BLOCK[0]):
            context = _with_context(image, (rows, area[1]))[0]
            while top + len(held) < context.stop:
                used = min(len(held), context.start - top)
                held, top = np.concatenate([held[used:], next(masks)]), top + used
            origin = slice(top, None), needed_columns
            strip = np.hstack([_resize(image, held, origin, block) for block in blocks((rows, area[1]), *RESIZE_BLOCK)])
            wanted = slice(max(rows.start, window[0].start), min(rows.stop, window[0].stop)), window[1]
            yield _mark_nodata(image, strip[relative_window(wanted, (rows, area[1]))], wanted, read)


def _whole_blocks(image: ModelInput, window: Window) -> Window:
    """Grow a window of the source to the edges of the blocks that the mask is resized in."""
    rows, columns = (
        slice(span.start // step * step, min(length, math.ceil(span.stop / step) * step))
        for span, step, length in zip(window, RESIZE_BLOCK, image.source.shape, strict=True)
    )
    return rows, columns


def _with_context(image: ModelInput, window: Window) -> Window:
    """Return the model's pixels that are needed to resize the mask to a window of the source."""
    rows, columns = (
        slice(max(0, math.floor(span.start) - RESIZE_CONTEXT), min(length, math.ceil(span.stop) + RESIZE_CONTEXT))
        for span, length in zip(image.to_model(window), image.shape, strict=True)
    )
    return rows, columns


def _resize(image: ModelInput, mask: Mask, origin: Window, block: Window) -> Mask:
    """Return one block on the source's grid, from a part of the model's mask that starts at `origin`."""
    context = _with_context(image, block)
    rows, columns = relative_window(image.to_model(block), context)
    box = columns.start, rows.start, columns.stop, rows.stop
    return resize_mask(mask[relative_window(context, origin)], window_shape(block), box, prefer_classes=True)


def _mark_nodata(image: ModelInput, mask: Mask, window: Window, read: Reader) -> Mask:
    """Set the pixels that have no data in the source, whose edges are finer than those of the resampled image."""
    source = image.source
    if source.may_have_nodata:
        shape: Shape = (max(1, READ_PIXELS // source.shape[1]), source.shape[1]) if source.striped else RESIZE_BLOCK
        for block in blocks(window, *shape):
            part = mask[relative_window(block, window)]
            if part.min() < NODATA and (valid := image.prepare(read(block)).valid) is not None:
                part[~valid] = NODATA
    return mask
