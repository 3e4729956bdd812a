"""Which images to predict on, and where each one's results go, so that nothing of the user's is overwritten."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from agrizoo.bands import RGB
from agrizoo.errors import ImageError
from agrizoo.imagery.render import is_ours
from agrizoo.imagery.sources import RasterSource, find_images, find_mosaic, flight_of, stack
from agrizoo.inference import writers
from agrizoo.log import log
from agrizoo.spec import ModelSpec


@dataclass(frozen=True)
class Job:
    source: Path
    mosaic: RasterSource | None = None
    """None for a photo."""
    stem: Path | None = None
    """The path of its outputs, without their `endings`. None if there is a `problem`."""
    endings: tuple[str, ...] = ()
    problem: str = ""

    @property
    def files(self) -> tuple[Path, ...]:
        return self.mosaic.files if self.mosaic else (self.source,)

    @property
    def name(self) -> str:
        return self.mosaic.name if self.mosaic else str(self.source)

    @property
    def outputs(self) -> list[Path]:
        return writers.paths(self.stem, self.endings) if self.stem else []


type Found = tuple[Job, Path]
"""A job without a stem, and its name within the folder that was searched."""


def plan(inputs: Sequence[Path], out: Path, spec: ModelSpec, polygons: bool = False) -> list[Job]:
    """A job for each image among `inputs`, and one with a problem for each input that gives none."""
    sources: dict[str, Found] = {}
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
            sources.setdefault(os.path.abspath(path), (Job(path, find_mosaic(path)), relative))  # noqa: PTH100 - links stay
    real_inputs = {_folded(Path(source).resolve()) for source in sources}
    wanted = _by_flight(list(sources.values()), spec.bands)

    # In order of preference: the stem, the whole name, and then as much of the path as tells the inputs apart.
    paths = [Path(os.path.abspath(job.source)).with_name(name.name).parts for job, name in wanted]  # noqa: PTH100
    shared = len(os.path.commonprefix([parts[:-1] for parts in paths]))  # noqa: RUF071 - of parts, not characters
    choices = []
    for parts, (job, relative) in zip(paths, wanted, strict=True):
        longer = Path(*parts[max(1, shared) :])
        names = dict.fromkeys([relative.with_suffix(""), relative, longer.with_suffix(""), longer])
        endings = writers.endings(spec.task, bool(job.mosaic)) + (writers.POLYGONS,) * bool(polygons and job.mosaic)
        choices.append([] if job.problem else [replace(job, stem=out / name, endings=endings) for name in names])
    no_room = f"its results would replace other files in {out}. Choose another --out."
    return [
        chosen or replace(job, problem=job.problem or f"{job.source}: {no_room}")
        for (job, _), chosen in zip(wanted, _resolve_collisions(choices, real_inputs), strict=True)
    ] + failed


def _without_results(paths: list[Path], out: Path) -> list[Path]:
    """Pass over the results of an earlier run, where `out` lies among the inputs."""
    real_out = out.resolve()
    inside = {parent: parent.resolve().is_relative_to(real_out) for parent in {path.parent for path in paths}}
    return [path for path in paths if not (inside[path.parent] and is_ours(path))]


def _by_flight(found: list[Found], needed: tuple[str, ...]) -> list[Found]:
    """With a flight's files of single bands as one job. Of that and its colour mosaic, the better suited is kept."""
    flights: dict[object, list[Found]] = defaultdict(list)
    for job, name in found:
        flights[flight_of(job.source) if job.mosaic else job.source.parts].append((job, name))
    jobs = []
    for members in flights.values():
        bands = [(job.mosaic, name) for job, name in members if job.mosaic and job.mosaic.file_bands]
        others = [(job, name) for job, name in members if not (job.mosaic and job.mosaic.file_bands)]
        if len(bands) < 2:
            jobs += members
        elif others and set(needed) <= set(RGB):
            log.info("Using %s, and not the files of single bands beside it.", others[0][0].source)
            jobs += others
        else:
            jobs.append(_stacked([mosaic for mosaic, _ in bands], bands[0][1]))
            if others:
                log.info("Using the files of single bands, and not %s.", others[0][0].source)
    return jobs


def _stacked(parts: list[RasterSource], name: Path) -> Found:
    source, name = parts[0].files[0], name.with_name(f"{flight_of(name).name}.bands")
    try:
        return Job(source, stack(parts)), name
    except ImageError as error:
        return Job(source, problem=str(error)), name


def _resolve_collisions(choices: list[list[Job]], real_inputs: set[str]) -> list[Job | None]:
    """Each input's first choice that no other input has, and that replaces only results of an earlier run."""

    def is_free(job: Job) -> bool:
        existing = [path for path in job.outputs if os.path.lexists(path)]
        return all(is_ours(path) and _folded(path.resolve()) not in real_inputs for path in existing)

    remaining = [filter(is_free, jobs) for jobs in choices]
    chosen = [next(jobs, None) for jobs in remaining]
    while True:
        names = [list(map(_folded, job.outputs)) if job else [] for job in chosen]
        uses = Counter(name for each in names for name in each)
        clashes = [index for index, each in enumerate(names) if any(uses[name] > 1 for name in each)]
        if not clashes:
            return chosen
        for index in clashes:
            chosen[index] = next(remaining[index], None)


def _folded(path: Path) -> str:
    """Windows, macOS and memory cards do not tell letter cases apart."""
    return str(path).casefold()
