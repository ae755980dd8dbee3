"""Findings, and the evidence that each cause is judged on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._core.oracle import flatten_rows
from .._core.points.space import Space
from .._core.typing import Array, Floats, Slots
from ..audit.grading import GOOD_RECALL
from ..audit.trial import FixedSample, Measurement
from ..exact import PartitionScanner, Scanner
from ..graph import Graph
from .effort import EffortCurve
from .structure import Structure

EXPERIMENT_QUERIES = 200
#: A change of recall that is well above the noise of that many queries.
CLEAR_GAIN = 0.03


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong or, with a severity of 0, worth knowing."""

    #: A stable name, such as "low_search_effort".
    cause: str
    #: What was found, in a sentence.
    summary: str
    #: The measurements behind it.
    evidence: dict[str, Any]
    #: What to do about it. The first sentence can stand alone, and code is in backticks.
    advice: str
    #: Roughly the share of neighbours or of points affected, which orders the findings.
    severity: float
    #: The finding as a clause that can follow "because".
    reason: str = ""

    def __str__(self) -> str:
        return f"{self.cause}: {self.summary} {self.advice}"


def measurably_above(values: Floats, level: float) -> bool:
    """Tell whether the mean of a sample exceeds a level by twice its standard error.

    A result's own interval holds wherever sampling stops and however skewed the values are. That
    makes it about twice as wide as a sample of fixed size needs, and it would miss mild faults.
    """
    return bool(values.mean() - 2 * values.std() / np.sqrt(len(values)) > level)


def is_low(measurement: Measurement) -> bool:
    result = measurement.result
    if result.estimated or result.exact:  # an estimate's own error is no fault of the index
        return result.high < GOOD_RECALL
    return measurably_above(GOOD_RECALL - measurement.recalls, 0)


class Examination:
    """A graph's structure, and its recall now and at full effort. The causes share it."""

    def __init__(
        self,
        graph: Graph,
        structure: Structure,
        fixed: FixedSample,
        rng: np.random.Generator,
        known_low: bool = False,
    ) -> None:
        self.graph, self.structure, self.fixed, self.rng = graph, structure, fixed, rng
        self.source, self.k = fixed.source, fixed.source.k
        self.now = self.best = fixed.measure()
        if fixed.strata is not None:
            self.now = replace(self.now, result=fixed.measure_groups().result)
        self.effort = EffortCurve.of(fixed)
        if self.effort is not None and not self.now.result.leaked:
            self._raise_effort(self.effort)
        self.recall, self.low = self.now.result.value, known_low or is_low(self.now)
        self.leaked = self.now.result.leaked
        #: What the experiments looked for and did not find.
        self.ruled_out: list[str] = []

    def _raise_effort(self, effort: EffortCurve) -> None:
        # A library may be unable to say which value is in force.
        own = self.graph.settings.get(effort.name, effort.lowest)
        if effort.name in self.graph.settings:
            effort.measured[own] = self.now
        for value in effort.doublings(own):
            self.best = effort.at(value, count=EXPERIMENT_QUERIES)
            # A healthy index needs only enough of the curve to show what more effort buys.
            if self.best.result.value >= 0.99 or (value > 2 * own and not is_low(self.now)):
                break

    @cached_property
    def sample(self) -> Any:
        """Those on which the costlier experiments run."""
        return self.fixed.sample[:EXPERIMENT_QUERIES]

    @cached_property
    def within(self) -> Array | None:
        """The code of the partition that each of `sample` is searched in."""
        return self.source.within(self.sample)

    @cached_property
    def wanted(self) -> Slots:
        """How many true neighbours each query of `now` has: k, or fewer in a small partition."""
        counts: Slots = (self.fixed.truth.of(self.fixed.sample)[0] >= 0).sum(axis=1)
        return counts

    def shortfall(self, measurement: Measurement) -> Slots:
        """Return how many results each search lacks, of those that it could have returned."""
        found = measurement.found
        lacking: Slots = (self.wanted[: len(found)] - (found >= 0).sum(axis=1)).clip(min=0)
        return lacking

    def accounts_for_misses(self, share: float) -> bool:
        """Tell whether a share of all true neighbours is at least a quarter of those missed."""
        return bool(share >= (1 - self.recall) / 4)

    @property
    def stored(self) -> Space | None:
        """The index's own vectors. They are decoded only if there is a loss to explain."""
        return self.graph.stored_space if self.low or not self.graph.about.encoded else None

    @cached_property
    def exact_on_stored(self) -> float | None:
        """The recall of an exact search of the index's own vectors, judged by the user's."""
        graph, source, recalls = self.graph, self.source, []
        if graph.uses_stored_points or graph.about.metric != graph.metric:
            return None
        if (stored := graph.stored_space) is None:
            return None
        targets, n_threads = graph.eligible_slots, source.n_threads
        scanner = Scanner(stored, targets, n_threads)
        parts = graph.partition and PartitionScanner(stored, targets, graph.partition, n_threads)
        for batch in scanner.batches(len(self.fixed.sample), self.k):
            queries = source.prepare(sample := self.fixed.sample[batch])
            asked = stored.query_probes(np.asarray(queries.vectors))
            asked.slots[:] = queries.slots
            if parts and (within := source.within(sample)) is not None:
                found = parts.nearest(asked, within, self.k)[0]
            else:
                found = scanner.nearest(asked, self.k)[0]
            rows = source.rank(queries, *flatten_rows(found), within=source.within(sample))
            recalls.append(self.fixed.truth.recalls(sample, rows))
        return float(np.concatenate(recalls).mean())
