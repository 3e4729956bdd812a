"""Workers on a Ray cluster that the user has started, each with its own `Predictor`."""

import os
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from typing import Any

from agrizoo.errors import UsageError, first_line
from agrizoo.inference.predictor import Predictor
from agrizoo.store.names import ModelLike


class _Worker:
    def __init__(self, folder: Path, model: ModelLike, options: dict[str, Any]) -> None:
        self.folder, self.model, self.options = folder, model, options
        self.predictor: Predictor | None = None

    def run[Result](self, work: Callable[..., Result], item: object) -> Result:
        if self.predictor is None:  # here, so that its errors come back as they are
            os.chdir(self.folder)
            self.predictor = Predictor(self.model, **self.options)
        return work(self.predictor, item)


class Cluster:
    def __init__(self, ray: Any, workers: list[Any]) -> None:
        self._ray, self._workers = ray, workers

    def map[Item, Result](self, work: Callable[[Predictor, Item], Result], items: Iterable[Item]) -> Generator[Result]:
        """`work(predictor, item)` for each, in order. Few are under way at once, so results do not pile up."""
        waiting: deque[Any] = deque()
        for worker, item in zip(cycle(self._workers), items):
            waiting.append(worker.run.remote(work, item))
            if len(waiting) >= 2 * len(self._workers):
                yield self._result(waiting.popleft())
        yield from map(self._result, waiting)

    def _result(self, promise: Any) -> Any:
        try:
            return self._ray.get(promise)
        except self._ray.exceptions.RayTaskError as error:
            raise error.cause from None
        except self._ray.exceptions.RayError as error:
            raise UsageError(
                f"A Ray worker was lost ({first_line(error)}). Run it again to do what is left."
            ) from error


@contextmanager
def join_cluster(address: str, count: int | None, model: ModelLike, options: dict[str, Any]) -> Iterator[Cluster]:
    """It never starts a cluster: a new Ray head asks the clouds' metadata addresses where it is."""
    if address in ("", "local") or (count is not None and count < 1):
        raise UsageError("--ray takes `auto` or the address of a running cluster, and --workers 1 or more.")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError:
        if sys.version_info >= (3, 15):
            raise UsageError("--ray needs Ray, which has no build for Python 3.15 yet. Use Python 3.14.") from None
        raise UsageError("--ray needs Ray. Install it with: pip install 'agrizoo[ray]'") from None
    if ours := not ray.is_initialized():
        try:
            ray.init(address, log_to_driver=False, logging_level="ERROR")
        except (OSError, ValueError) as error:
            raise UsageError(
                f"No Ray cluster answers at {address} ({first_line(error)}). Start one with `ray start`."
            ) from error
    machines = sum(node["Alive"] and node["Resources"].get("CPU", 0) > 0 for node in ray.nodes())
    # Each worker uses all its machine's cores. One that reserved none could never wait for room.
    kind = ray.remote(num_cpus=0, scheduling_strategy="SPREAD")(_Worker)
    workers = [kind.remote(Path.cwd(), model, options) for _ in range(count or max(1, machines))]
    try:
        yield Cluster(ray, workers)
    finally:
        for worker in workers:
            ray.kill(worker)
        if ours:
            ray.shutdown()
