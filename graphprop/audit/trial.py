"""Measures a source of queries: in rounds until a rule is met, or on one fixed sample."""

from dataclasses import dataclass, replace

import numpy as np

from .._core.typing import Floats, Slots
from ..graph import Graph
from .interval import Estimate, StoppingRule, sample_in_rounds
from .result import RecallResult
from .rows import GroundTruth, QuerySource, Rows
from .scores import Scored, summarize

GLANCE_QUERIES = 256


def measure_until(
    reader: QuerySource, rule: StoppingRule, rng: np.random.Generator
) -> RecallResult:
    """Score random queries until the rule is met or none is left."""
    parts: list[Scored] = []

    def measure(fresh: Slots) -> tuple[Floats, Estimate]:
        reader.n_drawn += len(fresh)
        new = [reader.score(fresh[batch]) for batch in reader.batches(len(fresh))]
        parts[:] = [scored := Scored.join(parts + new)]
        return scored.recalls, reader.estimate(scored, rule)

    estimate = sample_in_rounds(measure, reader.size, reader.population, rule, rng)
    result = summarize(parts[0], estimate, rule, reader.description())
    return replace(result, passed=None) if result.passed and reader.graph.compressed else result


class Truth:
    """A sample's true neighbours, scanned for once and kept for every later measurement."""

    def __init__(self, reader: QuerySource, sample: Slots) -> None:
        self.reader, self._sample, self._order = reader, sample, np.argsort(sample)
        reader.n_drawn += len(sample)
        parts = [reader.ground_truth(sample[batch]) for batch in reader.batches(len(sample))]
        self._arrays = [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]

    def all_of(self, sample: Slots) -> GroundTruth:
        rows = self._order[np.searchsorted(self._sample, sample, sorter=self._order)]
        return tuple(array.take(rows, 0) for array in self._arrays)

    def of(self, sample: Slots) -> tuple[Slots, Floats]:
        slots, distances, *_ = self.all_of(sample)
        return slots, distances

    def recalls(self, sample: Slots, rows: Rows) -> Floats:
        return self.reader.recalls(rows, *self.of(sample))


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
        reader: QuerySource,
        samples: int,
        rng: np.random.Generator,
        *,
        target: float | None = None,
        confidence: float = 0.95,
    ) -> None:
        self.reader, self.rule = reader, StoppingRule(samples, 0.01, target, confidence)
        self.sample = rng.choice(reader.size, min(samples, reader.size), replace=False)
        self.truth = Truth(reader, self.sample)

    def measure(
        self, graph: Graph | None = None, *, count: int | None = None, give_up: bool = False
    ) -> Measurement:
        """Measure the first `count` queries; with `give_up`, few if those fall far short."""
        reader, parts = self.reader if graph is None else self.reader.reading(graph), []
        for stage in np.split(self.sample[:count], [GLANCE_QUERIES] if give_up else []):
            for batch in reader.batches(len(stage)):
                parts.append(reader.score(stage[batch], self.truth.all_of(stage[batch])))
            scored = Scored.join(parts)
            estimate, recalls = reader.estimate(scored, self.rule), scored.recalls
            if estimate.value + recalls.std() / np.sqrt(len(recalls)) < (self.rule.threshold or 0):
                break
        result = summarize(scored, estimate, self.rule, reader.description())
        return Measurement(result, recalls, scored.found)
