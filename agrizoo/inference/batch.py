"""`predict`: write result files, tables and a report for photos, rasters and folders of them."""

import os
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agrizoo.engines.factory import find_model
from agrizoo.errors import AgrizooError, OutputError, UsageError
from agrizoo.files import FilePath, as_path
from agrizoo.imagery.signatures import PROBABILITIES_SUFFIX
from agrizoo.inference.cluster import Cluster, join_cluster
from agrizoo.inference.jobs import Job, find_jobs, name_outputs
from agrizoo.inference.leaves import is_leaf_model
from agrizoo.inference.predictor import Predictor
from agrizoo.inference.report import report_page
from agrizoo.inference.tables import (
    FIRST_COLUMNS,
    LEAF_TABLE,
    PLOT_TABLE,
    REPORT,
    TABLE,
    UNLIKE_COLUMN,
    Row,
    empty_row,
    is_result,
)
from agrizoo.inference.writers import run_job
from agrizoo.log import log, progress
from agrizoo.results_folder import ResultsFolder, with_suffixes
from agrizoo.store.folder import checksum
from agrizoo.store.names import ModelLike
from agrizoo.writing import file_state

if TYPE_CHECKING:
    from agrizoo.inference.plot_table import PlotTable

PHOTOS_PER_TASK = 8


def predict(
    model: ModelLike | Predictor,
    inputs: FilePath | Sequence[FilePath],
    out: FilePath,
    *,
    plots: FilePath | None = None,
    indices: str | Sequence[str] = (),
    polygons: bool = False,
    probabilities: bool = False,
    ray: str | None = None,
    workers: int | None = None,
    **options: Any,
) -> list[Row]:
    """Write each input's mask or upscaled image, `results.csv` and `report.html`.

    An input that fails does not stop the others. Inputs that an earlier run finished with the same saved model and
    options are skipped. A result that was edited, or that is another input's, is never replaced: the new one then gets
    another name, which is in its row.

    Args:
        model: a `Predictor`, or anything that `Predictor` accepts.
        inputs: photos, rasters, and folders to search.
        out: the folder to write in.
        plots: a file of polygons. Each polygon gets a row in `plots.csv`.
        indices: more vegetation indices for `plots.csv`, such as `gli` or `savi`.
        polygons: also write each raster's classes as a GeoPackage.
        probabilities: also write each input's class probabilities, as a TIFF with a band for each class.
        ray: `auto`, or the address of a Ray cluster whose machines see the same paths.
        workers: the number of Ray workers. By default there is one for each machine.
        **options: passed to `Predictor`.

    Returns:
        The rows of the table: `file`, `output` and `error`, then `<class>_percent` and `<class>_m2`, or `label` and
        `score`. A raster that is checked tile by tile also has `unlike_percent`. An empty cell is None.
    """
    paths = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    found = model if isinstance(model, Predictor) else find_model(model)
    if isinstance(model, Predictor) and (options or ray):
        raise UsageError(
            "--ray needs a model's name." if ray else f"Give {', '.join(options)} to the Predictor itself."
        )
    if (plots or polygons or probabilities) and found.spec.task != "segmentation":
        raise UsageError(
            f"--plots, --polygons and --probabilities need a segmentation model, but this one is for {found.spec.task}."
        )
    if indices and plots is None:
        raise UsageError("--index gives the mean of an index in each plot, so it needs --plots.")
    unnamed = find_jobs([as_path(path) for path in paths], as_path(out), found.spec, polygons, probabilities)
    if all(job.error for job, _ in unnamed):
        raise UsageError("\n".join(job.error for job, _ in unnamed) or "There are no inputs. Give photos or folders.")
    plot_table = None
    if plots is not None:
        from agrizoo.inference.plot_table import PlotTable

        plot_table = PlotTable(as_path(plots), found.spec, [job.raster for job, _ in unnamed if job.raster], indices)
    predictor = found if isinstance(found, Predictor) else Predictor(found, **options)
    if probabilities and predictor.probabilities:
        predictor.probabilities.load()
    if plot_table:
        plot_table.require_indices(predictor)
    with ResultsFolder(as_path(out), "predict", is_result) as folder, ExitStack() as stack:
        folder.require_summaries(TABLE, REPORT)
        if plots:
            folder.require_summaries(PLOT_TABLE)
        if is_leaf_model(found.spec):
            folder.require_summaries(LEAF_TABLE)
        run = _BatchRun(predictor, name_outputs(unnamed, folder), folder, plot_table)
        cluster = None if ray is None else stack.enter_context(join_cluster(ray, workers, model, options))  # type: ignore[arg-type]
        stack.callback(run.write_tables)  # After Ctrl-C, the tables still describe the finished results.
        run.predict_all(cluster, stack.enter_context(progress("Predicting", len(run.jobs))))
    return run.rows


class _BatchRun:
    """The state of one call to `predict`."""

    def __init__(self, predictor: Predictor, jobs: list[Job], folder: ResultsFolder, plots: PlotTable | None) -> None:
        self.predictor, self.jobs, self.folder, self.plots = predictor, jobs, folder, plots
        has_rasters, checked = any(job.raster for job in jobs), predictor.check is not None
        self.empty = dict.fromkeys(FIRST_COLUMNS) | empty_row(predictor.spec, has_rasters, checked)
        if plots and checked:
            plots.empty[UNLIKE_COLUMN] = None
        self.rows: list[Row] = []
        """The rows of the jobs that are done, in the order of `jobs`."""
        self.leaves: dict[tuple[Path, ...], list[Row]] = {}
        """For a leaf model, the rows of `leaves.csv` for the files of each of those jobs."""

    def predict_all(self, cluster: Cluster | None, show: Callable[[float], None]) -> None:
        """Run the jobs that are not finished yet: several photos at a time, and one raster at a time."""
        keys = list(map(self._key, self.jobs))
        known = list(map(self._known_row, self.jobs, keys, strict=True))
        if skipped := sum(bool(row and "error" not in row) for row in known):
            log.info("Skipping %d inputs that were finished with this model and these options.", skipped)
        photos = [self._draft(job) for job, row in zip(self.jobs, known, strict=True) if row is None and not job.raster]
        if cluster:
            tasks = batched(photos, PHOTOS_PER_TASK, strict=False)
            photo_rows = (row for rows in cluster.map(_run_photo_task, tasks) for row in rows)
        else:
            photo_rows = _run_photos(self.predictor, photos)
        with closing(photo_rows):
            for job, key, row in zip(self.jobs, keys, known, strict=True):
                if row is None:
                    if job.raster:
                        draft = self._draft(job)
                        row = run_job(self.predictor, draft, cluster, lambda fraction: show(len(self.rows) + fraction))
                    else:
                        row = next(photo_rows)
                    row = self._commit(job, key, row)
                if job.stem and "output" in row:
                    row = row | {"output": str(job.stem.with_name(row["output"]))}
                row = row | self._measure_plots(job, row)
                if "error" in row:
                    log.error("%s", row["error"])
                if is_leaf_model(self.predictor.spec):
                    leaves = row.pop(LEAF_TABLE, None) or [{"leaf": None}]
                    self.leaves[job.files] = [{"file": job.name} | leaf for leaf in leaves]
                self.rows.append(self.empty | {"file": job.name} | row)
                show(len(self.rows))

    def _key(self, job: Job) -> str | None:
        """Return a checksum of all that a job's results depend on, or None if that cannot be known."""
        if not (self.predictor.fingerprint and job.stem):
            return None
        states = [(path.name, file_state(path)) for path in job.depends_on]
        grid = job.raster and [str(job.raster.grid.crs), job.raster.grid.transform[:6]]
        stem = job.stem.parts[len(self.folder.path.parts) :]
        return checksum(ascii([self.predictor.fingerprint, stem, states, grid]).encode())

    def _known_row(self, job: Job, key: str | None) -> Row | None:
        """Return the row of a job that is finished or cannot be done, or None if it has to run."""
        if job.error:
            return {"error": job.error}
        if (row := self.folder.find_finished(job.files, key, job.optional_outputs)) is None:
            try:
                self._draft(job)
            except OutputError as error:
                return {"error": str(error)}
        return row

    def _draft(self, job: Job) -> Job:
        """Return the job with hidden outputs, so that nothing is replaced if it fails."""
        return replace(job, stem=self.folder.draft(job.stem)) if job.stem and job.suffixes else job

    def _commit(self, job: Job, key: str | None, row: Row) -> Row:
        """Give a job's drafts their names. Return its row, with only the file's name as the `output`."""
        if "error" in row or not job.stem:
            return row
        if "output" in row:
            row = row | {"output": Path(row["output"]).name}
        try:
            independent = with_suffixes(job.stem, [PROBABILITIES_SUFFIX])  # Equal masks can have other probabilities.
            self.folder.commit(job.stem, job.replaces, job.files, key, row, independent)
        except OutputError as error:
            return {"error": str(error)}
        return row

    def _measure_plots(self, job: Job, row: Row) -> Row:
        """Add a job's rows to the plot table. Return a row with an `error` if that fails, or else an empty one."""
        if self.plots:
            try:
                if job.raster and "error" not in row:
                    self.plots.add(job.raster, job.outputs[0], self.predictor)
            except AgrizooError as error:
                return {"error": str(error)}
            finally:
                if job.name not in self.plots.rows:
                    self.plots.add_empty(job.name)
        return {}

    def write_tables(self) -> None:
        """Write the tables and the report for the jobs that are done. Failures alone never replace figures."""
        results, about = list(zip(self.jobs, self.rows, strict=False)), {"model": self.predictor.name}
        failed = {job.files for job, row in results if row["error"]}
        if all(row["error"] for row in self.rows) and (not results or self.folder.has_figures(TABLE)):
            if results:
                log.warning("No input succeeded, so %s still holds the earlier results.", self.folder.path)
            return
        self.folder.write_table(TABLE, {job.files: [row] for job, row in results}, failed, about)
        if plots := self.plots:
            rows = {(*job.files, plots.path): plots.cells(job.name) for job, _ in results}
            self.folder.write_table(PLOT_TABLE, rows, {(*files, plots.path) for files in failed}, about)
        if self.leaves:
            self.folder.write_table(LEAF_TABLE, self.leaves, failed, about)
        leaves = [row for rows in self.leaves.values() for row in rows]
        self.folder.write_summary(REPORT, report_page(self.predictor, results, self.plots, leaves))


def _run_photos(predictor: Predictor, jobs: Sequence[Job]) -> Generator[Row]:
    """Yield each photo's row. While the model runs on some photos, others are read and written."""
    return predictor.map(run_job, jobs, lambda job: job.path)


def _run_photo_task(predictor: Predictor, jobs: Sequence[Job]) -> list[Row]:
    """Return the rows of a few photos, in a worker of a cluster."""
    return list(_run_photos(predictor, jobs))
