"""Writes that never leave half a file, and never replace one of the user's."""

import json
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from os import getpid
from pathlib import Path
from typing import Any

from agrizoo.errors import OutputError

_PARTIAL = re.compile(r"\.(\d{1,9})-[0-9a-f]{16}\.partial")


@contextmanager
def replacing(path: Path, keep_suffix: bool = False) -> Iterator[Path]:
    """Yield a hidden path to write to, which becomes `path` only if the block ends without an error."""
    with _partial(path, path.parent, path.suffix * keep_suffix) as partial:
        yield partial
        partial.replace(path)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a hidden folder to fill, whose contents reach the new or empty `path` only once they are all there."""
    require_new(path, folder=True)
    home = path if path.is_dir() else path.parent  # It may be the current folder or a drive, which cannot be replaced.
    require_writable(home)
    with _partial(path, home) as partial:
        partial.mkdir()
        yield partial
        moves = {file: path / file.name for file in partial.iterdir()} if home == path else {partial: path}
        for source, target in moves.items():
            source.replace(target)


@contextmanager
def _partial(path: Path, home: Path, suffix: str = "") -> Iterator[Path]:
    partial = home / f".{getpid()}-{secrets.token_hex(8)}.partial{suffix}"
    try:
        home.mkdir(parents=True, exist_ok=True)
        yield partial
    except OSError as error:
        raise OutputError(f"{path}: cannot write it ({error.strerror or error}). Choose another place.") from error
    finally:
        _remove(partial)


def _remove(partial: Path) -> None:
    with suppress(OSError):
        shutil.rmtree(partial) if partial.is_dir() else partial.unlink()


def write_text(path: Path, text: str) -> None:
    """As UTF-8. A file's name in it may hold bytes that are not."""
    with replacing(path) as partial:
        partial.write_bytes(text.encode(errors="backslashreplace"))


def write_json(path: Path, values: Any) -> None:
    write_text(path, json.dumps(values, indent=2) + "\n")


def require_unclaimed(sidecar: Path, data: bytes, ignoring: int = 0) -> None:
    """A sidecar may be there already if it has these bytes, but for the first so many, as after a killed run."""
    if not sidecar.is_file() or sidecar.read_bytes()[ignoring:] != data[ignoring:]:
        require_new(sidecar)


def is_partial(path: Path) -> bool:
    """Whether a file is one that `replacing` was writing when its process was killed."""
    return bool(_PARTIAL.match(path.name))


def remove_abandoned(folder: Path) -> None:
    """Delete the partial files of processes that have ended."""
    for path in folder.glob(".*.partial*"):
        import psutil

        if (match := _PARTIAL.match(path.name)) and not psutil.pid_exists(int(match[1])):
            _remove(path)


def require_new(*paths: Path, folder: bool = False, but_for: Collection[str] = (), hint: str = "") -> None:
    """Refuse to overwrite. A `folder` may exist if it is empty, `but_for` some names and hidden files."""
    for path in paths:
        empty = folder and path.is_dir() and all(each.name in but_for for each in path.glob("[!.]*"))
        if os.path.lexists(path) and not empty:
            choice = "a new or empty folder" if folder else "another --out"
            raise OutputError(f"{path} exists, and is not overwritten. Choose {choice}.{hint}")


def require_writable(folder: Path) -> None:
    """Create `folder`, clear it of what killed runs left, and fail now if results could not be written there."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        remove_abandoned(folder)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise OutputError(f"{folder}: cannot write in it as a folder ({error.strerror}). Choose another.") from error
