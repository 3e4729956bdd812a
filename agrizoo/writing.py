"""Writing files atomically, and without overwriting the user's files."""

import filecmp
import hashlib
import json
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from os import getpid
from pathlib import Path
from typing import Any

from agrizoo.errors import OutputError

_PARTIAL = re.compile(r"\.(\d{1,9})-[0-9a-f]{16}\.partial")
_GIS_EDIT = re.compile(
    rb"<(NoDataValue|SRS|GeoTransform|GCPList|CategoryNames|ColorTable|GDALRasterAttributeTable|Offset|Scale)\b"
)
"""What GDAL writes in an .aux.xml file only when a user changes something. Statistics are not among these."""


@contextmanager
def replacing(path: Path, keep_suffix: bool = False) -> Iterator[Path]:
    """Yield a hidden path to write to, which becomes `path` only if the block ends without an error."""
    with _partial(path, path.parent, path.suffix if keep_suffix else "") as partial:
        yield partial
        partial.replace(path)


@contextmanager
def new_files(paths: Sequence[Path], request: object = None) -> Iterator[dict[Path, Path]]:
    """Yield a hidden draft for each of several new files. They get their names only if the block succeeds.

    An OutputError is raised at once if one of them exists, so enter the block before the work. A draft has its file's
    name. Any sidecar that is written beside a draft comes with it. The first file gets its name last.

    Args:
        paths: the files that a command writes.
        request: the command's arguments. If a run is killed when only some files have their names, a run with an
            equal `repr(request)` may replace those.
    """
    if not paths:
        yield {}
        return
    require_free(paths, request)
    journal = _journal(paths, request)
    with ExitStack() as stack:
        folders = {parent: stack.enter_context(draft_folder(parent)) for parent in {path.parent for path in paths}}
        drafts = {path: folders[path.parent] / path.name for path in paths}
        with as_output_errors(paths[0]):
            yield dict(drafts)
            for parent, folder in folders.items():
                for sidecar in sorted(folder.glob("[!.]*")):
                    path = parent / sidecar.name
                    if not (path.is_file() and filecmp.cmp(path, sidecar, shallow=False)):
                        drafts.setdefault(path, sidecar)
            _require_replaceable(list(drafts), journal)
            for path in drafts:
                path.unlink(missing_ok=True)
            if len(drafts) > 1:
                write_text(journal, " ".join(_checksum(draft.read_bytes()) for draft in drafts.values()))
        for path, draft in reversed(drafts.items()):
            with as_output_errors(path):
                remove_gis_caches(path)
                draft.replace(path)
        journal.unlink(missing_ok=True)


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """Yield the draft of one new file, as `new_files` does."""
    with new_files([path]) as drafts:
        yield drafts[path]


def require_free(paths: Sequence[Path], request: object = None) -> None:
    """Raise the OutputError that `new_files` would, for a command that works before it enters that block."""
    if len({str(path.resolve()).casefold() for path in paths}) < len(paths):
        raise OutputError(f"Two of the outputs would be one file: {', '.join(map(str, paths))}. Rename one.")
    if paths:
        _require_replaceable(paths, _journal(paths, request))


def _journal(paths: Sequence[Path], request: object) -> Path:
    """Return the file that lists the checksums of a request's outputs while they get their names."""
    key = _checksum(ascii([[path.name for path in paths], request]).encode())
    return paths[0].with_name(f".agrizoo-unfinished-{key[:16]}")


def _require_replaceable(paths: Sequence[Path], journal: Path) -> None:
    unfinished = journal.read_text("ascii", "replace").split() if journal.is_file() else []
    require_new(paths[0])  # It gets its name last, so no killed run has left it.
    for path in paths:
        if not (unfinished and path.is_file() and _checksum(path.read_bytes()) in unfinished):
            require_new(path)
        require_new(*gis_edits(path))


def _checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


@contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    """Yield a new hidden folder in `parent`. Afterwards delete it, and `parent` if that is new and empty."""
    missing = [folder for folder in (parent, *parent.parents) if not folder.exists()]
    require_writable(parent)
    folder = parent / _partial_name()
    try:
        with as_output_errors(parent):
            folder.mkdir()
        yield folder
    finally:
        _remove(folder)
        with suppress(OSError):
            for made in missing:
                made.rmdir()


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
    partial = parent / (_partial_name() + suffix)
    try:
        with as_output_errors(path):
            parent.mkdir(parents=True, exist_ok=True)
            yield partial
    finally:
        _remove(partial)


def _partial_name() -> str:
    return f".{getpid()}-{secrets.token_hex(8)}.partial"


@contextmanager
def as_output_errors(path: Path) -> Iterator[None]:
    """Raise an OSError as an OutputError that names a file. A draft is called by the name that it would get."""
    try:
        yield
    except OSError as error:
        name = Path(*(part for part in path.parts if not _PARTIAL.match(part)))
        fix = "Close it in other programs, or choose" if isinstance(error, PermissionError) else "Choose"
        raise OutputError(f"{name}: cannot write it ({error.strerror or error}). {fix} another location.") from error


def file_state(path: Path | str) -> tuple[int, ...]:
    """Return numbers that change whenever a file does. A missing file has none."""
    try:
        status = os.stat(path)  # noqa: PTH116 - a Path for each sidecar of 10,000 photos is slow
    except OSError:
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def gis_edits(path: Path) -> list[Path]:
    """Return the files in which a GIS keeps a user's changes to a file. They would apply to a new file of that name."""
    found = [Path(name) for suffix in (".msk", ".vat.dbf", "-wal") if any(file_state(name := f"{path}{suffix}")[:1])]
    if file_state(metadata := f"{path}.aux.xml"):
        with suppress(OSError):
            found += [Path(metadata)] if _GIS_EDIT.search(Path(metadata).read_bytes()) else []
    return found


def remove_gis_caches(path: Path) -> None:
    """Delete the statistics, overviews and spatial index that a GIS made for a file, before the file is replaced."""
    caches = [Path(name) for suffix in (".aux.xml", ".ovr") if file_state(name := f"{path}{suffix}")]
    if path.suffix.lower() == ".shp":
        caches += map(path.with_suffix, (".qix", ".sbn", ".sbx"))
    for cache in caches:
        cache.unlink(missing_ok=True)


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


def write_csv(path: Path, text: str) -> None:
    """Write a CSV table. Excel needs a byte-order mark to read UTF-8, so text that is not ASCII gets one."""
    write_text(path, text if text.isascii() else f"\ufeff{text}")


def write_json(path: Path, values: Any) -> None:
    write_text(path, json.dumps(values, indent=2) + "\n")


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
