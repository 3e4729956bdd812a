"""Give pyogrio a path that it takes literally. It reads `a!b.gpkg` as `b.gpkg` in an archive, for example."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_MISREAD = re.compile(r"[!;?\t\r\n\udc80-\udcff]")


@contextmanager
def ogr_path(path: Path) -> Iterator[str]:
    """Yield a path at which pyogrio can read, write or extend a file and its sidecars.

    For a path that it would misread, this is in a temporary folder of links. New files are moved into place afterwards.
    """
    path = path.absolute()
    if not _MISREAD.search(str(path)):
        yield str(path)
        return
    with tempfile.TemporaryDirectory() as folder:
        if _MISREAD.search(folder):
            raise OSError(f"the temporary folder {folder} has a character such as ! in its path. Set TMPDIR")
        stem = _MISREAD.sub("_", path.stem)
        for file in path.parent.iterdir():
            if file.stem == path.stem:
                Path(folder, stem + file.suffix).symlink_to(file)
        yield str(Path(folder, stem + path.suffix))
        for file in Path(folder).iterdir():
            if not file.is_symlink():
                shutil.move(file, path.with_name(path.stem + file.name.removeprefix(stem)))
