"""Predicting on many photos."""

from collections.abc import Generator, Sequence

from agrizoo.errors import AgrizooError
from agrizoo.inference.jobs import Job
from agrizoo.inference.outputs import write_result
from agrizoo.inference.predictor import Predictor
from agrizoo.inference.table import Row


def predict_photos(predictor: Predictor, jobs: Sequence[Job]) -> Generator[Row, None, None]:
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
