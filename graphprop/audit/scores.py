"""One score for each query, and the summary of those scores as a result."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core.typing import Array, Floats, Slots
from .interval import Estimate, StoppingRule
from .result import RecallResult, Scores, WorstRow

WORST_ROWS_KEPT = 10


@dataclass(frozen=True)
class Scored:
    """What was measured for some queries. Each array has one entry, or row, for each."""

    #: The stored point's id, or the query's row number.
    ids: Any
    recalls: Floats
    #: The slots that were returned, nearest first and padded with -1.
    found: Slots
    #: The returned ids that the filter forbids.
    leaked: Slots
    #: The total distance to the wrong neighbours, and to the true ones that they replace.
    #: The latter is NaN if distances are negative, and so have no ratio.
    wrong_distance: Floats
    true_distance: Floats
    #: Further columns that only their source of queries reads.
    details: Floats
    #: How many true neighbours each lacks, and a row that starts with their ids, nearest first.
    misses: Slots
    missing: Array

    @classmethod
    def join(cls, parts: Sequence["Scored"]) -> "Scored":
        if len(parts) == 1:
            return parts[0]
        return cls(*map(np.concatenate, zip(*(vars(one).values() for one in parts), strict=True)))

    def take(self, rows: Slots | slice) -> "Scored":
        return Scored(*[array[rows] for array in vars(self).values()])

    @property
    def worst(self) -> tuple[WorstRow, ...]:
        rows = self.recalls.argsort(kind="stable")[:WORST_ROWS_KEPT]
        columns = (
            one[rows].tolist() for one in (self.ids, self.recalls, self.misses, self.missing)
        )
        return tuple(
            WorstRow(name, recall, tuple(missing[:count]))
            for name, recall, count, missing in zip(*columns, strict=True)
            if count
        )


def summarize(
    scored: Scored, estimate: Estimate, rule: StoppingRule, conditions: dict[str, Any]
) -> RecallResult:
    """`conditions` are the fields that say what was measured, and at what cost."""
    k, leaked = conditions["k"], int(scored.leaked.sum())
    fails_by_leak = leaked and rule.threshold is not None
    hits = np.rint(scored.recalls * k).astype(np.int64)
    return RecallResult(
        value=estimate.value,
        low=estimate.low,
        high=estimate.high,
        confidence=rule.confidence,
        samples=estimate.samples,
        exact=estimate.exact,
        threshold=rule.threshold,
        passed=False if fails_by_leak else estimate.verdict(rule.threshold),
        leaked=leaked,
        distance_ratio=_ratio(scored.wrong_distance.sum(), scored.true_distance.sum()),
        histogram=tuple(np.bincount(hits, minlength=k + 1).tolist()),
        worst=scored.worst,
        scores=Scores(scored.ids, scored.recalls),
        note=estimate.note,
        **conditions,
    )


def _ratio(wrong: float, true: float) -> float | None:
    if not wrong or np.isnan(true):
        return None
    return float(wrong / true) if true else np.inf
