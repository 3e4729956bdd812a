"""The layout of a labelled folder: its splits, and which label file belongs to which image."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from agrizoo.datasets.examples import EVERYTHING
from agrizoo.datasets.image_names import as_split, as_uploaded, before_upload
from agrizoo.errors import DatasetError
from agrizoo.imagery.search import find_images
from agrizoo.log import log
from agrizoo.text import composed

_IMAGES = ("images", "image", "imgs", "img", "jpegimages")
_MASKS = ("masks", "mask", "segmentationclasspng", "segmentationclass")
_LABELS = (*_MASKS, "labels", "label", "annotations", "ann", "gt", "json", "jsons")
MASK_SUFFIX = re.compile(r"[_.-](mask|label|gt|seg)$", re.IGNORECASE)
_NOT_DATA = re.compile(r"(\.|readme|licen[cs]e).*|.+\.(zip|tar|gz|md|pdf|db|ini)", re.IGNORECASE)
_IMAGE_SUFFIX = re.compile(r"\.(jpe?g|png|tiff?)$")


class Split(NamedTuple):
    images: Path
    labels: Path
    """The folder of labels. It is the same as `images` if the labels are next to their images."""


def split_name(name: str) -> str:
    return as_split(name) or name.lower()


def unwrapped(root: Path) -> Path:
    """Return the folder that a dataset really starts in. Unpacking an archive often adds one around it."""
    folders = subfolders(root)
    if len(folders) != 1 or any(as_split(name) or name in (*_IMAGES, *_LABELS) for name in folders):
        return root
    if any(path.is_file() and not _NOT_DATA.fullmatch(path.name) for path in root.iterdir()):
        return root
    [inner] = folders.values()
    return root if inner.is_symlink() else unwrapped(inner)


def find_splits(root: Path) -> dict[str, Split]:
    """Find splits laid out as `val`, `val/images` or `images/val`. A dataset without any has one, called `all`.

    A split that holds no images does not count.
    """
    folders = subfolders(root)
    found = _with_images(
        [
            (name, Split(folder, folders[f"{name}annot"]) if f"{name}annot" in folders else _split(folder))  # CamVid
            for name, folder in folders.items()
            if as_split(name) or f"{name}annot" in folders or _split(folder).labels != folder
        ]
    )
    top_level = _split(root)
    inner = subfolders(top_level.images) if top_level.images != root else {}
    labels = {split_name(name): folder for name, folder in subfolders(top_level.labels).items()}
    nested = [(name, Split(folder, labels.get(split_name(name), folder))) for name, folder in inner.items()]
    if all(map(as_split, inner)) and (nested := _with_images(nested)):
        found += nested
    elif not found or (top_level.images != root and find_images(top_level.images)):
        found.append(("train" if found else EVERYTHING, top_level))
    splits: dict[str, Split] = {}
    for name, split in found:
        if (first := splits.setdefault(split_name(name), split)) != split:
            raise DatasetError(f"{first.images} and {split.images} are both the {split_name(name)} split. Keep one.")
    return splits


def _with_images(splits: list[tuple[str, Split]]) -> list[tuple[str, Split]]:
    kept = []
    for name, split in splits:
        if find_images(split.images) or find_images(split.labels, masks=True):
            kept.append((name, split))
        else:
            log.info("%s holds no images, so it is not a split.", split.images)
    return kept


def _split(folder: Path) -> Split:
    folders = subfolders(folder)
    images = next((folders[name] for name in _IMAGES if name in folders), folder)
    return Split(images, next((folders[name] for name in _LABELS if name in folders), images))


def subfolders(parent: Path) -> dict[str, Path]:
    folders = (path for path in sorted(parent.iterdir()) if path.is_dir())
    return {path.name.lower(): path for path in folders if not path.name.startswith((".", "__MACOSX", "@eaDir"))}


def pair_up(
    split: Split,
    images: Iterable[Path],
    labels: Iterable[Path],
    noun: str,
    optional: bool = False,
    only: frozenset[Path] | None = None,
) -> dict[Path, Path | None]:
    """Pair `images/a/x.jpg` with `labels/a/x.png` or `x_mask.png`, and report each file without exactly one match.

    If `optional` is true, an image may have no label. `noun` is what the errors call a label file. With `only`, all
    other images and their labels are left out.
    """
    image_files, label_files = _by_stem(split.images, images), defaultdict[str, list[Path]](list)
    by_upload = {as_uploaded(stem): stem for stem in image_files}
    for stem, paths in _by_stem(split.labels, labels).items():
        bare = _IMAGE_SUFFIX.sub("", MASK_SUFFIX.sub("", stem))
        choices = (stem, bare, by_upload.get(before_upload(bare) or "", bare))
        label_files[next(filter(image_files.__contains__, choices), bare)] += paths
    if only is not None:
        image_files = _by_stem(split.images, only)
        label_files = defaultdict(list, {stem: label_files[stem] for stem in image_files})
    problems = []
    for stem in sorted(image_files.keys() | label_files.keys()):
        found = image_files[stem] + label_files[stem]
        if len(image_files[stem]) > 1 or len(label_files[stem]) > 1:
            problems.append(f"{', '.join(map(str, found))}: these share a name. Keep one image and one {noun}.")
        elif not image_files[stem] or not (label_files[stem] or optional):
            missing = noun if image_files[stem] else "image"
            problems.append(f"{found[0]}: it has no {missing} of the same name. Add one, or remove this file.")
    if problems or not image_files:
        raise DatasetError("\n".join(problems) or f"{split.images} holds no images.")
    return {image_files[stem][0]: next(iter(label_files[stem]), None) for stem in sorted(image_files)}


def _by_stem(folder: Path, paths: Iterable[Path]) -> defaultdict[str, list[Path]]:
    files = defaultdict(list)
    for path in paths:
        files[composed(path.relative_to(folder).with_suffix("").as_posix()).casefold()].append(path)
    return files


def find_file(root: Path, *names: str) -> Path | None:
    """Find the first of `names` in a dataset. If `root` is a single split, its parent folder is searched too."""
    folders = [root, root.resolve().parent] if as_split(root.resolve().name) else [root]
    folders += [folder for name, folder in subfolders(root).items() if as_split(name) or name in _LABELS]
    for folder in folders:
        files = {path.name.lower(): path for path in folder.iterdir()}
        if name := next((name for name in names if name in files), None):
            return files[name]
    return None
