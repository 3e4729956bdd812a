"""Give GDAL a path that it takes literally. pyogrio reads `a!b.gpkg` as `b.gpkg` in an archive, for example."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

_NOT_UTF8 = re.compile(r"[\udc80-\udcff]")
_MISREAD = re.compile(r"[!;?\t\r\n\udc80-\udcff]")


def ogr_path(path: Path) -> AbstractContextManager[str]:
    """Yield a path at which pyogrio can read, write or extend a file and its sidecars."""
    path = path.absolute()
    # pyogrio does not parse a path that has a drive letter, and Windows seldom allows links.
    is_taken_literally = sys.platform == "win32" and path.drive.endswith(":") and ".zip!" not in str(path)
    return _literal_path(path, _NOT_UTF8 if is_taken_literally else _MISREAD)


def rasterio_path(path: Path) -> AbstractContextManager[str]:
    """Yield such a path for rasterio, which fails only on a name that is not UTF-8, such as one in Latin-1."""
    return _literal_path(path.absolute(), _NOT_UTF8)


@contextmanager
def _literal_path(path: Path, misread: re.Pattern[str]) -> Iterator[str]:
    """Yield the path or, if it would be misread, one in a temporary folder of links. New files are then moved."""
    if not misread.search(str(path)):
        yield str(path)
        return
    with tempfile.TemporaryDirectory() as folder:
        if misread.search(folder):
            raise OSError(f"the temporary folder {folder} has a character such as ! in its path. Set TMPDIR")
        stem, start = misread.sub("_", path.stem), f"{path.stem}."
        for name in os.listdir(path.parent):  # noqa: PTH208 - a Path for each of 10,000 photos is slow
            if name.startswith(start) or name == path.name:
                Path(folder, stem + name.removeprefix(path.stem)).symlink_to(path.with_name(name))
        yield str(Path(folder, stem + path.suffix))
        for file in Path(folder).iterdir():
            if not file.is_symlink():
                shutil.move(file, path.with_name(path.stem + file.name.removeprefix(stem)))
