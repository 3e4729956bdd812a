"""Work ahead in threads, so that reading, inference and writing overlap."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from itertools import repeat
from typing import Any

_worker = threading.local()


def prefetch[Item](items: Generator[Item]) -> Generator[Item]:
    """Yield the items, and produce the next one while the caller uses the current one.

    The generator runs and is closed in one background thread, as an open GDAL dataset requires.
    """
    end: Any = object()
    with ThreadPoolExecutor(1) as pool:
        try:
            results = pool.map(lambda source: next(source, end), repeat(items), buffersize=1)
            while (item := next(results)) is not end:
                yield item
        finally:
            pool.submit(items.close).result()


def in_parallel[Item, Result](
    work: Callable[[Item], Result],
    items: Iterable[Item],
    workers: int,
    memory_fraction: Callable[[Item], float] = lambda _: 0,
) -> Generator[Result]:
    """Call `work` on each item in a pool of threads, and yield the results in order.

    Closing this generator, as Ctrl-C does, also stops any `in_parallel` loop that runs inside `work`.

    Args:
        work: the function to call.
        items: its arguments, which are consumed only as threads become free.
        workers: the number of threads.
        memory_fraction: returns the fraction of the memory budget that an item needs. The fractions of the items in
            progress add up to at most 1, and an item that needs more runs alone.
    """
    closed, outer_closed = threading.Event(), getattr(_worker, "closed", threading.Event())
    pool = ThreadPoolExecutor(workers, initializer=lambda: setattr(_worker, "closed", closed))
    pending: deque[tuple[Future[Result], float]] = deque()
    try:
        for item in items:
            needed = memory_fraction(item)
            while pending and (len(pending) > workers or needed + sum(used for _, used in pending) > 1):
                yield pending.popleft()[0].result()
            if outer_closed.is_set():
                raise CancelledError
            pending.append((pool.submit(work, item), needed))
        while pending:
            yield pending.popleft()[0].result()
    finally:
        closed.set()
        pool.shutdown(cancel_futures=True)
