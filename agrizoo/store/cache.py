"""Converted models, kept between runs. An entry is a zip file, whose checksums show when it is damaged."""

import os
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from agrizoo.errors import OutputError
from agrizoo.notes import log
from agrizoo.writing import remove_abandoned, replacing


def cached(key: str, names: tuple[str, ...], make: Callable[[], tuple[bytes, ...]]) -> tuple[bytes, ...]:
    """The files `names` kept under `key`, or else those from `make`, which are kept if that is possible."""
    entry = Path(os.environ.get("AGRIZOO_CACHE") or user_cache_path("agrizoo")) / f"{key}.zip"
    unreadable = (OSError, EOFError, KeyError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error)
    with suppress(*unreadable), zipfile.ZipFile(entry) as archive:
        return tuple(archive.read(name) for name in names)
    files = make()
    remove_abandoned(entry.parent)
    try:
        with replacing(entry) as partial, zipfile.ZipFile(partial, "w") as archive:
            for name, data in zip(names, files, strict=True):
                archive.writestr(name, data)
    except OutputError:
        log.info("Cannot write to %s, so each run converts again. Set AGRIZOO_CACHE to another folder.", entry.parent)
    return files
