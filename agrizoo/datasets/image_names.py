"""Finding the image that a label file or a split list names. Tools rename uploads, and write their own paths."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

from agrizoo.errors import ImageError
from agrizoo.text import composed

_SPLIT = re.compile(r"(?:(train)(?:ing)?|(val)(?:id|idation)?|(test)(?:ing)?)(?:[_ -]?(?:\d{4}|set))?", re.IGNORECASE)
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")


def as_split(name: str) -> str | None:
    """Return `train`, `val` or `test` if the name is a usual spelling of one of them, and None otherwise."""
    match = _SPLIT.fullmatch(name)
    return match[match.lastindex or 0].lower() if match else None


def as_uploaded(name: str) -> str:
    """Return a file's name in lower case, without the characters that Label Studio changes in an upload."""
    return re.sub(r"[^\w./-]", "", composed(name).casefold().replace(" ", "_"))


def before_upload(name: str) -> str | None:
    """Return `as_uploaded` of the original name, if this name has the prefix that Label Studio adds."""
    prefix = _UPLOAD_PREFIX.match(name)
    return prefix and as_uploaded(unquote(name[prefix.end() :]))


class ImageIndex:
    """The images of a dataset, to be looked up by the end of a path, with or without its extension."""

    def __init__(self, root: Path, images: Iterable[Path]) -> None:
        self._root = root
        self._by_name, self._by_stem, self._by_upload = (defaultdict[str, list[Path]](list) for _ in range(3))
        for path in images:
            self._by_name[composed(path.name).casefold()].append(path)
            self._by_stem[composed(path.stem).casefold()].append(path)
            self._by_upload[as_uploaded(path.name)].append(path)

    def candidates(self, name: str) -> list[Path]:
        """Return the images that have the file name at the end of a path."""
        last = _parts(name)[-1]
        return self._by_name.get(last) or self._by_stem.get(last) or self._by_upload.get(before_upload(last) or "", [])

    def find(self, name: str, file: Path, split: str) -> Path:
        """Return the image that fits a name best. `file` is where the name was read, as a part of `split`."""
        folders = _parts(name)[:-1]

        def match_quality(path: Path) -> tuple[int, bool, bool, bool]:
            own = _parts(path.relative_to(self._root).as_posix())[:-1]
            shared = max((count for count in range(1, len(own) + 1) if own[-count:] == folders[-count:]), default=0)
            return shared, split in map(as_split, own), path.is_relative_to(file.parent), "images" in own

        if not (found := self.candidates(name)):
            raise ImageError(
                f"{file}: its image {name} is not under {self._root}. Add it, or remove it from that file."
            )
        best, *others = sorted(found, key=match_quality, reverse=True)
        if others and match_quality(others[0]) == match_quality(best):
            raise ImageError(f"{file}: its image {name} could be {best} or {others[0]}. Keep one.")
        return best


def _parts(name: str) -> list[str]:
    """Split a path of any system, or a Label Studio address such as `/data/local-files/?d=a/x.jpg`."""
    if "?d=" in name:
        name = unquote(name.partition("?d=")[2])
    elif "://" in name:
        name = unquote(name.partition("?")[0])
    return re.split(r"[\\/]", composed(name).casefold())
