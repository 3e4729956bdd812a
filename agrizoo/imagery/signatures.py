"""Recognise the files that agrizoo wrote, so that a search does not take them for inputs."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from agrizoo.errors import ImageError, OutputError
from agrizoo.imagery.html import OPENING
from agrizoo.imagery.photos import decoding
from agrizoo.imagery.render import SIGNATURE
from agrizoo.manifest import MANIFEST, Manifest

HEADER_BYTES = 1024
"""The comment of a PNG or JPEG file that agrizoo wrote is within this many bytes of its start."""
PROBABILITIES_SUFFIX = ".probabilities.tif"
_ABOUT_MASKS = (".overlay.jpg", ".preview.jpg", ".plants.jpg", PROBABILITIES_SUFFIX)
_PNG_COLOUR_TYPE, _PNG_PALETTE = 25, b"\x03"


def is_signed(path: Path) -> bool:
    """Return whether an image, a GeoPackage or a report has the signature that agrizoo writes."""
    if not path.is_file():
        return False
    with suppress(ImageError), decoding(str(path)):
        if path.suffix in (".tif", ".tiff"):
            from agrizoo.imagery import rasters

            return rasters.read_comment(path) == SIGNATURE
        if path.suffix == ".gpkg":
            from agrizoo.imagery import vectors

            return vectors.read_comment(path) == SIGNATURE
        if path.suffix == ".html":
            return _header(path).startswith(OPENING.encode())
        return path.suffix in (".png", ".jpg") and SIGNATURE.encode() in _header(path)
    return False


def _header(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(HEADER_BYTES)


def without_results(paths: list[Path], out: Path | None = None) -> list[Path]:
    """Remove the results of earlier runs, edited or not, from the images that a search found.

    If there is nothing else, the user means the results: upscaled images are then kept, unless they are inside `out`.
    """
    real, is_listed = cache(Path.resolve), _manifest_lookup()
    if others := [path for path in paths if not (is_listed(path) or is_signed(path))]:
        return others
    return [path for path in paths if not (out and real(path.parent).is_relative_to(real(out))) and _is_image(path)]


def without_masks(paths: list[Path]) -> list[Path]:
    """Remove the masks that a results folder lists. Upscaled images stay."""
    is_listed = _manifest_lookup()
    return [path for path in paths if not is_listed(path) or _is_image(path)]


def is_about_a_mask(path: Path) -> bool:
    """Return whether agrizoo wrote a file to go with a mask, such as its overlay. No command takes it as an input."""
    return path.name.endswith(_ABOUT_MASKS) and is_signed(path)


def _manifest_lookup() -> Callable[[Path], bool]:
    """Return a function that says whether the manifest of any folder above a file lists it."""
    real, listed = cache(Path.resolve), cache(_listed_files)

    @cache
    def lists_above(folder: Path) -> list[set[Path]]:
        return list(filter(None, map(listed, (folder, *folder.parents))))

    def is_listed(path: Path) -> bool:
        folder = real(path.parent)
        return any(folder / path.name in files for files in lists_above(folder))

    return is_listed


def _listed_files(folder: Path) -> set[Path]:
    with suppress(OutputError, OSError):
        if (folder / MANIFEST).is_file():
            return {folder / name for name in Manifest(folder).files}
    return set()


def _is_image(path: Path) -> bool:
    """Return whether a result shows the field itself, and is not a mask, a picture of one or its probabilities."""
    if path.name.endswith(_ABOUT_MASKS):
        return False
    with suppress(ImageError), decoding(str(path)):
        if path.suffix == ".tif":
            from agrizoo.imagery import rasters

            with rasters.open_dataset(path) as dataset:
                return bool(dataset.colorinterp[0].name != "palette")
        if path.suffix == ".png":
            return not _header(path).startswith(_PNG_PALETTE, _PNG_COLOUR_TYPE)
    return True
