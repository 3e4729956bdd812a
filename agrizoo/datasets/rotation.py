"""Labels from a tool that ignores EXIF: they lie on a photo as it is stored, and not as it is shown upright."""

from collections.abc import Mapping
from pathlib import Path

from agrizoo.imagery.photos import stored_frame
from agrizoo.imagery.windows import Shape
from agrizoo.log import log


def find_rotations(label_sizes: Mapping[Path, Shape]) -> dict[Path, int]:
    """Return the EXIF orientation to apply to the labels of each photo that needs one.

    The size of the labels shows this for a photo that is turned by a quarter and is not square. The other turned
    photos are taken to be from the same tool.
    """
    as_stored, upright, unknown = (dict[Path, int]() for _ in range(3))
    for photo, size in label_sizes.items():
        stored, orientation = stored_frame(photo)
        if orientation in range(5, 9) and stored[0] != stored[1]:
            (as_stored if size == stored else upright)[photo] = orientation
        elif orientation in range(2, 9):
            unknown[photo] = orientation
    if as_stored and not upright:
        as_stored |= unknown
    elif unknown and (as_stored or not upright):
        log.warning(
            "%d photos have an EXIF rotation that the size of their labels cannot confirm, such as %s. "
            "Their labels are taken to be upright. If your labelling tool ignores EXIF, remove that tag.",
            len(unknown),
            next(iter(unknown)),
        )
    if as_stored:
        log.info("The labels of %d photos were drawn before their EXIF rotation, and are rotated too.", len(as_stored))
    return as_stored
