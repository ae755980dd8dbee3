"""The one way to measure: draw queries, find their ground truth, score each, and summarise.

That is done in rounds until a rule is met, or on one fixed sample.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._core.typing import Floats, Slots
from ..graph import Graph
from .groups import SMALL_GROUP, ByGroup, Strata
from .interval import Estimate, StoppingRule, sample_in_rounds
from .result import RecallResult
from .scores import Scored, summarize
from .source import QuerySource
from .truth import Truth

GLANCE_QUERIES = 256
# A fixed sample grows at most about this many times to fill up its groups.
GROWTH_FOR_GROUPS = 10


def scores_of(source: QuerySource, sample: Slots, truth: Truth | None) -> list[Scored]:
    order = source.by_partition(sample)
    sample = sample if order is None else sample[order]
    batches = (sample[batch] for batch in source.batches(len(sample)))
    parts = [source.score(batch, truth.all_of(batch) if truth else ()) for batch in batches]
    return parts if order is None or not parts else [Scored.join(parts).take(np.argsort(order))]


def measure_until(
    source: QuerySource, rule: StoppingRule, rng: np.random.Generator
) -> RecallResult:
    """Score random queries until the rule is met or none is left."""
    if source.groups is not None:
        return _measure_groups(source, Strata(source.groups, rng), rule)
    parts: list[Scored] = []
    ahead: Truth | None = None

    def scan_ahead(sample: Slots) -> None:
        nonlocal ahead
        ahead = Truth(source, sample)

    def measure(fresh: Slots) -> tuple[Floats, Estimate]:
        source.n_drawn += len(fresh)
        parts[:] = [scored := Scored.join(parts + scores_of(source, fresh, ahead))]
        return scored.recalls, source.estimate(scored, rule)

    # Where a pass over the points is slow, one pass serves all the rounds.
    prepare = scan_ahead if source.space.slow_to_read else None
    estimate = sample_in_rounds(measure, source.size, source.population, rule, rng, prepare)
    return _honest(summarize(parts[0], estimate, rule, source.description()), source)


def _measure_groups(source: QuerySource, strata: Strata, rule: StoppingRule) -> RecallResult:
    """Each round draws for all the groups that are still open, and scans once for them all."""
    by_group = ByGroup(source, strata, rule)
    parts: list[Scored] = []
    first = rule.first_round(), max(SMALL_GROUP, by_group.group_rule.first_round())
    wanted: tuple[int, int | Slots] | None = strata.sharing(rule.samples) if rule.samples else first
    while wanted:
        fresh, order = strata.draw(*wanted)
        truth = Truth(source, fresh) if source.space.slow_to_read else None
        source.n_drawn = len(order)
        parts = [Scored.join(parts + scores_of(source, fresh, truth)).take(order)]
        by_group.update(parts[0])
        wanted = None if rule.samples else by_group.wanted()
    return _honest(by_group.result(), source)


def _honest(result: RecallResult, source: QuerySource) -> RecallResult:
    """Compressed vectors may hide any loss, so nothing passes on them."""
    if not source.graph.compressed:
        return result
    groups = result.groups and {name: _honest(one, source) for name, one in result.groups.items()}
    return replace(result, passed=None if result.passed else result.passed, groups=groups)


@dataclass(frozen=True)
class Measurement:
    result: RecallResult
    #: For each query measured: its recall, and the slots in its row.
    recalls: Floats
    found: Slots


class FixedSample:
    """One sample and one ground truth, on which settings or copies of a graph are compared.

    `sample` is always a plain random sample, and `measure` speaks of it alone. If the source has
    `groups`, `strata.sample` is `sample` followed by further queries that fill up each group, and
    `measure_groups` speaks of those.
    """

    def __init__(
        self,
        source: QuerySource,
        samples: int,
        rng: np.random.Generator,
        *,
        target: float | None = None,
        confidence: float = 0.95,
    ) -> None:
        self.source, self.rule = source, StoppingRule(samples, 0.01, target, confidence)
        self.strata = None if source.groups is None else Strata(source.groups, rng)
        if self.strata is None:
            self.sample = drawn = rng.choice(source.size, min(samples, source.size), replace=False)
        else:
            each = -(-GROWTH_FOR_GROUPS * samples // len(self.strata.sizes))
            self.strata.draw(samples, min(each, SMALL_GROUP))
            self.sample = (drawn := self.strata.sample)[:samples]
        self.truth = Truth(source, drawn)

    def measure_groups(self, graph: Graph | None = None) -> Measurement:
        """Measure `strata.sample`, in its order. The result has `.groups`.

        The mean of these recalls leans to small groups; that of the first `len(sample)` does not.
        ``source.groups.take(strata.sample).members`` lists the positions of each of
        ``source.groups.names``.
        """
        assert self.strata is not None
        source = self.source if graph is None else self.source.reading(graph)
        scored = Scored.join(scores_of(source, self.strata.sample, self.truth))
        by_group = ByGroup(source, self.strata, self.rule)
        by_group.update(scored)
        return Measurement(by_group.result(), scored.recalls, scored.found)

    def measure(
        self, graph: Graph | None = None, *, count: int | None = None, give_up: bool = False
    ) -> Measurement:
        """Measure the first `count` queries; with `give_up`, few if those fall far short."""
        source, parts = self.source if graph is None else self.source.reading(graph), []
        for stage in np.split(self.sample[:count], [GLANCE_QUERIES] if give_up else []):
            parts += scores_of(source, stage, self.truth)
            scored = Scored.join(parts)
            estimate, recalls = source.estimate(scored, self.rule), scored.recalls
            if estimate.value + recalls.std() / np.sqrt(len(recalls)) < (self.rule.threshold or 0):
                break
        result = summarize(scored, estimate, self.rule, source.description())
        return Measurement(result, recalls, scored.found)
