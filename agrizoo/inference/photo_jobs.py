"""Predicting on many photos."""

from collections.abc import Generator, Sequence
from contextlib import closing

from agrizoo.errors import AgrizooError
from agrizoo.imagery.scene import Scene
from agrizoo.inference.jobs import Job
from agrizoo.inference.outputs import write_result
from agrizoo.inference.overlap import ahead
from agrizoo.inference.predictor import Predictor
from agrizoo.inference.results import Result
from agrizoo.inference.table import Row


def predict_photos(predictor: Predictor, jobs: Sequence[Job]) -> Generator[Row, None, None]:
    """Each one's cells, or its `error`. While one is in the network, the next is read and the last is written."""

    def scenes() -> Generator[Scene | AgrizooError, None, None]:
        for job in jobs:
            try:
                yield predictor.read(job.source)
            except AgrizooError as error:
                yield error

    def results() -> Generator[tuple[Result, Scene] | AgrizooError, None, None]:
        with closing(ahead(scenes())) as read:
            for scene in read:
                yield scene if isinstance(scene, AgrizooError) else (predictor.run(scene), scene)

    with closing(ahead(results())) as predicted:
        for job, outcome in zip(jobs, predicted, strict=True):
            try:
                if isinstance(outcome, AgrizooError):
                    raise outcome
                assert job.stem
                yield write_result(predictor.spec, *outcome, job.stem)
            except AgrizooError as error:
                yield {"error": str(error)}


def some_photos(predictor: Predictor, jobs: Sequence[Job]) -> list[Row]:
    """For a worker in a cluster."""
    return list(predict_photos(predictor, jobs))
