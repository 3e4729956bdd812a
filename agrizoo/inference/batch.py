"""`predict`: write result files, tables and a report for photos, rasters and folders of them."""

import os
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from itertools import batched
from typing import TYPE_CHECKING, Any

from agrizoo.engines.factory import find_model
from agrizoo.errors import AgrizooError, UsageError
from agrizoo.files import FilePath, as_path
from agrizoo.inference.cluster import Cluster, join_cluster
from agrizoo.inference.jobs import Job, plan
from agrizoo.inference.manifest import PLOT_TABLE, REPORT, TABLE, Manifest
from agrizoo.inference.predictor import Predictor
from agrizoo.inference.report import write_report
from agrizoo.inference.tables import FIRST_COLUMNS, UNLIKE_COLUMN, Row, empty_row, write_table
from agrizoo.inference.writers import run_job
from agrizoo.log import log, progress
from agrizoo.store.names import ModelLike
from agrizoo.writing import remove_abandoned, require_writable

if TYPE_CHECKING:
    from agrizoo.inference.plot_table import PlotTable

PHOTOS_PER_TASK = 8


def predict(
    model: ModelLike | Predictor,
    inputs: FilePath | Sequence[FilePath],
    out: FilePath,
    *,
    plots: FilePath | None = None,
    polygons: bool = False,
    ray: str | None = None,
    workers: int | None = None,
    **options: Any,
) -> list[Row]:
    """Write each input's mask or upscaled image, `results.csv` and `report.html`.

    An input that fails does not stop the others. Inputs that an earlier run finished with the same saved model and
    options are skipped.

    Args:
        model: a `Predictor`, or anything that `Predictor` accepts.
        inputs: photos, rasters, and folders to search.
        out: the folder to write in.
        plots: a file of polygons. Each polygon gets a row in `plots.csv`.
        polygons: also write each raster's classes as a GeoPackage.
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
    if (plots or polygons) and found.spec.task != "segmentation":
        raise UsageError(f"--plots and --polygons need a segmentation model, but this one is for {found.spec.task}.")
    manifest = Manifest(as_path(out))
    jobs = plan([as_path(path) for path in paths], manifest, found.spec, polygons)
    if not any(job.stem for job in jobs):
        raise UsageError("\n".join(job.error for job in jobs) or "There are no inputs. Give photos or folders.")
    plot_table = None
    if plots is not None:
        from agrizoo.inference.plot_table import PlotTable

        plot_table = PlotTable(as_path(plots), found.spec, [job.raster for job in jobs if job.raster])
    run = _BatchRun(found if isinstance(found, Predictor) else Predictor(found, **options), jobs, manifest, plot_table)
    with ExitStack() as stack:
        cluster = None if ray is None else stack.enter_context(join_cluster(ray, workers, model, options))  # type: ignore[arg-type]
        stack.callback(run.write_tables)  # After Ctrl-C, the tables still describe the finished results.
        run.predict_all(cluster, stack.enter_context(progress("Predicting", len(jobs))))
    return run.rows


class _BatchRun:
    """The state of one call to `predict`."""

    def __init__(self, predictor: Predictor, jobs: list[Job], manifest: Manifest, plots: PlotTable | None) -> None:
        out = manifest.out
        require_writable(out)
        summaries = [out / TABLE, out / REPORT, *([out / PLOT_TABLE] if plots else [])]
        manifest.require_may_write(*summaries)
        manifest.add_paths(summaries + [path for job in jobs for path in job.outputs])
        for folder in {job.stem.parent for job in jobs if job.stem} - {out}:
            remove_abandoned(folder)
        self.predictor, self.jobs, self.manifest, self.plots = predictor, jobs, manifest, plots
        has_rasters, checked = any(job.raster for job in jobs), predictor.check is not None
        self.empty = dict.fromkeys(FIRST_COLUMNS) | empty_row(predictor.spec, has_rasters, checked)
        if plots and checked:
            plots.empty[UNLIKE_COLUMN] = None
        self.rows: list[Row] = []
        """The rows of the jobs that are done, in the order of `jobs`."""

    def predict_all(self, cluster: Cluster | None, show: Callable[[float], None]) -> None:
        """Run the jobs that are not finished yet: several photos at a time, and one raster at a time."""
        fingerprint = self.predictor.fingerprint
        known = [
            {"error": job.error} if job.error else self.manifest.find_finished(job, fingerprint) for job in self.jobs
        ]
        if skipped := sum(bool(row and "error" not in row) for row in known):
            log.info("Skipping %d inputs that were finished with this model and these options.", skipped)
        photos = [job for job, row in zip(self.jobs, known, strict=True) if row is None and not job.raster]
        if cluster:
            tasks = batched(photos, PHOTOS_PER_TASK, strict=False)
            photo_rows = (row for rows in cluster.map(_run_photo_task, tasks) for row in rows)
        else:
            photo_rows = _run_photos(self.predictor, photos)
        with closing(photo_rows):
            for job, row in zip(self.jobs, known, strict=True):
                if row is None:
                    if job.raster:
                        row = run_job(self.predictor, job, cluster, lambda fraction: show(len(self.rows) + fraction))
                    else:
                        row = next(photo_rows)
                    if "error" not in row:
                        self.manifest.add_finished(job, fingerprint, row)
                row = row | self._measure_plots(job, row)
                if "error" in row:
                    log.error("%s", row["error"])
                self.rows.append(self.empty | {"file": job.name} | row)
                show(len(self.rows))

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
        """Write the tables and the report for the jobs that are done."""
        if self.rows:
            out = self.manifest.out
            write_table(self.rows, out / TABLE)
            if self.plots:
                self.plots.write(out / PLOT_TABLE)
            write_report(out / REPORT, self.predictor, list(zip(self.jobs, self.rows, strict=False)), self.plots)


def _run_photos(predictor: Predictor, jobs: Sequence[Job]) -> Generator[Row]:
    """Yield each photo's row. While the model runs on some photos, others are read and written."""
    return predictor.map(run_job, jobs, lambda job: job.path)


def _run_photo_task(predictor: Predictor, jobs: Sequence[Job]) -> list[Row]:
    """Return the rows of a few photos, in a worker of a cluster."""
    return list(_run_photos(predictor, jobs))
