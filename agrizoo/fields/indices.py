"""The vegetation indices, in one table of formulas."""

import inspect
from collections.abc import Callable, Iterable
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from agrizoo.bands import RGB, canonical, normalised_difference, normalised_excess_green
from agrizoo.errors import ImageError, require_choice
from agrizoo.imagery.image import Array, RawImage
from agrizoo.imagery.preprocess import find_full_scale, is_reflectance, prepare

DEFAULTS = ("ndvi", "gndvi", "ndre", "exg")
"""A plot table always has those of these indices for which the raster has the bands."""
MIN_NIR_REFLECTANCE = 0.05
"""The brightest part of any field reflects more near infrared than this."""


class Needs(Enum):
    """What the values of an index's bands must be."""

    ONE_SCALE = auto()
    FULL_SCALE = auto()
    """Fractions of full brightness."""
    REFLECTANCE = auto()


class Index(NamedTuple):
    """A formula, as text for the user and as a function whose parameters are the names of its bands."""

    formula: str
    function: Callable[..., Any]
    needs: Needs = Needs.ONE_SCALE

    @property
    def bands(self) -> tuple[str, ...]:
        return tuple(inspect.signature(self.function).parameters)


FORMULAS = {
    "exg": Index("(2 G - R - B) / (R + G + B)", normalised_excess_green),
    "exr": Index("(1.3 R - G) / (R + G + B)", lambda red, green, blue: (1.3 * red - green) / (red + green + blue)),
    "exgr": Index(
        "(3 G - 2.3 R - B) / (R + G + B)",
        lambda red, green, blue: (3 * green - 2.3 * red - blue) / (red + green + blue),
    ),
    "gcc": Index("G / (R + G + B)", lambda red, green, blue: green / (red + green + blue)),
    "gli": Index(
        "(2 G - R - B) / (2 G + R + B)", lambda red, green, blue: normalised_difference(2 * green, red + blue)
    ),
    "mgrvi": Index("(G^2 - R^2) / (G^2 + R^2)", lambda red, green: normalised_difference(green**2, red**2)),
    "ngrdi": Index("(G - R) / (G + R)", lambda red, green: normalised_difference(green, red)),
    "rgbvi": Index("(G^2 - B R) / (G^2 + B R)", lambda red, green, blue: normalised_difference(green**2, blue * red)),
    "tgi": Index("G - 0.39 R - 0.61 B", lambda red, green, blue: green - 0.39 * red - 0.61 * blue, Needs.FULL_SCALE),
    "vari": Index(
        "(G - R) / (G + R - B), limited to -1 to 1",
        lambda red, green, blue: ((green - red) / (green + red - blue)).clip(-1, 1),
    ),
    "ndvi": Index("(N - R) / (N + R)", lambda nir, red: normalised_difference(nir, red)),
    "gndvi": Index("(N - G) / (N + G)", lambda nir, green: normalised_difference(nir, green)),
    "ndre": Index("(N - RE) / (N + RE)", lambda nir, rededge: normalised_difference(nir, rededge)),
    "cigreen": Index("N / G - 1, at most 100", lambda nir, green: np.minimum(nir / green - 1, 100)),
    "cirededge": Index("N / RE - 1, at most 100", lambda nir, rededge: np.minimum(nir / rededge - 1, 100)),
    "sr": Index("N / R, at most 100", lambda nir, red: np.minimum(nir / red, 100)),
    "savi": Index(
        "1.5 (N - R) / (N + R + 0.5)", lambda nir, red: 1.5 * (nir - red) / (nir + red + 0.5), Needs.REFLECTANCE
    ),
    "osavi": Index("(N - R) / (N + R + 0.16)", lambda nir, red: (nir - red) / (nir + red + 0.16), Needs.REFLECTANCE),
    "msavi": Index(
        "(2 N + 1 - sqrt((2 N + 1)^2 - 8 (N - R))) / 2",
        lambda nir, red: (2 * nir + 1 - np.sqrt((2 * nir + 1) ** 2 - 8 * (nir - red))) / 2,
        Needs.REFLECTANCE,
    ),
    "evi": Index(
        "2.5 (N - R) / (N + 6 R - 7.5 B + 1), limited to -2 to 2",
        lambda nir, red, blue: (2.5 * (nir - red) / (nir + 6 * red - 7.5 * blue + 1)).clip(-2, 2),
        Needs.REFLECTANCE,
    ),
    "evi2": Index(
        "2.5 (N - R) / (N + 2.4 R + 1)", lambda nir, red: 2.5 * (nir - red) / (nir + 2.4 * red + 1), Needs.REFLECTANCE
    ),
}
"""An index whose divisor can reach 0 has a limit, because one pixel would otherwise outweigh a whole plot."""


def parse_indices(names: str | Iterable[str]) -> tuple[str, ...]:
    """Return the standard names of indices. Each text may hold several, separated by commas."""
    texts = [names] if isinstance(names, str) else names
    found = tuple(dict.fromkeys(canonical(name) for text in texts for name in text.split(",")))
    for name in found:
        require_choice("index", name, FORMULAS)
    return found


def has_bands_for(name: str, bands: tuple[str, ...]) -> bool:
    """Return whether an index is one of these bands, or can be computed from them."""
    return name in bands or set(FORMULAS[name].bands) <= set(bands)


class IndexReader:
    """Computes one index in the windows of one raster."""

    def __init__(self, name: str, sample: RawImage, full_scale: float | None) -> None:
        """Raise an ImageError if the raster that `sample` is from cannot give the index."""
        self.name, self._index, self._full_scale = name, FORMULAS[name], 1.0
        if not has_bands_for(name, sample.bands):
            raise ImageError(
                f"{sample.name}: {name} needs the bands {', '.join(self._index.bands)}, and this has "
                f"{', '.join(sample.bands)}. If it holds them under other names, name all its bands with --bands."
            )
        self._is_stored, self._bands = name in sample.bands, self._index.bands
        if not self._is_stored and self._index.needs is Needs.FULL_SCALE:
            self._full_scale = find_full_scale(sample, self._bands, full_scale)
        elif not self._is_stored and self._index.needs is Needs.REFLECTANCE:
            self._full_scale = _reflectance_scale(name, sample, full_scale)

    def __call__(self, raw: RawImage) -> Array:
        """Return the index of each pixel. It is NaN where there is no data, and where the formula has no value."""
        image = prepare(raw, (self.name,) if self._is_stored else self._bands, 1)
        with np.errstate(all="ignore"):  # Nodata pixels may hold any value.
            bands = np.moveaxis(image.pixels, 2, 0).astype(np.float32, order="C")
            if self._full_scale != 1:
                bands /= np.float32(self._full_scale)
            # Noise makes the reflectance of deep shadow a little negative, and a sum of bands could then be near 0.
            if not self._is_stored and image.pixels.dtype.kind != "u":
                bands.clip(0, out=bands)
            values = bands[0] if self._is_stored else self._index.function(*bands)
        unknown = ~np.isfinite(values)
        values[unknown if image.valid is None else unknown | ~image.valid] = np.nan
        return values


def _reflectance_scale(name: str, sample: RawImage, given: float | None) -> float:
    """Return the value of reflectance 1. Raise an ImageError unless the raster holds reflectance."""
    dtype, bands = sample.pixels.dtype, FORMULAS[name].bands
    needs = f"{sample.name}: {name} needs reflectance"
    if dtype.itemsize == 1:
        raise ImageError(f"{needs}, which 8 bits cannot hold. Export calibrated bands, or use an index such as ndvi.")
    if given:
        return given
    if dtype.kind != "f":
        raise ImageError(
            f"{needs}, and the scale of its {dtype.name} values is unknown. If they are calibrated, give the value of "
            "reflectance 1 with --full-scale, such as 32768 for Metashape. If not, use an index such as ndvi."
        )
    nir = prepare(sample, ("nir",), 1)
    values = nir.pixels if nir.valid is None else nir.pixels[nir.valid]
    is_dark = values.size and np.percentile(values, 99) < MIN_NIR_REFLECTANCE
    if is_dark or not is_reflectance(sample, tuple(band for band in bands if band in RGB), 1):
        raise ImageError(
            f"{needs}, and its values are too {'dark' if is_dark else 'bright'} for that. If they are calibrated, give "
            "the value of reflectance 1 with --full-scale. If not, use an index such as ndvi."
        )
    return 1
