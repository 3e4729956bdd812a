"""Small files: records read with their types checked, and writes that never leave half a file."""

import csv
import dataclasses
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
from typing import Any, TypeVar

import msgspec

from agrizoo.errors import OutputError, UsageError, require_choice

FilePath = str | os.PathLike[str]
Record = TypeVar("Record")
MAX_SETTINGS_BYTES, MAX_NESTING = 16_000_000, 16
_PARTIAL = re.compile(r"\.(\d{1,9})-[0-9a-f]{16}\.partial")


def as_path(path: FilePath) -> Path:
    """A user's path, with `~` expanded. `Path.expanduser` would raise on a file called `~copy.jpg`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def to_record(kind: type[Record], values: dict[str, Any]) -> Record:
    """Build the dataclass `kind` from plain values. A key that it lacks is refused, never ignored."""
    for key in values:
        require_choice("key", key, (field.name for field in dataclasses.fields(kind)))  # type: ignore[arg-type]
    try:
        return msgspec.convert(values, kind, strict=False)
    except msgspec.ValidationError as error:
        raise UsageError(str(error)) from error


def read_json(path: Path) -> dict[str, Any]:
    """The JSON object in a file."""
    try:
        return msgspec.json.decode(path.read_text("utf-8-sig"), type=dict)
    except OSError as error:
        raise UsageError(f"Cannot read it: {error.strerror}.") from error
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise UsageError(f"Not a JSON object in UTF-8: {error}.") from error


def read_settings(path: Path) -> dict[str, Any]:
    """A config or a recipe: a JSON object within the limits of size and nesting."""
    if path.is_file() and path.stat().st_size > MAX_SETTINGS_BYTES:
        raise UsageError(f"It is past the limit of {MAX_SETTINGS_BYTES // 10**6} MB.")
    settings = read_json(path)
    level: list[Any] = [settings]
    for _ in range(MAX_NESTING):
        inside = (each for part in level for each in (part.values() if isinstance(part, dict) else part))
        level = [each for each in inside if isinstance(each, dict | list)]
    if level:
        raise UsageError(f"It is nested more than {MAX_NESTING} deep.")
    return settings


def read_text(path: Path) -> str:
    try:
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}.") from error
    except UnicodeError:
        text = "\0"
    if "\0" in text:  # as UTF-16 and workbooks have
        raise UsageError(f"{path}: it is not UTF-8 text. Save it again as UTF-8, which Excel calls 'CSV UTF-8'.")
    return text


def read_table(path: Path) -> list[list[str]]:
    """The rows of a CSV file that are not blank. Its commas may be semicolons or tabs."""
    lines = read_text(path).splitlines(keepends=True)
    try:
        delimiter = max("\t;,", key=lambda mark: sum(mark in line for line in lines[:100]))
        rows = ([cell.strip() for cell in row] for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
        return list(filter(any, rows)) or [[]]
    except csv.Error as error:
        raise UsageError(f"{path}: it is not a CSV table ({error}). Export it again.") from None


def read_record(kind: type[Record], path: FilePath) -> Record:
    """The dataclass `kind`, from a JSON file."""
    try:
        return to_record(kind, read_settings(as_path(path)))
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from error


@contextmanager
def replacing(path: Path, keep_suffix: bool = False) -> Iterator[Path]:
    """Yield a hidden path for a file or a folder, which becomes `path` only if the block ends without an error."""
    partial = path.with_name(f".{getpid()}-{secrets.token_hex(8)}.partial{path.suffix * keep_suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        partial.replace(path)
    except OSError as error:
        raise OutputError(f"{path}: cannot write it ({error.strerror or error}). Choose another place.") from error
    finally:
        _remove(partial)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a hidden folder to fill, whose contents reach the new or empty `path` only once they are all there."""
    require_new(path, folder=True)
    exists = path.is_dir()  # It may be the current folder or a drive, which cannot be replaced.
    require_writable(path if exists else path.parent)
    with replacing(path / ".whole" if exists else path) as partial:
        partial.mkdir()
        yield partial
        for file in sorted(partial.iterdir(), reverse=True) if exists else ():
            file.replace(path / file.name)
    if exists:
        (path / ".whole").rmdir()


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
