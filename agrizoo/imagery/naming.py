"""Settling what a picture's bands are, and which of its pixels have no data."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from agrizoo import bands as band_names
from agrizoo.errors import ImageError
from agrizoo.imagery.picture import Array, Picture

COLLAR_SHARE = 0.005


def named(picture: Picture, given: Sequence[str] | None, nodata: float | None = None) -> Picture:
    """With its bands named and its alpha turned into `valid`. `given` and `nodata` overrule the file's own."""
    pixels, names, valid = picture.pixels, picture.bands, picture.valid
    last_band = (picture.overview or picture).pixels[..., -1]
    if given is not None and len(given) == len(names):
        names = tuple(given)
    elif len(names) > 3 and names[-1] == band_names.numbered(len(names))[-1] and _looks_like_alpha(last_band):
        names = (*names[:-1], band_names.ALPHA)

    if band_names.ALPHA in names and len(names) > 1:
        index = names.index(band_names.ALPHA)
        valid = (pixels[..., index] > 0) & (True if valid is None else valid)
        pixels = pixels[..., :-1] if index == len(names) - 1 else np.delete(pixels, index, 2)
        names = names[:index] + names[index + 1 :]

    if given is not None:
        listed = tuple(name for name in given if name != band_names.ALPHA)
        if len(listed) != len(names):
            raise ImageError(f"{picture.name}: it has {len(names)} bands, but --bands names {len(listed)}.")
        names = listed
    guessed = given is None and names == band_names.numbered(len(names))
    names = band_names.by_count(len(names)) if guessed else names
    guesses = ("Its three bands have no names, and are read as red, green and blue. --bands changes that.",) * (
        guessed and len(names) == 3
    )
    overview = picture.overview and named(picture.overview, given, nodata)
    if nodata is None:
        nodata = overview.nodata if overview else picture.nodata
    if nodata is None and not overview and picture.grid and (valid is None or valid.all()):
        nodata = _collar(pixels)
        guesses += (f"Its plain border of {nodata} is read as nodata. --nodata nan keeps it.",) * (nodata is not None)
    guesses = overview.guesses if overview else guesses
    return replace(picture, pixels=pixels, bands=names, valid=valid, nodata=nodata, overview=overview, guesses=guesses)


def _looks_like_alpha(band: Array) -> bool:
    """Files mistag both ways, so the values decide: an alpha band is opaque or clear, but for its edges."""
    top = band.max()
    return bool(top in (1, 255, 65535) and np.count_nonzero(band == top) > 0.8 * np.count_nonzero(band))


def _collar(pixels: Array) -> int | None:
    """The pure black or white with which stitchers fill a mosaic's corners, where nothing tags it."""
    for value in (0, np.iinfo(pixels.dtype).max) if pixels.dtype.kind == "u" else (0, -9999, -10000, -32767):
        in_corners = (pixels[[0, 0, -1, -1], [0, -1, 0, -1]] == value).all(1)
        if in_corners.any() and (pixels == value).all(2).mean() >= COLLAR_SHARE:
            return int(value)
    return None
