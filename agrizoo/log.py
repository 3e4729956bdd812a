"""Log messages and progress bars, on stderr. Raise the level of the `agrizoo` logger to silence both."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from agrizoo.text import printable


class _ToStderr(logging.Handler):
    """Looks up `sys.stderr` for each message, because a progress bar replaces it while it is shown."""

    def emit(self, record: logging.LogRecord) -> None:
        print(printable(self.format(record)), file=sys.stderr)


log = logging.getLogger("agrizoo")
log.addHandler(_ToStderr())
log.setLevel(log.level or logging.INFO)  # The program may have set it before this is imported.
log.propagate = False


@contextmanager
def quiet(enabled: bool = True) -> Iterator[None]:
    """Hide messages below the warning level, and progress bars, inside the block."""
    level = log.level
    log.setLevel(max(level, logging.WARNING) if enabled else level)
    try:
        yield
    finally:
        log.setLevel(level)


@contextmanager
def progress(title: str, total: float) -> Iterator[Callable[[float], None]]:
    """Show a progress bar, and yield a function that sets how much of `total` is done."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True, soft_wrap=True)
    with Progress(console=console, redirect_stdout=False, disable=not log.isEnabledFor(logging.INFO)) as bar:
        task = bar.add_task(title, total=total)
        yield lambda done: bar.update(task, completed=done)
