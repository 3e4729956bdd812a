"""Writing files atomically, and without overwriting the user's files."""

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
    with _partial(path, path.parent, path.suffix if keep_suffix else "") as partial:
        yield partial
        partial.replace(path)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a hidden folder to fill. Its contents move to the new or empty `path` only if the block succeeds."""
    require_new(path, folder=True)
    # An existing folder is filled in place: it may be the current folder or a drive, which cannot be replaced.
    parent = path if path.is_dir() else path.parent
    require_writable(parent)
    with _partial(path, parent) as partial:
        partial.mkdir()
        yield partial
        moves = {file: path / file.name for file in partial.iterdir()} if parent == path else {partial: path}
        for source, target in moves.items():
            source.replace(target)


@contextmanager
def _partial(path: Path, parent: Path, suffix: str = "") -> Iterator[Path]:
    partial = parent / f".{getpid()}-{secrets.token_hex(8)}.partial{suffix}"
    try:
        parent.mkdir(parents=True, exist_ok=True)
        yield partial
    except OSError as error:
        raise OutputError(f"{path}: cannot write it ({error.strerror or error}). Choose another location.") from error
    finally:
        _remove(partial)


def _remove(partial: Path) -> None:
    with suppress(OSError):
        if partial.is_dir():
            shutil.rmtree(partial)
        else:
            partial.unlink()


def write_text(path: Path, text: str) -> None:
    """Write text as UTF-8. Undecodable bytes, which a file name in the text may contain, are escaped."""
    with replacing(path) as partial:
        partial.write_bytes(text.encode(errors="backslashreplace"))


def write_json(path: Path, values: Any) -> None:
    write_text(path, json.dumps(values, indent=2) + "\n")


def require_unclaimed(sidecar: Path, data: bytes, ignoring: int = 0) -> None:
    """Raise an OutputError if a sidecar file exists with contents other than `data`.

    A killed run may have left an identical one. The first `ignoring` bytes are not compared.
    """
    if not sidecar.is_file() or sidecar.read_bytes()[ignoring:] != data[ignoring:]:
        require_new(sidecar)


def is_partial(path: Path) -> bool:
    """Return whether a file is one that `replacing` was writing when its process was killed."""
    return bool(_PARTIAL.match(path.name))


def remove_abandoned(folder: Path) -> None:
    """Delete the partial files of processes that have ended."""
    for path in folder.glob(".*.partial*"):
        import psutil

        if (match := _PARTIAL.match(path.name)) and not psutil.pid_exists(int(match[1])):
            _remove(path)


def require_new(*paths: Path, folder: bool = False, but_for: Collection[str] = (), hint: str = "") -> None:
    """Raise an OutputError if a path exists.

    With `folder`, a folder may exist if it holds only hidden files and the names in `but_for`.
    """
    for path in paths:
        empty = folder and path.is_dir() and all(each.name in but_for for each in path.glob("[!.]*"))
        if os.path.lexists(path) and not empty:
            choice = "a new or empty folder" if folder else "another --out"
            raise OutputError(f"{path} exists, and is not overwritten. Choose {choice}.{hint}")


def require_writable(folder: Path) -> None:
    """Create `folder`, delete the partial files of killed runs, and check that files can be written there."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        remove_abandoned(folder)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise OutputError(f"{folder}: cannot write in it as a folder ({error.strerror}). Choose another.") from error
