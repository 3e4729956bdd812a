"""Working ahead in a thread, so that reading, the network and writing overlap."""

from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")


def ahead(items: Generator[Item, None, None]) -> Generator[Item, None, None]:
    """Makes the next item while the last is in use. `items` runs, and is closed, in one thread of its own."""
    with ThreadPoolExecutor(1) as worker:
        try:
            upcoming = worker.submit(_next, items)
            while found := upcoming.result():
                upcoming = worker.submit(_next, items)
                yield found.pop()
        finally:
            worker.submit(items.close).result()


def _next(items: Generator[Item, None, None]) -> list[Item]:
    return list(islice(items, 1))
