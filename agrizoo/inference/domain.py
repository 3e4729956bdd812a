"""The input check: is an image like those that the weights were trained on?

A frozen network turns thumbnails of the image into feature vectors. The image's distance is the median of their
Mahalanobis distances from the features of the training images. `agrizoo.training.domain` measures those.
"""

import base64
import math
import zlib
from statistics import median
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from agrizoo.errors import UnlikeTrainingDataError, WeightsError
from agrizoo.imagery.preprocess import PreparedImage
from agrizoo.imagery.thumbnails import canonical_orientation, sample_windows, thumbnail
from agrizoo.imagery.windows import Window, full_window
from agrizoo.spec import Domain

type Features = NDArray[np.float32]

MIN_PIXELS = 32 * 32
"""If no window has this many pixels of data, the image shows too little to judge, and is accepted."""
MAX_WINDOWS_PER_SIDE = 3
GLANCE_SPACING = 384
"""The first look takes one window for this many pixels each way, so its cost is a fixed fraction of the model's."""
CLEARLY_ALIKE = 0.9
"""Below this fraction of the threshold, the first look decides. Otherwise more windows do."""


class Gaussian(NamedTuple):
    """The distribution of the training images' features."""

    mean: Features
    scale: Features
    whitening: Features
    """A lower triangular matrix that gives the standardised features an identity covariance."""

    def distances(self, features: Features) -> Features:
        """Return the Mahalanobis distance of each row, divided by the square root of the number of features."""
        # einsum uses no BLAS threads, which would compete with those of the model.
        whitened = np.einsum("ni,ij->nj", (features - self.mean) / self.scale, self.whitening)
        return np.sqrt(np.square(whitened).mean(1))

    def encode(self) -> str:
        """Return the text of `Domain.statistics`. zlib's checksum shows any later damage."""
        triangle = self.whitening[np.tri(len(self.mean), dtype=bool)]
        data = np.array([self.mean, self.scale], "<f4").tobytes() + triangle.astype("<f2").tobytes()
        return base64.b64encode(zlib.compress(data)).decode()

    @classmethod
    def decode(cls, text: str, width: int) -> Self:
        """Read the statistics of `width` features. Raise a ValueError or zlib.error if they are damaged."""
        expected, stream = 8 * width + width * (width + 1), zlib.decompressobj()
        data = stream.decompress(base64.b64decode(text), expected + 1)
        if len(data) != expected or not stream.eof:
            raise ValueError("wrong length")
        mean, scale = np.frombuffer(data, "<f4", 2 * width).reshape(2, width)
        whitening = np.zeros((width, width), np.float32)
        whitening[np.tri(width, dtype=bool)] = np.frombuffer(data, "<f2", offset=8 * width)
        if not all(np.isfinite(part).all() for part in (mean, scale, whitening)) or scale.min() <= 0:
            raise ValueError("impossible values")
        return cls(mean, scale, whitening)


class Viewer:
    """Chooses the windows of an image, and turns them into features. The arguments are those of `Domain`."""

    def __init__(self, size: int, layers: tuple[int, ...], window: int | None) -> None:
        from agrizoo.engines.features import feature_extractor

        self.size, self.window = size, window
        self.extract = feature_extractor(size, layers)

    def windows(self, image: PreparedImage, glance: bool = False) -> list[Window]:
        """Return the windows that stand for an image, or only the few of a first look."""
        if self.window is None:
            return [full_window(image.shape)]
        counts = (side // GLANCE_SPACING if glance else math.ceil(side / self.window) for side in image.shape)
        down, across = (min(max(1, count), MAX_WINDOWS_PER_SIDE) for count in counts)
        return sample_windows(image, self.window, (down, across))

    def features(self, image: PreparedImage, windows: list[Window]) -> Features:
        """Return one row of features for each window."""
        views = (thumbnail(image, window, self.size, self.window) for window in windows)
        return np.array([self.extract(canonical_orientation(view)) for view in views])

    def allowance(self, image: PreparedImage, window: Window) -> float:
        """Return a factor of 1 or more. The features of a window with little data vary more than a full one's."""
        full = self.window**2 if self.window else math.prod(image.shape)
        return (full / image.count_valid(window)) ** (1 / 3)


class DomainCheck:
    """Compares images with the training images of one model, which error messages call `name`."""

    def __init__(self, domain: Domain, name: str) -> None:
        self._name, self._threshold = name, domain.threshold
        self._viewer = Viewer(domain.size, domain.layers, domain.window)
        try:
            self._gaussian = Gaussian.decode(domain.statistics, self._viewer.extract.width)
        except (ValueError, zlib.error) as error:
            raise WeightsError(
                f"{name}: the statistics under 'domain' in its config.json are damaged. Copy or install it again."
            ) from error

    def wait(self) -> None:
        """Return once the check is ready. It gets ready in a thread, which a forked process would not have."""
        self._viewer.extract.wait()

    def distance(self, image: PreparedImage) -> float:
        """Return the distance as a multiple of the threshold. The image must be at the scale that the model sees."""
        glance = self._viewer.windows(image, glance=True) if image.has_data() else []
        if max(map(image.count_valid, glance), default=0) < MIN_PIXELS:
            return 0.0
        distance = self._median_distance(image, glance)
        if distance > CLEARLY_ALIKE and (windows := self._viewer.windows(image)) != glance:
            return self._median_distance(image, windows)
        return distance

    def is_unlike(self, image: PreparedImage) -> bool:
        return self.distance(image) > 1

    def require_alike(self, image: PreparedImage, name: str) -> None:
        """Raise an UnlikeTrainingDataError if the image called `name` is unlike the training images."""
        if self.is_unlike(image):
            raise self.refusal(f"{name}: it")

    def refusal(self, subject: str) -> UnlikeTrainingDataError:
        """Return the error for a subject such as `a.jpg: it`."""
        return UnlikeTrainingDataError(
            f"{subject} is unlike the training data of {self._name}, so the result could be wrong. Fine-tune a model "
            "on a few labels of your own (see docs/own-field.md), or pass --no-check (check=False in Python)."
        )

    def _median_distance(self, image: PreparedImage, windows: list[Window]) -> float:
        distances = self._gaussian.distances(self._viewer.features(image, windows))
        allowances = [self._viewer.allowance(image, window) for window in windows]
        return float(median(distances / allowances)) / self._threshold
