"""`predict`: masks, overlays and a table for photos and folders of them."""

import math
import os
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from agrizoo.errors import AgrizooError, ImageError, UsageError
from agrizoo.files import FilePath, as_path, require_writable
from agrizoo.imagery.drawing import overlay, write_mask, write_picture
from agrizoo.imagery.scene import Scene
from agrizoo.inference.jobs import Job, outputs, plan
from agrizoo.inference.predictor import ModelLike, Predictor, Segmentation
from agrizoo.inference.table import Row, require_replaceable, write_table
from agrizoo.notes import log, progress

TABLE = "results.csv"


def predict(
    model: "ModelLike | Predictor", inputs: FilePath | Sequence[FilePath], out: FilePath, **options: Any
) -> list[Row]:
    """Write a mask and an overlay for each photo, and `results.csv`. A photo that fails does not stop the rest.

    Args:
        model: a `Predictor`, or what one is made from.
        inputs: photos, and folders to search.
        out: the folder to write in.
        **options: go to `Predictor`.

    Returns:
        The rows of the table: `file`, `output`, `error` and `<class>_percent`, with None for an empty cell.
    """
    out = as_path(out)
    paths = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    jobs = plan([as_path(path) for path in paths], out)
    if not any(job.stem for job in jobs):
        raise UsageError("\n".join(job.problem for job in jobs) or "There are no inputs. Give photos or folders.")
    if isinstance(model, Predictor) and options:
        raise UsageError(f"Give {', '.join(options)} to the Predictor itself.")
    predictor = model if isinstance(model, Predictor) else Predictor(model, **options)
    require_writable(out)
    require_replaceable(out / TABLE)

    rows: list[Row] = []
    try:
        _run(predictor, jobs, rows)
    finally:  # After Ctrl-C, the table still describes the masks that were finished.
        if rows:
            write_table(rows, out / TABLE)
    return rows


def _run(predictor: Predictor, jobs: list[Job], rows: list[Row]) -> None:
    """While one photo is in the network, the next is read and the last is written."""

    def read(job: Job) -> Scene:
        if job.problem:
            raise ImageError(job.problem)
        return predictor.read(job.source)

    def finish(job: Job, scene: Future[Scene], result: Segmentation | None) -> None:
        row = {"file": str(job.source), "output": None, "error": None}
        cover: dict[str, float] = dict.fromkeys(predictor.spec.classes, math.nan)
        try:
            photo = scene.result()
            assert job.stem and result
            mask_path, overlay_path = outputs(job.stem)
            write_picture(overlay(photo, result.mask), overlay_path)
            write_mask(result.mask, mask_path)
            row["output"], cover = str(mask_path), result.cover
        except AgrizooError as error:
            log.error("%s", error)
            row["error"] = str(error)
        rows.append(
            row | {f"{name}_percent": None if math.isnan(share) else 100 * share for name, share in cover.items()}
        )
        show(len(rows))

    with progress("Predicting", len(jobs)) as show, ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(1) as writer:
        upcoming, written = reader.submit(read, jobs[0]), writer.submit(lambda: None)
        for index, job in enumerate(jobs, 1):
            scene = upcoming
            if index < len(jobs):
                upcoming = reader.submit(read, jobs[index])
            result = None if scene.exception() else predictor.segment(scene.result())
            written.result()
            written = writer.submit(finish, job, scene, result)
        written.result()
