"""Small files: records read with their types checked, and writes that never leave half a file."""

import dataclasses
import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from agrizoo.errors import OutputError, UsageError, require_choice

FilePath = str | os.PathLike[str]
Record = TypeVar("Record")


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


def read_record(kind: type[Record], path: FilePath) -> Record:
    """The dataclass `kind`, from a JSON file."""
    try:
        return to_record(kind, read_json(as_path(path)))
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden path to write to, which becomes `path` only if the block ends without an error."""
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        partial.replace(path)
    except OSError as error:
        raise OutputError(f"{path}: cannot write it ({error.strerror or error}). Choose another place.") from error
    finally:
        with suppress(OSError):
            partial.unlink()


def write_text(path: Path, text: str) -> None:
    """As UTF-8. A file's name in it may hold bytes that are not."""
    with replacing(path) as partial:
        partial.write_bytes(text.encode(errors="backslashreplace"))


def write_json(path: Path, values: Any) -> None:
    write_text(path, json.dumps(values, indent=2) + "\n")


def is_partial(path: Path) -> bool:
    """Whether a file is one that `replacing` was writing when its process was killed."""
    return path.name.startswith(".") and path.suffix == ".partial"


def require_writable(folder: Path) -> None:
    """Create `folder`, and fail now if results could not be written there later."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        probe = folder / f".{secrets.token_hex(8)}.partial"
        probe.touch()
        probe.unlink()
    except OSError as error:
        raise OutputError(f"{folder}: cannot write in it as a folder ({error.strerror}). Choose another.") from error
