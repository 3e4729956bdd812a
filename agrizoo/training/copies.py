"""The augmentation of Ji & Yang 2025: three fixed copies of each training image."""

from dataclasses import replace

import numpy as np

from agrizoo.imagery.image import Array
from agrizoo.imagery.preprocess import PreparedImage

VERSIONS = ("original", "mirrored", "shifted", "turned")
MAX_SHIFT = 0.2
"""As a fraction of each side. The paper gives no limit."""


def version_of(image: PreparedImage, version: str, seed: int) -> PreparedImage:
    """Return one of the `VERSIONS` of an image. The same seed gives the same shift and angle.

    Where the image has moved away, its reflection fills the gap.
    """
    if version == "original":
        return image
    from scipy import ndimage

    rng = np.random.default_rng(seed)
    shift, angle = np.round(rng.uniform(-MAX_SHIFT, MAX_SHIFT, 2) * image.shape), rng.uniform(0, 360)

    def moved(array: Array) -> Array:
        if version == "mirrored":
            return np.ascontiguousarray(array[:, ::-1])
        if version == "shifted":
            return ndimage.shift(array, (*shift, 0)[: array.ndim], order=0, mode="reflect")
        # Interpolation would mix the values of nodata pixels into the others.
        return ndimage.rotate(array, angle, reshape=False, order=int(image.valid is None), mode="reflect")

    return replace(image, pixels=moved(image.pixels), valid=None if image.valid is None else moved(image.valid))
