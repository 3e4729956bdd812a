"""`predict`: result files, tables and a report, for photos, rasters and folders of them."""

import os
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agrizoo.engines.factory import find_model
from agrizoo.errors import AgrizooError, UsageError
from agrizoo.files import FilePath, as_path
from agrizoo.inference import report
from agrizoo.inference.cluster import Cluster, join_cluster
from agrizoo.inference.jobs import Job, plan
from agrizoo.inference.manifest import Manifest
from agrizoo.inference.predictor import Predictor
from agrizoo.inference.tables import FIRST_COLUMNS, PLOT_COLUMNS, Row, empty_row, require_replaceable, write_table
from agrizoo.inference.writers import write_result
from agrizoo.log import log, progress
from agrizoo.store.names import ModelLike
from agrizoo.writing import remove_abandoned, require_writable

if TYPE_CHECKING:
    from agrizoo.inference.plot_table import PlotTable

TABLE, PLOT_TABLE, REPORT = "results.csv", "plots.csv", "report.html"
PHOTOS_A_TASK = 8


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
    """Write each input's mask or enlargement, `results.csv` and `report.html`. One that fails stops no other.

    Inputs that an earlier run finished, with the same saved model and options, are skipped.

    Args:
        model: a `Predictor`, or what one is made from.
        inputs: photos, rasters, and folders to search.
        out: the folder to write in.
        plots: a file of polygons, each of which gets a row in `plots.csv`.
        polygons: also write each raster's classes as a GeoPackage.
        ray: `auto`, or the address of a Ray cluster whose machines see the same paths.
        workers: how many to start there. By default, one for each machine.
        **options: go to `Predictor`.

    Returns:
        The rows of the table: `file`, `output` and `error`, then `<class>_percent` and `<class>_m2`, or `label` and
        `score`. An empty cell is None.
    """
    out = as_path(out)
    paths = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    found = model if isinstance(model, Predictor) else find_model(model)
    if isinstance(model, Predictor) and (options or ray):
        raise UsageError(
            "--ray needs a model's name." if ray else f"Give {', '.join(options)} to the Predictor itself."
        )
    if (plots or polygons) and found.spec.task != "segmentation":
        raise UsageError(f"--plots and --polygons need a segmentation network, and this is for {found.spec.task}.")
    jobs = plan([as_path(path) for path in paths], out, found.spec, polygons)
    if not any(job.stem for job in jobs):
        raise UsageError("\n".join(job.problem for job in jobs) or "There are no inputs. Give photos or folders.")
    table = None
    if plots is not None:
        from agrizoo.inference.plot_table import PlotTable

        table = PlotTable(as_path(plots), found.spec, [job.mosaic for job in jobs if job.mosaic])
        require_replaceable(out / PLOT_TABLE, PLOT_COLUMNS)
    batch = _BatchRun(found if isinstance(found, Predictor) else Predictor(found, **options), jobs, out, table)
    with ExitStack() as stack:
        cluster = None if ray is None else stack.enter_context(join_cluster(ray, workers, model, options))  # type: ignore[arg-type]
        stack.callback(batch.write_tables)  # After Ctrl-C, they still describe the results that were finished.
        batch.run(cluster, stack.enter_context(progress("Predicting", len(jobs))))
    return [row for _, row in batch.finished()]


class _BatchRun:
    def __init__(self, predictor: Predictor, jobs: list[Job], out: Path, plots: PlotTable | None) -> None:
        require_writable(out)
        require_replaceable(out / TABLE, FIRST_COLUMNS)
        report.require_replaceable(out / REPORT)
        for folder in {job.stem.parent for job in jobs if job.stem} - {out}:
            remove_abandoned(folder)
        self.predictor, self.jobs, self.out, self.plots = predictor, jobs, out, plots
        self.manifest = Manifest(out, predictor.fingerprint)
        self.empty = dict.fromkeys(FIRST_COLUMNS) | empty_row(predictor.spec, any(job.mosaic for job in jobs))
        self.rows: dict[int, Row] = {}

    def run(self, cluster: Cluster | None, show: Callable[[float], None]) -> None:
        known = [{"error": job.problem} if job.problem else self.manifest.find(job) for job in self.jobs]
        if skipped := sum(bool(row and "error" not in row) for row in known):
            log.info("Skipping %d inputs that were finished with this model and these options.", skipped)
        photos = [job for job, row in zip(self.jobs, known, strict=True) if row is None and not job.mosaic]
        if cluster:
            tasks = (photos[start : start + PHOTOS_A_TASK] for start in range(0, len(photos), PHOTOS_A_TASK))
            done = (row for rows in cluster.map(some_photos, tasks) for row in rows)
        else:
            done = predict_photos(self.predictor, photos)
        with closing(done):
            for index, (job, row) in enumerate(zip(self.jobs, known, strict=True)):
                if row is None:
                    row = (
                        self._map(job, cluster, lambda share: show(len(self.rows) + share))
                        if job.mosaic
                        else next(done)
                    )
                    if "error" not in row:
                        self.manifest.add(job, row)
                row = row | self._measure_plots(job, row)
                if "error" in row:
                    log.error("%s", row["error"])
                self.rows[index] = self.empty | {"file": job.name} | row
                show(len(self.rows))

    def _map(self, job: Job, cluster: Cluster | None, show: Callable[[float], None]) -> Row:
        from agrizoo.inference.raster_writer import predict_map

        try:
            return predict_map(self.predictor, job, cluster, show)
        except AgrizooError as error:
            return {"error": str(error)}
        except OSError as error:  # of a temporary file
            return {"error": f"{job.name}: {error}. Make room in the temporary folder, or name another in TMPDIR."}

    def _measure_plots(self, job: Job, row: Row) -> Row:
        if self.plots:
            try:
                if job.mosaic and "error" not in row:
                    self.plots.add(job.mosaic, job.outputs[0], self.predictor)
            except AgrizooError as error:
                return {"error": str(error)}
            finally:
                if job.name not in self.plots.rows:
                    self.plots.add_empty(job.name)
        return {}

    def finished(self) -> list[tuple[Job, Row]]:
        return [(self.jobs[index], row) for index, row in self.rows.items()]

    def write_tables(self) -> None:
        if self.rows:
            write_table(list(self.rows.values()), self.out / TABLE)
            if self.plots:
                self.plots.write(self.out / PLOT_TABLE)
            report.write_report(self.out / REPORT, self.predictor, self.finished(), self.plots)


def predict_photos(predictor: Predictor, jobs: Sequence[Job]) -> Generator[Row]:
    """Each one's cells, or its `error`. While some are in the network, others are read and written."""

    def finish(predictor: Predictor, job: Job) -> Row:
        assert job.stem
        try:
            scene = predictor.read(job.source)
            return write_result(predictor.spec, predictor.run(scene), scene, job.stem)
        except AgrizooError as error:
            return {"error": str(error)}
        except MemoryError:
            return {"error": f"{job.source}: there is not enough memory for it. Cut it into parts."}

    return predictor.each(finish, jobs, lambda job: job.source)


def some_photos(predictor: Predictor, jobs: Sequence[Job]) -> list[Row]:
    """For a worker in a cluster."""
    return list(predict_photos(predictor, jobs))
