"""The files that GDAL opens beside a raster, in any of its formats, some of which lead to other files or hosts."""

import os
from collections import defaultdict
from functools import lru_cache
from pathlib import Path

TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_ENDINGS = (".ovr", ".msk")


def nested_rasters(path: Path) -> list[Path]:
    """Its overviews and its mask, which must be TIFFs."""
    beside = _listing(path.parent, path.parent.stat().st_mtime_ns)
    found = [file for ending in _ENDINGS for file in beside.get((path.name + ending).casefold(), ())]
    for file in found:
        with file.open("rb") as opened:
            if opened.read(4) not in TIFF_MAGIC:
                raise PermissionError(0, f"{file.name} beside it is not a TIFF, and could lead elsewhere. Delete that")
    return found


@lru_cache(16)
def _listing(folder: Path, changed: int) -> dict[str, list[Path]]:
    """GDAL finds them in any letter case."""
    files = defaultdict(list)
    for name in os.listdir(folder):  # noqa: PTH208 - a Path for each of 10,000 photos is slow
        if name.casefold().endswith(_ENDINGS):
            files[name.casefold()].append(folder / name)
    return dict(files)
