"""Finding the images in a folder."""

import os
from collections.abc import Collection
from pathlib import Path

_READABLE = "jpg jpeg jpe jfif mpo png tif tiff webp avif bmp gif jp2 ppm pgm pnm heic heif hif gtif gtiff geotiff"
_OTHERS = "jxl ecw sid img"  # found too, so that they are named and not skipped
RAW_SUFFIXES = {
    f".{suffix}" for suffix in ["dng", "cr2", "cr3", "nef", "nrw", "arw", "raf", "orf", "rw2", "pef", "iiq", "3fr"]
}
_SUFFIXES = {f".{suffix}" for suffix in f"{_READABLE} {_OTHERS}".split()} | RAW_SUFFIXES
_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}


def find_images(folder: Path) -> list[Path]:
    """A camera's raw file is passed over where its JPEG lies beside it."""
    found = find_files(folder, _SUFFIXES)
    raw = {path for path in found if path.suffix.lower() in RAW_SUFFIXES}
    developed = {path.with_suffix("") for path in found if path not in raw} if raw else set()
    return [path for path in found if path not in raw or path.with_suffix("") not in developed]


def find_files(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """Those under `folder` that have a suffix in any case, in order, without hidden ones. A link is followed once."""
    found: list[Path] = []
    seen = set()

    def keep_unreadable(error: OSError) -> None:
        found.append(Path(error.filename))  # reading it then names the cause

    for parent, folders, files in os.walk(folder, onerror=keep_unreadable, followlinks=True):
        real = os.path.realpath(parent)
        if real in seen or ("model.safetensors" in files and parent != str(folder)):  # A run's charts are no data.
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in _SYSTEM_FOLDERS)
        paths = (Path(parent, name) for name in files if not name.startswith("."))
        found += (path for path in paths if path.suffix.lower() in suffixes)
    return sorted(found)
