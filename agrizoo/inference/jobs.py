"""Decide which images to predict on and where their results go, without overwriting any file of the user's."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

from agrizoo.bands import RGB
from agrizoo.errors import ImageError
from agrizoo.imagery.sources import RasterFiles, find_images, find_raster, flight_of, stack_bands
from agrizoo.inference.manifest import Manifest, is_signed
from agrizoo.log import log
from agrizoo.spec import ModelSpec

PHOTO_SUFFIXES = {"segmentation": (".png", ".overlay.jpg"), "classification": (), "superres": (".png", ".tif")}
"""The outputs that a photo may get for each task. An upscaled photo gets only one of its two."""
RASTER_SUFFIXES = dict.fromkeys(PHOTO_SUFFIXES, (".tif", ".preview.jpg")) | {"classification": ()}
POLYGONS_SUFFIX = ".gpkg"


@dataclass(frozen=True)
class Job:
    """One input of `predict`, and the paths of its outputs."""

    path: Path
    raster: RasterFiles | None = None
    """None for a photo."""
    stem: Path | None = None
    """The path of the outputs, without their `suffixes`. It is None if there is an `error`."""
    suffixes: tuple[str, ...] = ()
    error: str = ""

    @property
    def files(self) -> tuple[Path, ...]:
        return self.raster.files if self.raster else (self.path,)

    @property
    def name(self) -> str:
        return self.raster.name if self.raster else str(self.path)

    @property
    def outputs(self) -> list[Path]:
        return [self.stem.with_name(self.stem.name + suffix) for suffix in self.suffixes] if self.stem else []


type Found = tuple[Job, Path]
"""A job that has no stem yet, and its path relative to the folder that was searched."""


def plan(inputs: Sequence[Path], manifest: Manifest, spec: ModelSpec, polygons: bool = False) -> list[Job]:
    """Return a job for each image in `inputs`, and a job with an error for each input that has no image."""
    out, failed = manifest.out, []
    by_path: dict[str, Found] = {}
    for given in inputs:
        if given.is_dir():
            found = [(path, path.relative_to(given)) for path in _without_results(find_images(given), out)]
        else:
            found = [(given, Path(given.name))] if given.exists() else []
        if not found:
            cause = "it holds no images" if given.is_dir() else "no such file or folder"
            failed.append(Job(given, error=f"{given}: {cause}."))
        for path, relative in found:
            by_path.setdefault(os.path.abspath(path), (Job(path, find_raster(path)), relative))  # noqa: PTH100 - keeps links
    real_inputs = {_casefolded(Path(path).resolve()) for path in by_path}
    wanted = _group_band_files(list(by_path.values()), spec.bands)

    # An output is named after the input's stem, or else its full name, or else as much of its path as makes it unique.
    paths = [Path(os.path.abspath(job.path)).with_name(name.name).parts for job, name in wanted]  # noqa: PTH100
    folders_by_depth = zip(*(parts[:-1] for parts in paths), strict=False)
    common = len(list(takewhile(lambda folders: len(set(folders)) == 1, folders_by_depth)))
    choices = []
    for parts, (job, relative) in zip(paths, wanted, strict=True):
        longer = Path(*parts[max(1, common) :])
        names = dict.fromkeys([relative.with_suffix(""), relative, longer.with_suffix(""), longer])
        suffixes = (RASTER_SUFFIXES if job.raster else PHOTO_SUFFIXES)[spec.task]
        if polygons and job.raster:
            suffixes += (POLYGONS_SUFFIX,)
        choices.append([] if job.error else [replace(job, stem=out / name, suffixes=suffixes) for name in names])
    no_name = f"its results would replace other files in {out}. Choose another --out."
    return [
        chosen or replace(job, error=job.error or f"{job.path}: {no_name}")
        for (job, _), chosen in zip(wanted, _resolve_collisions(choices, real_inputs, manifest), strict=True)
    ] + failed


def _without_results(paths: list[Path], out: Path) -> list[Path]:
    """Remove the results of earlier runs from the paths that a search found inside `out`."""
    real_out = out.resolve()
    inside = {parent: parent.resolve().is_relative_to(real_out) for parent in {path.parent for path in paths}}
    return [path for path in paths if not (inside[path.parent] and is_signed(path))]


def _group_band_files(found: list[Found], needed: tuple[str, ...]) -> list[Found]:
    """Make one job from the band files of each flight. If it also has an RGB file, keep what suits the model."""
    flights: dict[object, list[Found]] = defaultdict(list)
    for job, name in found:
        flights[flight_of(job.path) if job.raster else job.path.parts].append((job, name))
    jobs = []
    for members in flights.values():
        bands = [(job.raster, name) for job, name in members if job.raster and job.raster.file_bands]
        others = [(job, name) for job, name in members if not (job.raster and job.raster.file_bands)]
        if len(bands) < 2:
            jobs += members
        elif others and set(needed) <= set(RGB):
            log.info("Using %s, and not the single-band files beside it.", others[0][0].path)
            jobs += others
        else:
            jobs.append(_stacked_job([raster for raster, _ in bands], bands[0][1]))
            if others:
                log.info("Using the single-band files, and not %s.", others[0][0].path)
    return jobs


def _stacked_job(parts: list[RasterFiles], name: Path) -> Found:
    path, name = parts[0].files[0], name.with_name(f"{flight_of(name).name}.bands")
    try:
        return Job(path, stack_bands(parts)), name
    except ImageError as error:
        return Job(path, error=str(error)), name


def _resolve_collisions(choices: list[list[Job]], real_inputs: set[str], manifest: Manifest) -> list[Job | None]:
    """Return each input's first choice of outputs that no other input uses, and that replaces only earlier results."""

    def is_free(job: Job) -> bool:
        existing = [path for path in job.outputs if os.path.lexists(path)]
        return all(manifest.may_write(path) and _casefolded(path.resolve()) not in real_inputs for path in existing)

    remaining = [filter(is_free, jobs) for jobs in choices]
    chosen = [next(jobs, None) for jobs in remaining]
    while True:
        outputs = [list(map(_casefolded, job.outputs)) if job else [] for job in chosen]
        uses = Counter(name for names in outputs for name in names)
        collisions = [index for index, names in enumerate(outputs) if any(uses[name] > 1 for name in names)]
        if not collisions:
            return chosen
        for index in collisions:
            chosen[index] = next(remaining[index], None)


def _casefolded(path: Path) -> str:
    """Return a key that ignores letter case, as Windows, macOS and memory cards do."""
    return str(path).casefold()
