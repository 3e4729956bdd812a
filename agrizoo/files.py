"""Reading small files: text, CSV tables, and JSON records with type checks."""

import csv
import dataclasses
import os
from pathlib import Path
from typing import Any

import msgspec

from agrizoo.errors import UsageError, require_choice

type FilePath = str | os.PathLike[str]
MAX_SETTINGS_BYTES, MAX_NESTING = 16_000_000, 16


def as_path(path: FilePath) -> Path:
    """Return a user's path with `~` expanded. `Path.expanduser` would raise on a file called `~copy.jpg`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def to_record[Record](kind: type[Record], values: dict[str, Any]) -> Record:
    """Build the dataclass `kind` from plain values. An unknown key is an error."""
    for key in values:
        require_choice("key", key, (field.name for field in dataclasses.fields(kind)))  # type: ignore[arg-type]
    try:
        return msgspec.convert(values, kind, strict=False)
    except msgspec.ValidationError as error:
        cause, found, key = str(error).partition(" - at `$.")
        raise UsageError(f"{key.rstrip('`')}: {cause.rstrip('.')}." if found else cause) from error


def read_json(path: Path) -> dict[str, Any]:
    """Return the JSON object in a file."""
    try:
        return msgspec.json.decode(path.read_text("utf-8-sig"), type=dict)
    except OSError as error:
        raise UsageError(f"Cannot read it: {error.strerror}.") from error
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise UsageError(f"Not a JSON object in UTF-8: {error}.") from error


def read_settings(path: Path) -> dict[str, Any]:
    """Read a config or a recipe, which is a JSON object of limited size and depth."""
    if path.is_file() and path.stat().st_size > MAX_SETTINGS_BYTES:
        raise UsageError(f"It is larger than the limit of {MAX_SETTINGS_BYTES // 10**6} MB.")
    settings = read_json(path)
    level: list[Any] = [settings]
    for _ in range(MAX_NESTING):
        inside = (each for part in level for each in (part.values() if isinstance(part, dict) else part))
        level = [each for each in inside if isinstance(each, dict | list)]
    if level:
        raise UsageError(f"It is nested more than {MAX_NESTING} deep.")
    return settings


def read_text(path: Path) -> str:
    """Read a UTF-8 file, with or without a byte order mark."""
    try:
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}.") from error
    except UnicodeError:
        text = "\0"
    if "\0" in text:  # UTF-16 files and Excel workbooks contain null bytes.
        raise UsageError(f"{path}: it is not UTF-8 text. Save it again as UTF-8, which Excel calls 'CSV UTF-8'.")
    return text


def read_table(path: Path) -> list[list[str]]:
    """Return the rows of a CSV file that are not blank. The delimiter may be a comma, a semicolon or a tab."""
    lines = read_text(path).splitlines(keepends=True)
    try:
        delimiter = max("\t;,", key=lambda mark: sum(mark in line for line in lines[:100]))
        rows = ([cell.strip() for cell in row] for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
        return list(filter(any, rows)) or [[]]
    except csv.Error as error:
        raise UsageError(f"{path}: it is not a CSV table ({error}). Export it again.") from None


def read_record[Record](kind: type[Record], path: FilePath) -> Record:
    """Read the dataclass `kind` from a JSON file."""
    try:
        return to_record(kind, read_settings(as_path(path)))
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from error
