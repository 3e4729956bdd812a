"""Working ahead in threads, so that reading, the network and writing overlap."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from itertools import islice

_worker = threading.local()


def prefetch[Item](items: Generator[Item]) -> Generator[Item]:
    """Makes the next item while the last is in use. `items` runs, and is closed, in one thread of its own."""
    with ThreadPoolExecutor(1) as worker:
        try:
            upcoming = worker.submit(_next, items)
            while found := upcoming.result():
                upcoming = worker.submit(_next, items)
                yield found.pop()
        finally:
            worker.submit(items.close).result()


def _next[Item](items: Generator[Item]) -> list[Item]:
    return list(islice(items, 1))


def in_parallel[Item, Result](
    work: Callable[[Item], Result],
    items: Iterable[Item],
    workers: int,
    share: Callable[[Item], float] = lambda _: 0,
) -> Generator[Result]:
    """The results in order. Once it is closed, as by Ctrl-C, any such loop within `work` ends too.

    Each item has a `share` of the memory. Those in hand have at most 1 together, unless one alone has more.
    """
    closed, outer = threading.Event(), getattr(_worker, "closed", threading.Event())
    pool = ThreadPoolExecutor(workers, initializer=lambda: setattr(_worker, "closed", closed))
    in_hand: deque[tuple[Future[Result], float]] = deque()
    try:
        for item in items:
            needs = share(item)
            while in_hand and (len(in_hand) > workers or needs + sum(held for _, held in in_hand) > 1):
                yield in_hand.popleft()[0].result()
            if outer.is_set():
                raise CancelledError
            in_hand.append((pool.submit(work, item), needs))
        while in_hand:
            yield in_hand.popleft()[0].result()
    finally:
        closed.set()
        pool.shutdown(cancel_futures=True)
