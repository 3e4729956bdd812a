"""Band names, with one spelling each so that images and weights can be matched, and the vegetation index formulas."""

import re
from collections.abc import Sequence
from typing import Any

from agrizoo.errors import UsageError

RGB = ("red", "green", "blue")
GRAY = ("gray",)
ALPHA = "alpha"
INDICES = {"ndvi": ("nir", "red"), "gndvi": ("nir", "green"), "ndre": ("nir", "rededge")}
"""The bands that are computed if an image lacks them, each as the `normalised_difference` of two others."""
KNOWN = (*RGB, *GRAY, "rededge", "nir", *INDICES)
LUMA = dict(zip(RGB, (65.481 / 255, 128.553 / 255, 24.966 / 255), strict=True))
BLACK, LUMA_RANGE = 16 / 255, 219 / 255  # the studio range of BT.601

_IMAGENET = {"red": (0.485, 0.229), "green": (0.456, 0.224), "blue": (0.406, 0.225)}
_DESCRIPTION_EXTRAS = r"(?<![a-z])(band|channel|b(?=\d)|[nuµ]m|reflectance|sr)(?![a-z])|[\W\d_]"
_ALIASES = {
    "r": "red",
    "g": "green",
    "b": "blue",
    "a": ALPHA,
    "re": "rededge",
    "nearinfrared": "nir",
    "nearir": "nir",
    "grey": "gray",
}


def normalised_difference(first: Any, second: Any, epsilon: float = 0) -> Any:
    """Return (first - second) / (first + second) for arrays or tensors. NDVI is this index of near infrared and red."""
    total = first + second
    return (first - second) / (total + epsilon if epsilon else total)


def excess_green(red: Any, green: Any, blue: Any) -> Any:
    """Return 2 green - red - blue for arrays or tensors, as `threshold.exg` uses it. It depends on their scale."""
    return 2 * green - red - blue


def normalised_excess_green(red: Any, green: Any, blue: Any) -> Any:
    """Return the excess green divided by red + green + blue, as in `plots.csv`. It does not depend on their scale."""
    return excess_green(red, green, blue) / (red + green + blue)


def canonical(name: str) -> str:
    """Return the standard spelling of a band's name: 'Red edge', 'red_edge' and 'RE' all give 'rededge'."""
    bare = re.sub(r"[\s_-]", "", name).lower()
    return _ALIASES.get(bare, bare)


def from_descriptions(descriptions: Sequence[str]) -> list[str]:
    """Return band names from descriptions such as 'Band 4 (Red)' or 'NIR-842 nm', if they are unambiguous."""
    words = [canonical(re.sub(_DESCRIPTION_EXTRAS, "", text, flags=re.IGNORECASE)) for text in descriptions]
    return [
        word if word in (*KNOWN, ALPHA) and words.count(word) == 1 else canonical(text)
        for word, text in zip(words, descriptions, strict=True)
    ]


def parse(bands: str | Sequence[str]) -> tuple[str, ...]:
    """Return standard band names from a list, or from text such as 'R,G,B,NIR'."""
    names = tuple(canonical(name) for name in (bands.split(",") if isinstance(bands, str) else bands))
    if not names or "" in names or len(set(names)) < len(names):
        raise UsageError(f"Bands {bands!r} need one distinct name each, such as 'red,green,blue,nir'.")
    return names


def numbered(count: int) -> tuple[str, ...]:
    """Return the placeholder names of unnamed bands."""
    return tuple(f"band{number}" for number in range(1, count + 1))


def normalisation(bands: Sequence[str]) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Return each band's default mean and standard deviation: ImageNet's for RGB, and their average for others."""
    mean, std = zip(*(_IMAGENET.get(band, (0.45, 0.225)) for band in bands), strict=True)
    return mean, std


def by_count(count: int) -> tuple[str, ...]:
    """Return the default names of `count` bands: gray for one, RGB for three, and otherwise placeholders."""
    return {1: GRAY, 3: RGB}.get(count) or numbered(count)
