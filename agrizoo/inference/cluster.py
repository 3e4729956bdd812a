"""Run work on a Ray cluster that the user has started. Each worker has its own `Predictor`."""

import os
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from itertools import cycle, islice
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
        if self.predictor is None:  # Ray would hide the type of an error that is raised in __init__.
            os.chdir(self.folder)
            self.predictor = Predictor(self.model, **self.options)
        return work(self.predictor, item)


class Cluster:
    """The workers that `join_cluster` started."""

    def __init__(self, ray: Any, workers: list[Any]) -> None:
        self._ray, self._workers = ray, workers

    def map[Item, Result](self, work: Callable[[Predictor, Item], Result], items: Iterable[Item]) -> Generator[Result]:
        """Yield `work(predictor, item)` for each item, in order. Each worker has at most two tasks, to limit memory."""
        pending: deque[Any] = deque()
        for worker, item in zip(cycle(self._workers), items):
            pending.append(worker.run.remote(work, item))
            if len(pending) >= 2 * len(self._workers):
                yield self._result(pending.popleft())
        yield from map(self._result, pending)

    def _result(self, reference: Any) -> Any:
        try:
            return self._ray.get(reference)
        except self._ray.exceptions.RayTaskError as error:
            raise error.cause from None
        except self._ray.exceptions.RayError as error:
            raise UsageError(
                f"A Ray worker was lost ({first_line(error)}). Run the command again to finish."
            ) from error


def _placements(nodes: list[dict[str, Any]], count: int | None) -> list[dict[str, Any]]:
    """Return Ray's options for each worker. The machines take turns, and the workers of one machine share its cores.

    Ray itself may put all the workers on one machine, and would give each one thread.
    """
    cores = {node["NodeID"]: int(node["Resources"].get("CPU", 0)) for node in nodes if node["Alive"]}
    machines = sorted(filter(cores.get, cores), key=lambda machine: -cores[machine])
    if not machines:
        raise UsageError("No machine of the Ray cluster offers a CPU. Add one with `ray start --address`.")
    chosen = list(islice(cycle(machines), count or len(machines)))
    return [
        {
            "label_selector": {"ray.io/node-id": machine},
            "runtime_env": {"env_vars": {"OMP_NUM_THREADS": str(max(1, cores[machine] // chosen.count(machine)))}},
        }
        for machine in chosen
    ]


@contextmanager
def join_cluster(address: str, count: int | None, model: ModelLike, options: dict[str, Any]) -> Iterator[Cluster]:
    """Start workers on a running cluster. It starts no cluster, because a new head contacts cloud metadata hosts."""
    if address in ("", "local") or (count is not None and count < 1):
        raise UsageError("--ray takes `auto` or the address of a running cluster, and --workers 1 or more.")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError:
        if sys.version_info >= (3, 15):
            raise UsageError("--ray needs Ray, which has no build for Python 3.15 yet. Use Python 3.14.") from None
        raise UsageError("--ray needs Ray. Install it with: pip install 'agrizoo[ray]'") from None
    if connected_here := not ray.is_initialized():
        try:
            ray.init(address, log_to_driver=False, logging_level="ERROR")
        except (OSError, ValueError) as error:
            raise UsageError(
                f"No Ray cluster answers at {address} ({first_line(error)}). Start one with `ray start`."
            ) from error
    # Each worker reserves no core, so it never has to wait for free ones.
    actor = ray.remote(num_cpus=0)(_Worker)
    workers = [actor.options(**place).remote(Path.cwd(), model, options) for place in _placements(ray.nodes(), count)]
    try:
        yield Cluster(ray, workers)
    finally:
        for worker in workers:
            ray.kill(worker)
        if connected_here:
            ray.shutdown()
