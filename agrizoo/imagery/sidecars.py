"""Find the files beside a raster that belong to it. Its overviews and mask could point to other hosts."""

import os
from collections import defaultdict
from functools import lru_cache
from pathlib import Path

TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_SUFFIXES = (".ovr", ".msk")


def projection_files(path: Path) -> list[Path]:
    return _existing(path, (path.name, ".prj"), (path.stem, ".prj"))


def placing_files(path: Path) -> list[Path]:
    """Return the files that may give an image its CRS, its coordinates or its nodata value."""
    kind = path.suffix.lower()
    suffixes = (f".{kind[1:2]}{kind[-1:]}w", f"{kind}w", ".wld", ".tab")  # A .jpg has a .jgw or a .jpgw.
    return projection_files(path) + _existing(path, (path.name, ".aux.xml"), *((path.stem, each) for each in suffixes))


def sidecars_of(path: Path) -> list[Path]:
    """Return all the files beside an image that affect how it is read."""
    return placing_files(path) + _existing(path, *((path.name, suffix) for suffix in _SUFFIXES))


def _existing(path: Path, *names: tuple[str, str]) -> list[Path]:
    """Look for each stem and suffix. Listing the folder for each photo would be slow while results are added to it."""
    folder = f"{path.parent}{os.sep}"
    spellings = (folder + stem + each for stem, suffix in names for each in (suffix, suffix.upper()))
    return [Path(name) for name in spellings if os.path.isfile(name)]  # noqa: PTH113 - a Path for each name is slow


def nested_rasters(path: Path) -> list[Path]:
    """Return a raster's .ovr and .msk files. Raise a PermissionError if one of them is not a TIFF."""
    beside = _listing(path.parent, path.parent.stat().st_mtime_ns)
    found = [file for suffix in _SUFFIXES for file in beside.get((path.name + suffix).casefold(), ())]
    for file in found:
        with file.open("rb") as opened:
            if opened.read(4) not in TIFF_MAGIC:
                raise PermissionError(0, f"{file.name} beside it is not a TIFF, and could point elsewhere. Delete that")
    return found


@lru_cache(16)
def _listing(folder: Path, modified: int) -> dict[str, list[Path]]:
    """Return a folder's sidecar files by their lower-case names, because GDAL finds them in any letter case."""
    files = defaultdict(list)
    for name in os.listdir(folder):  # noqa: PTH208 - a Path for each of 10,000 photos is slow
        if name.casefold().endswith(_SUFFIXES):
            files[name.casefold()].append(folder / name)
    return dict(files)
