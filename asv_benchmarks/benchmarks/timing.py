"""Times rivals side by side. Every tracked figure is one for which lower is better."""

import time
from collections.abc import Callable
from typing import Any


def seconds(work: Callable[[], Any], clock: Callable[[], float] = time.perf_counter) -> float:
    began = clock()
    work()
    return clock() - began


def best_seconds(
    *rivals: Callable[[], Any], rounds: int = 5, clock: Callable[[], float] = time.perf_counter
) -> list[float]:
    """Return each rival's best time. They take turns, so that noise falls on all alike."""
    times = [[seconds(work, clock) for work in rivals] for _ in range(rounds)]
    return [min(column) for column in zip(*times, strict=True)]


def relative_time(ours: Callable[[], Any], *peers: Callable[[], Any], **timing: Any) -> float:
    """Return our time over that of the fastest peer. The options are those of `best_seconds`."""
    our_time, *peer_times = best_seconds(ours, *peers, **timing)
    return our_time / min(peer_times)
