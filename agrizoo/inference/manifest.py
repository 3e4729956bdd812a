"""The record of a results folder: which files agrizoo wrote there, and which inputs are finished.

Both lists are hidden files with one JSON value per line. They are only appended to, and a line that a killed run left
incomplete is ignored.
"""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agrizoo.errors import ImageError, OutputError
from agrizoo.imagery.html import OPENING as REPORT_OPENING
from agrizoo.imagery.photos import decoding, open_photo
from agrizoo.imagery.render import SIGNATURE
from agrizoo.inference.tables import FIRST_COLUMNS, PLOT_COLUMNS, Row
from agrizoo.store.folder import checksum

if TYPE_CHECKING:
    from agrizoo.inference.jobs import Job

MANIFEST, FINISHED = ".agrizoo-manifest", ".agrizoo-finished"
FORMAT_VERSION = 1
TABLE, PLOT_TABLE, REPORT, DEMO_IMAGE = "results.csv", "plots.csv", "report.html", "drawn-field.jpg"


class Manifest:
    """Decides which files in a results folder may be replaced, and which inputs may be skipped.

    A path is listed before its file is written, so that a killed run can be repeated. A file that is not listed belongs
    to the user. So does a listed file without agrizoo's signature, because something else has replaced it.

    Version 0.1 listed no paths. In a folder that it wrote, the signature alone decides.
    """

    def __init__(self, out: Path) -> None:
        self.out = out
        entries = [entry for entry in _read_lines(out / MANIFEST) if isinstance(entry, dict)]
        self._paths = {str(entry["path"]) for entry in entries if "path" in entry}
        self._header = next((entry for entry in entries if "format" in entry), None)
        if self._header is None:
            self._has_unlisted = (out / FINISHED).exists() or any(map(is_signed, (out / REPORT, out / DEMO_IMAGE)))
        elif self._header["format"] == FORMAT_VERSION:
            self._has_unlisted = bool(self._header.get("has_unlisted_results"))
        else:
            raise OutputError(f"{out} was written by a newer agrizoo. Upgrade agrizoo, or choose another --out.")
        self._finished: dict[str, Row] = {}
        for entry in _read_lines(out / FINISHED):
            with suppress(ValueError, TypeError):
                key, row = entry
                self._finished[key] = dict(row)

    def may_write(self, path: Path) -> bool:
        """Return whether a path is free, or holds a result that agrizoo wrote."""
        if not os.path.lexists(path):
            return True
        return (self._has_unlisted or self._relative(path) in self._paths) and is_signed(path)

    def require_may_write(self, *paths: Path) -> None:
        """Raise an OutputError if writing one of the paths would replace a file of the user's."""
        for path in paths:
            if not self.may_write(path):
                raise OutputError(f"{path} exists, and agrizoo did not write it. Choose another --out.")

    def add_paths(self, paths: Iterable[Path]) -> None:
        """List the paths that are about to be written."""
        new = [name for name in map(self._relative, paths) if name not in self._paths]
        header = self._header or {"format": FORMAT_VERSION, "has_unlisted_results": self._has_unlisted}
        entries = [] if self._header else [header]
        try:
            _append_lines(self.out / MANIFEST, entries + [{"path": name} for name in new])
        except OSError as error:
            raise OutputError(f"{self.out}: cannot write in it ({error.strerror}). Choose another --out.") from error
        self._header = header
        self._paths.update(new)

    def find_finished(self, job: Job, fingerprint: str | None) -> Row | None:
        """Return a job's row if it was finished by a predictor with this fingerprint, and no file has changed since."""
        if not (fingerprint and self._finished and job.stem):
            return None
        return self._finished.get(_job_key(job, fingerprint))

    def add_finished(self, job: Job, fingerprint: str | None, row: Row) -> None:
        """Record that all files of a job are complete."""
        if fingerprint:
            with suppress(OSError):  # If this fails, the next run only repeats the work.
                _append_lines(self.out / FINISHED, [[_job_key(job, fingerprint), row]])

    def _relative(self, path: Path) -> str:
        return path.relative_to(self.out).as_posix()


def is_signed(path: Path) -> bool:
    """Return whether a file has the signature that agrizoo writes. For a table, that is its first columns."""
    if not path.is_file():
        return False
    with suppress(ImageError), decoding(str(path)):
        if path.suffix == ".tif":
            from agrizoo.imagery import rasters

            return rasters.read_comment(path) == SIGNATURE
        if path.suffix == ".gpkg":
            from agrizoo.imagery import vectors

            return vectors.read_comment(path) == SIGNATURE
        if path.name in (TABLE, PLOT_TABLE, REPORT):
            with path.open("rb") as file:
                if path.name == REPORT:
                    return file.read(len(REPORT_OPENING)) == REPORT_OPENING.encode()
                return ",".join(FIRST_COLUMNS if path.name == TABLE else PLOT_COLUMNS).encode() in file.readline(100)
        with open_photo(path) as image:
            return image.info.get("comment") in (SIGNATURE, SIGNATURE.encode())
    return False


def _job_key(job: Job, fingerprint: str) -> str:
    """Return a checksum that changes when any input or output file of a job changes, appears or disappears."""
    states = [(path.name, *_file_state(path)) for path in (*job.files, *job.outputs)]
    grid = job.raster and [str(job.raster.grid.crs), job.raster.grid.transform[:6]]
    return checksum(json.dumps([fingerprint, str(job.path.absolute()), str(job.stem), states, grid]).encode())


def _file_state(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_size, status.st_mtime_ns


def _read_lines(path: Path) -> Iterator[Any]:
    with suppress(FileNotFoundError, NotADirectoryError), path.open("rb") as lines:
        for line in lines:
            with suppress(ValueError):
                yield json.loads(line)


def _append_lines(path: Path, entries: list[Any]) -> None:
    """Append entries. The line break comes first, so that it also ends a line that was left incomplete."""
    with path.open("a", encoding="ascii") as file:
        file.write("".join(f"\n{json.dumps(entry)}" for entry in entries))
