"""Which images to predict on, and where each one's results go, so that nothing of the user's is overwritten."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from agrizoo.imagery.drawing import is_ours
from agrizoo.imagery.search import find_images
from agrizoo.inference import outputs


@dataclass(frozen=True)
class Job:
    source: Path
    stem: Path | None = None
    """The path of its outputs, without their endings. None if there is a `problem`."""
    problem: str = ""


def plan(inputs: Sequence[Path], out: Path, task: str) -> list[Job]:
    """A job for each image among `inputs`, and one with a problem for each input that gives none."""
    sources: dict[str, tuple[Path, Path]] = {}
    failed = []
    for given in inputs:
        if given.is_dir():
            found = [(path, path.relative_to(given)) for path in _without_results(find_images(given), out)]
        else:
            found = [(given, Path(given.name))] if given.exists() else []
        if not found:
            failed.append(
                Job(given, problem=f"{given}: {'it holds no images' if given.is_dir() else 'no such file or folder'}.")
            )
        for path, relative in found:
            sources.setdefault(os.path.abspath(path), (path, relative))  # noqa: PTH100 - links stay as they are

    # In order of preference: the stem, the whole name, and then as much of the path as tells the inputs apart.
    paths = [Path(source).parts for source in sources]
    shared = len(os.path.commonprefix([parts[:-1] for parts in paths]))  # noqa: RUF071 - of parts, not characters
    real_inputs = {_folded(Path(source).resolve()) for source in sources}
    choices = []
    for parts, (_, relative) in zip(paths, sources.values(), strict=True):
        longer = Path(*parts[max(1, shared) :])
        names = dict.fromkeys([relative.with_suffix(""), relative, longer.with_suffix(""), longer])
        choices.append([out / name for name in names])
    stems = _settle(choices, real_inputs, task)
    return [
        Job(
            path, stem, "" if stem else f"{path}: its results would replace other files in {out}. Choose another --out."
        )
        for (path, _), stem in zip(sources.values(), stems, strict=True)
    ] + failed


def _without_results(paths: list[Path], out: Path) -> list[Path]:
    """Pass over the results of an earlier run, where `out` lies among the inputs."""
    real_out = out.resolve()
    inside = {parent: parent.resolve().is_relative_to(real_out) for parent in {path.parent for path in paths}}
    return [path for path in paths if not (inside[path.parent] and is_ours(path))]


def _settle(choices: list[list[Path]], real_inputs: set[str], task: str) -> list[Path | None]:
    """Each input's first choice that no other input has, and that replaces only results of an earlier run."""

    def is_free(stem: Path) -> bool:
        existing = [path for path in outputs.paths(stem, task) if os.path.lexists(path)]
        return all(is_ours(path) and _folded(path.resolve()) not in real_inputs for path in existing)

    remaining = [filter(is_free, stems) for stems in choices]
    chosen = [next(stems, None) for stems in remaining]
    while True:
        uses = Counter(_folded(stem) for stem in chosen if stem)
        clashes = [index for index, stem in enumerate(chosen) if stem and uses[_folded(stem)] > 1]
        if not clashes:
            return chosen
        for index in clashes:
            chosen[index] = next(remaining[index], None)


def _folded(path: Path) -> str:
    """Windows, macOS and memory cards do not tell letter cases apart."""
    return str(path).casefold()
