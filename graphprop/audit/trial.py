"""The one way to measure: draw queries, find their ground truth, score each, and summarise.

That is done in rounds until a rule is met, or on one fixed sample.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._core.typing import Floats, Slots
from ..graph import Graph
from .interval import Estimate, StoppingRule, sample_in_rounds
from .result import RecallResult
from .scores import Scored, summarize
from .source import QuerySource
from .truth import Truth

GLANCE_QUERIES = 256


def _scores(source: QuerySource, sample: Slots, truth: Truth | None) -> list[Scored]:
    batches = (sample[batch] for batch in source.batches(len(sample)))
    return [source.score(batch, truth.all_of(batch) if truth else ()) for batch in batches]


def measure_until(
    source: QuerySource, rule: StoppingRule, rng: np.random.Generator
) -> RecallResult:
    """Score random queries until the rule is met or none is left."""
    parts: list[Scored] = []
    ahead: Truth | None = None

    def scan_ahead(sample: Slots) -> None:
        nonlocal ahead
        ahead = Truth(source, sample)

    def measure(fresh: Slots) -> tuple[Floats, Estimate]:
        source.n_drawn += len(fresh)
        parts[:] = [scored := Scored.join(parts + _scores(source, fresh, ahead))]
        return scored.recalls, source.estimate(scored, rule)

    # Where a pass over the points is slow, one pass serves all the rounds.
    prepare = scan_ahead if source.space.slow_to_read else None
    estimate = sample_in_rounds(measure, source.size, source.population, rule, rng, prepare)
    result = summarize(parts[0], estimate, rule, source.description())
    return replace(result, passed=None) if result.passed and source.graph.compressed else result


@dataclass(frozen=True)
class Measurement:
    result: RecallResult
    #: For each query measured: its recall, and the slots in its row.
    recalls: Floats
    found: Slots


class FixedSample:
    """One sample and one ground truth, on which settings or copies of a graph are compared."""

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
        self.sample = rng.choice(source.size, min(samples, source.size), replace=False)
        self.truth = Truth(source, self.sample)

    def measure(
        self, graph: Graph | None = None, *, count: int | None = None, give_up: bool = False
    ) -> Measurement:
        """Measure the first `count` queries; with `give_up`, few if those fall far short."""
        source, parts = self.source if graph is None else self.source.reading(graph), []
        for stage in np.split(self.sample[:count], [GLANCE_QUERIES] if give_up else []):
            parts += _scores(source, stage, self.truth)
            scored = Scored.join(parts)
            estimate, recalls = source.estimate(scored, self.rule), scored.recalls
            if estimate.value + recalls.std() / np.sqrt(len(recalls)) < (self.rule.threshold or 0):
                break
        result = summarize(scored, estimate, self.rule, source.description())
        return Measurement(result, recalls, scored.found)
