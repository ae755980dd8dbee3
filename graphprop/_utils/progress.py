"""Lets the command line watch long work, without threading a callback through every call."""

import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar

listener: ContextVar[Callable[[str, int, int], None] | None] = ContextVar("listener", default=None)

SECONDS_A_STEP = 0.1  # Ctrl-C then seems to act at once


def report(stage: str, done: int, total: int) -> None:
    if (notify := listener.get()) is not None:
        notify(stage, done, total)


def short_steps(stage: str, total: int, first: int = 16) -> Iterator[slice]:
    """Split work that cannot be interrupted into slices, so that Ctrl-C is seen between them."""
    start, size = 0, first
    while start < total:
        stop, began = min(start + size, total), time.perf_counter()
        yield slice(start, stop)
        report(stage, stop, total)
        seconds = max(time.perf_counter() - began, 1e-6)
        start, size = stop, max(1, int(size * min(SECONDS_A_STEP / seconds, 8)))
