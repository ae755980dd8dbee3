"""Stored points as a source of queries, and the estimate of new queries' recall from theirs."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..._core.points.space import Queries
from ..._core.scan.ranking import outsiders
from ..._core.typing import Floats, Slots
from ...graph import Graph
from ..interval import Estimate, StoppingRule
from ..rows import Rows
from ..scores import Scored
from ..source import GroundTruth, QuerySource
from .methods import Replay, method_for
from .twins import PILOT_POINTS, Twins

REPLAYS_CHECKED = 32
# Twins are worth a remark if they move the estimate by a point.
NOTABLE_SHIFT = 0.01


class Side(NamedTuple):
    """A sample's recalls, with their mean. Without twins, each group of them counts once."""

    recalls: Floats
    mean: float
    #: How many times as large unequal weights make the mean's error.
    spread: float
    slack: float
    #: The most independent draws that the points can amount to, however many are sampled.
    draws: int


class StandIns(QuerySource):
    """Its queries are the slots of `pool`, or all live points, whatever a filter admits.

    The data cannot tell whether new queries will have twins in the index, as new members of its
    tight clusters would, or none, as new documents would. So a point with twins is measured both
    with them and without them, and the range spans the two.
    """

    estimated = True

    def __init__(
        self,
        graph: Graph,
        k: int | None,
        rng: np.random.Generator,
        n_jobs: int | None,
        pool: Slots | None = None,
        groups: Any = None,
    ) -> None:
        self.method = method_for(graph)
        live, self.given = graph.live, pool is not None
        if pool is None:
            pool = np.arange(graph.ids.size) if live is None else np.flatnonzero(live)
        self.pool = pool
        super().__init__(graph, k, None, n_jobs, groups)
        self.size, self.population = len(pool), None
        pilot = rng.choice(pool, min(PILOT_POINTS, len(pool)), replace=False)
        self.twins = Twins(graph, pilot, self.n_threads)
        if isinstance(self.method, Replay):
            has_ties = self.twins.width > 0
            self.method.check(
                self, pilot[: None if has_ties else REPLAYS_CHECKED], has_ties=has_ties
            )
        self.scan_width = self.k + self.twins.width

    def _stored_slots(self) -> Slots:
        return self.pool

    def slots(self, sample: Slots) -> Slots:
        return self.pool[sample]

    def ground_truth(self, sample: Slots) -> GroundTruth:
        """After the truth without twins come the twins, the truth with them, and the weights."""
        queries, k = self.prepare(sample), self.k
        slots, distances = nearest = self.nearest(queries, k=self.scan_width)
        twins, weights = self.twins.of(queries.slots, nearest)
        apart = (array[:, :k] for array in outsiders(twins, slots, distances))
        return *apart, twins, slots[:, :k], distances[:, :k], weights

    def score(self, sample: Slots, truth: GroundTruth = ()) -> Scored:
        slots, distances, twins, *with_twins, weights = truth or self.ground_truth(sample)
        queries = self.prepare(sample)
        self.meter.points += len(sample)
        rows, gains = self._hidden_search(queries, twins, slots, distances)
        scored = self.judge.score(self.names(sample), rows, slots, distances)
        details = np.column_stack([weights, gains, scored.recalls, gains])
        if len(paired := np.flatnonzero((twins >= 0).any(axis=1))):
            slots, distances = (array[paired] for array in with_twins)
            rows, details[paired, 3] = self._hidden_search(
                queries[paired], twins[paired, :0], slots, distances
            )
            details[paired, 2] = self.judge.recalls(rows, slots, distances)
        return replace(scored, details=details)

    def _hidden_search(
        self, queries: Queries, twins: Slots, slots: Slots, distances: Floats
    ) -> tuple[Rows, Floats]:
        def recalls(rows: Rows, picked: Slots) -> Floats:
            return self.judge.recalls(rows, slots[picked], distances[picked])

        return self.method.search(self, queries, twins, recalls)

    def sides(self, scored: Scored) -> tuple[Side, Side]:
        """Return the sample as it fared without its twins, and with them."""
        weights, gains, with_twins, gains_with_twins = scored.details.T.copy()
        distinct = max(self.graph.ids.size * weights.mean(), 1)

        def side(recalls: Floats, gains: Floats, weights: Floats) -> Side:
            mean, gain = (float(np.average(one, weights=weights)) for one in (recalls, gains))
            spread = float(np.sqrt(np.mean(weights**2)) / weights.mean())
            slack = self.method.slack(mean, gain, distinct, self.k)
            return Side(recalls, mean, spread, slack, round(self.graph.ids.size * weights.mean()))

        among = side(with_twins, gains_with_twins, np.ones(len(weights)))
        if not weights.any():  # no group could be hidden, so nothing is known
            return among._replace(spread=np.inf), among
        return side(scored.recalls, gains, weights), among

    def estimate(self, scored: Scored, rule: StoppingRule, size: int | None = None) -> Estimate:
        apart, among = (self._corrected(side, rule) for side in self.sides(scored))
        note = None
        if abs(among.value - apart.value) >= NOTABLE_SHIFT:
            note = (
                f"Many points have copies or close twins. Queries that have none get about "
                f"{apart.value:.3f}, and those that do about {among.value:.3f}: give real queries "
                "to narrow the range."
            )
        low, high = min(apart.low, among.low), max(apart.high, among.high)
        return replace(apart, low=low, high=high, note=note)

    def _corrected(self, side: Side, rule: StoppingRule) -> Estimate:
        plain, correction = rule.estimate(side.recalls, None), self.method.correction
        below, above = (
            side.spread * max(abs(plain.value - end), 1e-12) for end in (plain.low, plain.high)
        )
        if side.draws < len(side.recalls):
            few = rule.estimate(side.recalls[: max(side.draws, 1)], None)
            below, above = max(below, few.value - few.low), max(above, few.high - few.value)
        allowance = correction.of_misses * (1 - side.mean)
        shifts = [
            correction.usual * side.slack,
            correction.least * side.slack - below - allowance,
            correction.most * side.slack + above + allowance,
        ]
        value, low, high = np.clip(np.add(side.mean, shifts), 0, 1).round(12).tolist()
        return Estimate(value, low, high, plain.samples, sampling_margin=plain.margin)

    def description(self) -> dict[str, Any]:
        return super().description() | {
            "kind": "query",
            "method": self.method.name,
            "drift": self.twins.drift,
            "stored_queries": self.size if self.given else 0,
        }
