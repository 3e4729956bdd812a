"""Let one run at a time write in a folder. A second run waits, but not for one that is suspended or stuck."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from agrizoo.errors import OutputError
from agrizoo.log import log
from agrizoo.writing import as_output_errors, file_state

LOCK = ".agrizoo-lock"
PATIENCE_SECONDS, HEARTBEAT_SECONDS = 60, 5
MIN_CPU_SECONDS = 0.01
"""A run that uses less than this between two heartbeats is doing nothing."""


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold a folder's lock. Raise an OutputError if the run that has it shows no sign of work for a minute."""
    lock, released = FileLock(folder / LOCK), threading.Event()
    with as_output_errors(folder):
        _acquire(lock, folder)
    try:
        threading.Thread(target=_show_work, args=(folder, released), daemon=True).start()
        yield
    finally:
        released.set()
        lock.release()


def _acquire(lock: FileLock, folder: Path) -> None:
    with suppress(Timeout):
        lock.acquire(blocking=False)
        return
    log.warning("Waiting for another run that writes in %s.", folder)
    last_seen = None
    while (state := file_state(folder)) != last_seen:
        last_seen = state
        with suppress(Timeout):
            lock.acquire(timeout=PATIENCE_SECONDS)
            return
    raise OutputError(
        f"{folder}: another run is writing in it, and seems to be suspended. "
        "Continue or end that run, or choose another --out."
    )


def _show_work(folder: Path, released: threading.Event) -> None:
    """Update the folder's time while this process uses the CPU. Runs on other machines can see that too."""
    used = time.process_time()
    while not released.wait(HEARTBEAT_SECONDS):
        before, used = used, time.process_time()
        if used - before > MIN_CPU_SECONDS:
            with suppress(OSError):
                os.utime(folder)
