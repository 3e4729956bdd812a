"""Find the overview and mask files that GDAL opens beside a raster. Some formats could point to other hosts."""

import os
from collections import defaultdict
from functools import lru_cache
from pathlib import Path

TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_SUFFIXES = (".ovr", ".msk")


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
