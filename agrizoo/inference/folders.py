"""`predict`: result files and a table, for photos and folders of them."""

import os
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from agrizoo.errors import AgrizooError, ImageError, UsageError
from agrizoo.files import FilePath, as_path, require_writable
from agrizoo.imagery.scene import Scene
from agrizoo.inference.jobs import Job, plan
from agrizoo.inference.outputs import empty_cells, write_result
from agrizoo.inference.predictor import ModelLike, Predictor, find_model
from agrizoo.inference.results import Result
from agrizoo.inference.table import FIRST_COLUMNS, Row, require_replaceable, write_table
from agrizoo.notes import log, progress

TABLE = "results.csv"


def predict(
    model: "ModelLike | Predictor", inputs: FilePath | Sequence[FilePath], out: FilePath, **options: Any
) -> list[Row]:
    """Write `results.csv`, and each photo's mask and overlay or its enlargement. One that fails stops no other.

    Args:
        model: a `Predictor`, or what one is made from.
        inputs: photos, and folders to search.
        out: the folder to write in.
        **options: go to `Predictor`.

    Returns:
        The rows of the table: `file`, `output` and `error`, then `<class>_percent` or `label` and `score`. An empty
        cell is None.
    """
    out = as_path(out)
    paths = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    found = model if isinstance(model, Predictor) else find_model(model)
    jobs = plan([as_path(path) for path in paths], out, found.spec.task)
    if not any(job.stem for job in jobs):
        raise UsageError("\n".join(job.problem for job in jobs) or "There are no inputs. Give photos or folders.")
    if isinstance(model, Predictor) and options:
        raise UsageError(f"Give {', '.join(options)} to the Predictor itself.")
    predictor = found if isinstance(found, Predictor) else Predictor(found, **options)
    require_writable(out)
    require_replaceable(out / TABLE)

    rows: list[Row] = []
    try:
        _run(predictor, jobs, rows)
    finally:  # After Ctrl-C, the table still describes the results that were finished.
        if rows:
            write_table(rows, out / TABLE)
    return rows


def _run(predictor: Predictor, jobs: list[Job], rows: list[Row]) -> None:
    """While one photo is in the network, the next is read and the last is written."""

    def read(job: Job) -> Scene:
        if job.problem:
            raise ImageError(job.problem)
        return predictor.read(job.source)

    def finish(job: Job, scene: Future[Scene], result: Result | None) -> None:
        row = dict.fromkeys(FIRST_COLUMNS) | {"file": str(job.source)} | empty_cells(predictor.spec)
        try:
            photo = scene.result()
            assert job.stem and result
            row |= write_result(result, photo, job.stem)
        except AgrizooError as error:
            log.error("%s", error)
            row["error"] = str(error)
        rows.append(row)
        show(len(rows))

    with progress("Predicting", len(jobs)) as show, ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(1) as writer:
        upcoming, written = reader.submit(read, jobs[0]), writer.submit(lambda: None)
        for index, job in enumerate(jobs, 1):
            scene = upcoming
            if index < len(jobs):
                upcoming = reader.submit(read, jobs[index])
            result = None if scene.exception() else predictor.run(scene.result())
            written.result()
            written = writer.submit(finish, job, scene, result)
        written.result()
