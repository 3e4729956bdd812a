"""Which inputs are finished, so that running again skips them."""

import json
from contextlib import suppress
from pathlib import Path

from agrizoo.inference.jobs import Job
from agrizoo.inference.tables import Row
from agrizoo.store.folder import checksum

FILE = ".agrizoo-finished"


class Manifest:
    """A line for each input, added once its files are whole. A line that a kill cut short is passed over."""

    def __init__(self, out: Path, settings: str | None) -> None:
        """`settings` covers the model and the options. With None, nothing is skipped."""
        self._path, self._settings = out / FILE, settings
        self._finished: dict[str, Row] = {}
        with suppress(FileNotFoundError), self._path.open("rb") as lines:
            for line in lines:
                with suppress(ValueError, TypeError):
                    key, row = json.loads(line)
                    self._finished[key] = dict(row)

    def _key(self, job: Job) -> str:
        """It changes with any file that is read or written. A file that is missing counts too."""
        states = [(path.name, *_state(path)) for path in (*job.files, *job.outputs)]
        grid = job.mosaic and [str(job.mosaic.grid.crs), job.mosaic.grid.transform[:6]]
        return checksum(json.dumps([self._settings, str(job.source.absolute()), str(job.stem), states, grid]).encode())

    def find(self, job: Job) -> Row | None:
        return self._finished.get(self._key(job)) if self._settings and self._finished and job.stem else None

    def add(self, job: Job, row: Row) -> None:
        if self._settings:
            with (
                suppress(OSError),
                self._path.open("a", encoding="ascii") as file,
            ):  # Without it, work is only done again.
                file.write("\n" + json.dumps([self._key(job), row]))


def _state(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_size, status.st_mtime_ns
