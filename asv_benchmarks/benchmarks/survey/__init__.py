"""Every public function and command, through every backend and shape, beside its peers."""

import os
from typing import NamedTuple

from ..timing import best_seconds, seconds
from .inputs import SHAPES, Shape, data_of
from .tasks import TASKS

SECONDS_A_RACE = 0.6
MOST_ROUNDS = 40


class Outcome(NamedTuple):
    seconds: float
    peer: str
    peer_seconds: float


def run_race(task: str, shape: Shape) -> Outcome:
    """Time a task and its rivals in turn, on one thread, for as many rounds as they are quick."""
    from threadpoolctl import threadpool_limits

    ours, rivals = TASKS[task](data_of(shape))
    os.environ["OMP_NUM_THREADS"] = "1"  # for the commands
    with threadpool_limits(1):
        entrants = [ours, *rivals.values()]
        first = [seconds(work) for work in entrants]
        rounds = min(int(SECONDS_A_RACE / sum(first)) + (sum(first) < 3), MOST_ROUNDS)
        best = list(map(min, first, best_seconds(*entrants, rounds=rounds))) if rounds else first
    del os.environ["OMP_NUM_THREADS"]
    return Outcome(best[0], *min(zip(rivals, best[1:], strict=True), key=lambda rival: rival[1]))


class Survey:
    params = (list(TASKS), list(SHAPES))
    param_names = ("task", "shape")
    unit = "ratio"
    timeout = 1800

    def track_time_over_peer(self, task: str, shape: Shape) -> float:
        try:
            outcome = run_race(task, shape)
        except NotImplementedError:
            return float("nan")
        return outcome.seconds / outcome.peer_seconds
