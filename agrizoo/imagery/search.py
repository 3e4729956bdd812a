"""Find the images, or other files, under a folder."""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from agrizoo.imagery.signatures import is_about_a_mask, without_masks
from agrizoo.imagery.vrt import is_vrt, read_vrt
from agrizoo.log import log

_READABLE = "jpg jpeg jpe jfif mpo png tif tiff webp avif bmp gif jp2 ppm pgm pnm heic heif hif gtif gtiff geotiff vrt"
_UNREADABLE = "jxl ecw sid img"  # A search finds these too, so that they get an error and are not silently skipped.
RAW_SUFFIXES = {
    f".{suffix}" for suffix in ["dng", "cr2", "cr3", "nef", "nrw", "arw", "raf", "orf", "rw2", "pef", "iiq", "3fr"]
}
_SUFFIXES = {f".{suffix}" for suffix in f"{_READABLE} {_UNREADABLE}".split()} | RAW_SUFFIXES
_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}


def find_images(folder: Path, masks: bool = False) -> list[Path]:
    """Return the images under a folder. The masks that `predict` wrote are among them only with `masks`.

    A camera's raw file is skipped if its JPEG is beside it, and a VRT if the files that it joins are found too.
    """
    found = _without_repeating_vrts(find_files(folder, _SUFFIXES))
    found = found if masks else without_masks(found)
    raw = {path for path in found if path.suffix.lower() in RAW_SUFFIXES}
    developed = {path.with_suffix("") for path in found if path not in raw} if raw else set()
    return [path for path in found if path not in raw or path.with_suffix("") not in developed]


def _without_repeating_vrts(found: list[Path]) -> list[Path]:
    vrts, repeating = list(filter(is_vrt, found)), set()
    real = {path.resolve() for path in found} if vrts else set()
    for path in vrts:
        with suppress(OSError):  # Reading it later gives the error message.
            if {source.resolve() for source in read_vrt(path).sources} <= real:
                log.info("%s is skipped, because its files are read one by one. Name it to read them as one.", path)
                repeating.add(path)
    return [path for path in found if path not in repeating]


def find_files(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """Return the sorted files under a folder that have one of the suffixes, in any letter case.

    Hidden files, model folders and agrizoo's overlays are skipped, and each linked folder is searched once.
    """
    found: list[Path] = []
    seen = set()

    def keep_unreadable(error: OSError) -> None:
        found.append(Path(error.filename))  # Reading it later gives the error message.

    for parent, folders, files in os.walk(folder, onerror=keep_unreadable, followlinks=True):
        real = os.path.realpath(parent)
        if real in seen or ("model.safetensors" in files and parent != str(folder)):
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in _SYSTEM_FOLDERS)
        paths = (Path(parent, name) for name in files if not name.startswith("."))
        found += (path for path in paths if path.suffix.lower() in suffixes and not is_about_a_mask(path))
    return sorted(found)
