"""One score for each query, and the summary of those scores as a result."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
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
        if isinstance(rows, slice):
            return Scored(*[array[rows] for array in vars(self).values()])
        return Scored(*[array.take(rows, 0) for array in vars(self).values()])  # twice as fast


def summarize(
    scored: Scored, estimate: Estimate, rule: StoppingRule, conditions: dict[str, Any]
) -> RecallResult:
    """`conditions` are the fields that say what was measured, and at what cost."""
    return summarize_each(scored, np.array([len(scored.recalls)]), [estimate], rule, conditions)[0]


def summarize_each(
    scored: Scored,
    counts: Slots,
    estimates: Sequence[Estimate],
    rule: StoppingRule,
    conditions: dict[str, Any],
) -> list[RecallResult]:
    """Summarise groups that follow one another in `scored`, with `counts` rows of at least 1."""
    k, starts = conditions["k"], counts.cumsum() - counts
    groups = np.arange(len(counts)).repeat(counts)
    cells = groups * (k + 1) + np.rint(scored.recalls * k).astype(np.int64)
    histograms = np.bincount(cells, minlength=len(counts) * (k + 1)).reshape(-1, k + 1).tolist()
    leaks, wrong, true = (
        np.add.reduceat(column, starts).tolist()
        for column in (scored.leaked, scored.wrong_distance, scored.true_distance)
    )
    worst = _worst_rows(scored, groups, starts)
    spans = map(slice, starts.tolist(), (starts + counts).tolist())
    return [
        RecallResult(
            value=one.value,
            low=one.low,
            high=one.high,
            confidence=rule.confidence,
            samples=one.samples,
            exact=one.exact,
            threshold=rule.threshold,
            passed=False
            if leaks[i] and rule.threshold is not None
            else one.verdict(rule.threshold),
            leaked=leaks[i],
            distance_ratio=_ratio(wrong[i], true[i]),
            histogram=tuple(histograms[i]),
            worst=tuple(worst[i]),
            scores=Scores(scored.ids[span], scored.recalls[span]),
            note=one.note,
            **conditions,
        )
        for i, (one, span) in enumerate(zip(estimates, spans, strict=True))
    ]


def _worst_rows(scored: Scored, groups: Slots, starts: Slots) -> list[list[WorstRow]]:
    rows = np.lexsort((scored.recalls, groups))[
        np.arange(len(groups)) - starts[groups] < WORST_ROWS_KEPT
    ]
    rows = rows[scored.misses[rows] > 0]
    worst: list[list[WorstRow]] = [[] for _ in range(len(starts))]
    columns = (one[rows].tolist() for one in (groups, scored.ids, scored.recalls, scored.misses))
    missing = scored.missing[rows]
    lacking = iter(missing[np.arange(missing.shape[1]) < scored.misses[rows, None]].tolist())
    for group, name, recall, count in zip(*columns, strict=True):
        worst[group].append(WorstRow(name, recall, tuple(islice(lacking, count))))
    return worst


def _ratio(wrong: float, true: float) -> float | None:
    if not wrong or math.isnan(true):
        return None
    return wrong / true if true else math.inf
