"""Band names: one spelling for each, so that images and weights can be matched by name."""

import re
from collections.abc import Sequence

from agrizoo.errors import UsageError

RGB = ("red", "green", "blue")
GRAY = ("gray",)
ALPHA = "alpha"
INDICES = {"ndvi": ("nir", "red"), "gndvi": ("nir", "green"), "ndre": ("nir", "rededge")}
"""Bands that are derived where an image lacks them, each as (a - b) / (a + b), from -1 to 1."""
KNOWN = (*RGB, *GRAY, "rededge", "nir", *INDICES)
LUMA = dict(zip(RGB, (65.481 / 255, 128.553 / 255, 24.966 / 255), strict=True))
BLACK, LUMA_RANGE = 16 / 255, 219 / 255  # the studio range of BT.601

_IMAGENET = {"red": (0.485, 0.229), "green": (0.456, 0.224), "blue": (0.406, 0.225)}
_TRIMMINGS = r"(?<![a-z])(band|channel|b(?=\d)|[nuµ]m|reflectance|sr)(?![a-z])|[\W\d_]"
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


def canonical(name: str) -> str:
    """The one spelling of a band's name: 'Red edge', 'red_edge' and 'RE' all give 'rededge'."""
    bare = re.sub(r"[\s_-]", "", name).lower()
    return _ALIASES.get(bare, bare)


def from_descriptions(descriptions: Sequence[str]) -> list[str]:
    """Names from such as 'Band 4 (Red)' or 'NIR-842 nm', unless that would give two bands the same."""
    words = [canonical(re.sub(_TRIMMINGS, "", text, flags=re.IGNORECASE)) for text in descriptions]
    return [
        word if word in (*KNOWN, ALPHA) and words.count(word) == 1 else canonical(text)
        for word, text in zip(words, descriptions, strict=True)
    ]


def parse(bands: str | Sequence[str]) -> tuple[str, ...]:
    """Canonical names from a list, or from text such as 'R,G,B,NIR'."""
    names = tuple(canonical(name) for name in (bands.split(",") if isinstance(bands, str) else bands))
    if not names or "" in names or len(set(names)) < len(names):
        raise UsageError(f"Bands {bands!r} need one distinct name each, such as 'red,green,blue,nir'.")
    return names


def numbered(count: int) -> tuple[str, ...]:
    """Stand-in names for bands that nobody has named."""
    return tuple(f"band{number}" for number in range(1, count + 1))


def normalisation(bands: Sequence[str]) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The usual mean and deviation of each band, for values from 0 to 1: ImageNet's, or about their average."""
    mean, std = zip(*(_IMAGENET.get(band, (0.45, 0.225)) for band in bands), strict=True)
    return mean, std


def by_count(count: int) -> tuple[str, ...]:
    """The bands that a bare count implies: one is gray, three are a colour photo, and others are unknown."""
    return {1: GRAY, 3: RGB}.get(count) or numbered(count)
