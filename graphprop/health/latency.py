"""How long one query takes in the library's own search."""

import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np

from .._core.typing import Array
from ..audit.trial import FixedSample
from ..graph import Graph

# Views take short turns, so that a machine that speeds up or slows down treats all alike.
QUERIES_A_TURN = 10
FEWEST_TURNS, MOST_TURNS = 2, 10
# Beyond the fewest turns, timing may add this share to the time that recall took.
SHARE_OF_TIME = 0.02
# The views that may be chosen go on for this long even so.
SECONDS_FOR_FINALISTS = 1.0


@dataclass(frozen=True)
class Latency:
    """The wall-clock time of single queries, asked one after another, on one thread."""

    #: The median, in seconds.
    p50: float
    #: The time that 95% of the queries stayed within, in seconds.
    p95: float
    #: How many queries were timed.
    samples: int

    @classmethod
    def of(cls, seconds: Sequence[float]) -> "Latency":
        p50, p95 = np.percentile(seconds, (50, 95)).tolist()
        return cls(p50, p95, len(seconds))


def time_searches(
    fixed: FixedSample, views: Sequence[Graph], finalists: Collection[int], seconds_spent: float
) -> list[Latency | None]:
    """Time each view on the sample's queries; None if its library cannot be timed."""
    source, times = fixed.source, [list[float]() for _ in views]
    # Each turn has other queries, as one that was just asked would find its answer in the cache.
    sample = fixed.sample[: len(views) * MOST_TURNS * (QUERIES_A_TURN + 1)]
    vectors: Any = (
        source.space.vectors(source.slots(sample))
        if source.queries is None
        else source.queries[sample]
    )
    within = source.within(sample)
    rows = itertools.cycle(range(len(sample)))
    order, budget, start = list(range(len(views))), SHARE_OF_TIME * seconds_spent, perf_counter()
    for turn in range(MOST_TURNS):
        if turn >= FEWEST_TURNS and (elapsed := perf_counter() - start) > budget:
            if elapsed > budget + SECONDS_FOR_FINALISTS:
                break
            order = [at for at in order if at in finalists]
        for at in order:
            asked = [
                (vectors[row : row + 1], None if within is None else int(within[row]))
                for row in itertools.islice(rows, QUERIES_A_TURN + 1)
            ]
            times[at] += _time_each(views[at], source.k, asked)[1:]  # the first only warms up
        order.reverse()
    return [Latency.of(one) if one else None for one in times]


def _time_each(view: Graph, k: int, asked: Sequence[tuple[Array, int | None]]) -> list[float]:
    """Each query comes with the code of its partition, if there are any."""
    times = []
    for within, run in itertools.groupby(asked, key=lambda one: one[1]):
        with view.single_search(k, within) as search:
            if search is None:
                return []
            for query, _ in run:
                start = perf_counter()
                search(query)
                times.append(perf_counter() - start)
    return times
