"""Timing a call."""

import time
from collections.abc import Callable


def time_calls(call: Callable[[], object], seconds: float, fewest: int = 5) -> list[float]:
    """The duration of each call, in seconds, over at least `seconds` and `fewest` calls. Warm up first."""
    durations: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(durations) < fewest or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        durations.append(time.perf_counter() - start)
    return durations
