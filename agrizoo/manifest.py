"""The hidden record of a results folder: its files, its finished inputs, and the rows of its tables.

It has one JSON object on each line, and a later line overrides an earlier one about the same thing. A line that a
killed run left incomplete is ignored. Paths are relative to the folder, so a project can be moved as a whole.
"""

import hashlib
import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from agrizoo.errors import OutputError
from agrizoo.writing import as_output_errors, file_state, write_text

MANIFEST = ".agrizoo-manifest"
FORMAT_VERSION = 1

type Source = tuple[str, ...]
"""The paths of the input files that a result is made from."""
type Row = dict[str, Any]


class File(msgspec.Struct, tag="file"):
    """A file that a command wrote."""

    path: str
    command: str
    source: Source
    """It is empty for a table or a report."""
    stem: str
    """Files of one command that have the same stem belong together, as a mask and its polygons do."""
    checksums: list[str]
    """While the file is being replaced, the old checksum is listed too."""
    state: tuple[int, ...] = ()
    """If the file still has this `file_state`, it is unchanged, and does not have to be read."""


class Finished(msgspec.Struct, tag="finished"):
    """An input whose files are all complete."""

    command: str
    source: Source
    key: str
    checksums: dict[str, str]
    row: Row


class Rows(msgspec.Struct, tag="rows"):
    """An input's rows in a table."""

    table: str
    source: Source
    rows: list[Row]


type Record = File | Finished | Rows


class Manifest:
    """The records of a folder. Only `ResultsFolder` changes them, while it holds the folder's lock."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.files: dict[str, File] = {}
        self.finished: dict[tuple[str, Source], Finished] = {}
        self.rows: dict[tuple[str, Source], Rows] = {}
        self._is_compact = False
        lines = _read_lines(folder / MANIFEST)
        header = next(lines, {"format": FORMAT_VERSION, "was_empty": not any(folder.glob("[!.]*"))})
        if header.get("format", FORMAT_VERSION) != FORMAT_VERSION:
            raise OutputError(f"{folder} was written by a newer agrizoo. Upgrade agrizoo, or choose another --out.")
        self.was_empty = bool(header.get("was_empty"))
        """Whether the manifest is as old as the folder. If not, there may be results that it does not list."""
        for line in lines:
            with suppress(msgspec.ValidationError):
                self._apply(msgspec.convert(line, File | Finished | Rows))

    def add(self, *records: Record) -> None:
        """Save records. The first call rewrites the file without its outdated lines, and later calls append to it."""
        if not records:
            return
        path = self.folder / MANIFEST
        if not self._is_compact:
            header = json.dumps({"format": FORMAT_VERSION, "was_empty": self.was_empty})
            write_text(path, header + _lines(*self.files.values(), *self.finished.values(), *self.rows.values()))
            self._is_compact = True
        with as_output_errors(self.folder), path.open("ab") as file:
            file.write(_lines(*records).encode())
        for record in records:
            self._apply(record)

    def _apply(self, record: Record) -> None:
        match record:
            case File():
                self.files[record.path] = record
            case Finished():
                self.finished[record.command, record.source] = record
            case Rows(rows=[]):
                self.rows.pop((record.table, record.source), None)
            case Rows():
                self.rows[record.table, record.source] = record

    def intact_checksum(self, name: str) -> str | None:
        """Return the checksum of a listed file, or None unless it is there as it was written."""
        record, path = self.files.get(name), self.folder / name
        if record is None or not path.is_file():
            return None
        if record.state == file_state(path):
            return record.checksums[0]
        with suppress(OSError):
            if (found := file_checksum(path)) in record.checksums:
                record.checksums, record.state = [found], file_state(path)
                return found
        return None


def file_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _lines(*records: Record) -> str:
    """Format records. The line break comes first, so that it also ends a line that was left incomplete."""
    return "".join(f"\n{json.dumps(_as_dict(record), default=str)}" for record in records)


def _as_dict(record: Record) -> dict[str, Any]:
    return {"type": record.__struct_config__.tag} | msgspec.structs.asdict(record)


def _read_lines(path: Path) -> Iterator[dict[str, Any]]:
    with suppress(FileNotFoundError, NotADirectoryError), path.open("rb") as lines:
        for line in lines:
            with suppress(ValueError, RecursionError):
                if isinstance(entry := json.loads(line), dict):
                    yield entry
