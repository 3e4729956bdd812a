"""Decide which images to predict on and where their results go, without overwriting any file of the user's."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, count, islice, takewhile
from pathlib import Path

from agrizoo.bands import RGB
from agrizoo.errors import ImageError
from agrizoo.imagery.raster_files import RasterFiles, find_raster, flight_of, stack_bands
from agrizoo.imagery.search import find_images
from agrizoo.imagery.sidecars import sidecars_of
from agrizoo.imagery.signatures import PROBABILITIES_SUFFIX, is_signed, without_results
from agrizoo.log import log
from agrizoo.results_folder import ResultsFolder, numbered, with_suffixes
from agrizoo.spec import ModelSpec

PHOTO_SUFFIXES = {"segmentation": (".png", ".overlay.jpg"), "classification": (), "superres": (".png", ".tif")}
"""The outputs that a photo may get for each task. An upscaled photo gets only one of its two."""
RASTER_SUFFIXES = dict.fromkeys(PHOTO_SUFFIXES, (".tif", ".preview.jpg")) | {"classification": ()}
POLYGONS_SUFFIX = ".gpkg"
NAMED_CHOICES = 4
"""An input has up to this many stems without a number."""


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
    def depends_on(self) -> list[Path]:
        """The input's files, and all others that change what is read from them."""
        if not self.raster:
            return [self.path, *sidecars_of(self.path)]
        from agrizoo.imagery.rasters import files_read

        with suppress(OSError, ImageError):  # Predicting then gives the error.
            return [file for path in self.files for file in files_read(path, self.raster.driver)]
        return list(self.files)

    @property
    def name(self) -> str:
        return self.raster.name if self.raster else str(self.path)

    @property
    def outputs(self) -> list[Path]:
        return with_suffixes(self.stem, self.suffixes) if self.stem else []

    @property
    def optional_outputs(self) -> list[Path]:
        """The outputs that are written only on request."""
        optional = [suffix for suffix in self.suffixes if suffix in (POLYGONS_SUFFIX, PROBABILITIES_SUFFIX)]
        return with_suffixes(self.stem, optional) if self.stem else []

    @property
    def replaces(self) -> list[Path]:
        """The outputs, and any polygons of an earlier run, which a new mask would outdate."""
        polygons = with_suffixes(self.stem, [POLYGONS_SUFFIX]) if self.stem and self.raster and self.suffixes else []
        return self.outputs + [path for path in polygons if POLYGONS_SUFFIX not in self.suffixes and is_signed(path)]


type Found = tuple[Job, Path]
"""A job that has no stem yet, and its path relative to the folder that was searched."""


def find_jobs(
    inputs: Sequence[Path], out: Path, spec: ModelSpec, polygons: bool = False, probabilities: bool = False
) -> list[Found]:
    """Return a job for each image in `inputs`, and a job with an error for each input that has no image."""
    failed: list[Found] = []
    by_path: dict[str, Found] = {}
    for given in inputs:
        if given.is_dir():
            images = find_images(given, masks=True)
            found = [(path, path.relative_to(given)) for path in without_results(images, out)]
            cause = "it holds only the results of earlier runs" if images else "it holds no images"
        else:
            found, cause = [(given, Path(given.name))] if given.exists() else [], "no such file or folder"
        if not found:
            failed.append((Job(given, error=f"{given}: {cause}."), given))
        for path, relative in found:
            job = Job(path, find_raster(path))
            by_path.setdefault(os.path.abspath(path), (job, relative))  # noqa: PTH100 - keeps links
    jobs = []
    for job, relative in _group_band_files(list(by_path.values()), spec.bands):
        suffixes = (RASTER_SUFFIXES if job.raster else PHOTO_SUFFIXES)[spec.task]
        if polygons and job.raster:
            suffixes += (POLYGONS_SUFFIX,)
        if probabilities:
            suffixes += (PROBABILITIES_SUFFIX,)
        jobs.append((replace(job, suffixes=suffixes), relative))
    return jobs + failed


def name_outputs(found: Sequence[Found], folder: ResultsFolder) -> list[Job]:
    """Give each job the first stem that no other input uses, and whose files replace only its own earlier results.

    That is the input's stem, or else its full name, or else as much of its path as makes it unique, or else its stem
    with a number.
    """
    wanted = [(job, relative) for job, relative in found if not job.error]
    real_inputs = {_casefolded(path.resolve()) for job, _ in wanted for path in job.files}
    paths = [Path(os.path.abspath(job.path)).with_name(name.name).parts for job, name in wanted]  # noqa: PTH100
    folders_by_depth = zip(*(parts[:-1] for parts in paths), strict=False)
    common = len(list(takewhile(lambda folders: len(set(folders)) == 1, folders_by_depth)))

    def is_free(job: Job) -> bool:
        assert job.stem
        if any(os.path.lexists(path) and _casefolded(path.resolve()) in real_inputs for path in job.replaces):
            return False
        return not job.suffixes or folder.can_write(job.stem, job.replaces, job.files)

    def choices(job: Job, relative: Path, longer: Path) -> Iterator[Job]:
        stem = relative.with_suffix("")
        names = [stem, relative, longer.with_suffix(""), longer]
        if job.path.name in folder.input_names(folder.path / stem):  # The extension would not tell them apart.
            names = names[::2]
        every = chain(dict.fromkeys(names), islice(numbered(stem), 1, None))
        return (replace(job, stem=folder.path / name) for name in every)

    options = [
        filter(is_free, choices(job, relative, Path(*parts[max(1, common) :])))
        for parts, (job, relative) in zip(paths, wanted, strict=True)
    ]
    chosen = _resolve_collisions(options)
    for job, (_, relative) in zip(chosen, wanted, strict=True):
        usual = folder.path / relative.with_suffix("")
        if job.stem and job.stem != usual and not is_free(replace(job, stem=usual)):
            folder.warn_of_other_name(usual, job.stem, job.files)
    named = iter(chosen)
    return [job if job.error else next(named) for job, _ in found]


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


def _resolve_collisions(options: Sequence[Iterator[Job]]) -> list[Job]:
    """Return each input's first option whose outputs no other input uses. The options never end."""
    chosen = [next(jobs) for jobs in options]
    for attempt in count():
        outputs = [list(map(_casefolded, job.outputs)) for job in chosen]
        users = defaultdict(list)
        for index, names in enumerate(outputs):
            for name in names:
                users[name].append(index)
        # All who share a name move on together. Names that differ only in case never part, so later the first stays.
        first = int(attempt >= NAMED_CHOICES)
        collisions = {index for indices in users.values() if len(indices) > 1 for index in indices[first:]}
        if not collisions:
            break
        for index in collisions:
            chosen[index] = next(options[index])
    return chosen


def _casefolded(path: Path) -> str:
    """Return a key that ignores letter case, as Windows, macOS and memory cards do."""
    return str(path).casefold()
