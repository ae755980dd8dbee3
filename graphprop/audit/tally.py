"""Scores rows against the truth, and sums them up as a result."""

from typing import Literal

import numpy as np

from .._typing import Floats, Slots
from ..results import Cost
from .interval import Estimate, StoppingRule
from .replay import StandIns
from .result import RecallResult, WorstRow
from .rows import Reader, Rows

WORST_ROWS_KEPT = 10
GAP_SUBJECTS = 400


class Truth:
    """Subjects' true neighbours, scanned for once and kept for every later measurement."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self._row_of = np.zeros(reader.size, np.int32)  # from 1; untouched pages cost nothing
        self._slots, self._distances = np.empty((1, reader.k), np.int64), np.empty((1, reader.k))

    def of(self, subjects: Slots) -> tuple[Slots, Floats]:
        reader, new = self.reader, subjects[self._row_of[subjects] == 0]
        for batch in reader.scanner.batches(len(new), reader.k):
            slots, distances = reader.nearest(reader.probes(new[batch]))
            self._row_of[new[batch]] = len(self._slots) + np.arange(len(slots))
            self._slots = np.vstack([self._slots, slots])
            self._distances = np.vstack([self._distances, distances])
        rows = self._row_of[subjects]
        return self._slots.take(rows, 0), self._distances.take(rows, 0)

    def recalls(self, subjects: Slots, rows: Rows) -> Floats:
        misses, _, _ = self.reader.misses(rows, *self.of(subjects))
        return 1 - misses / self.reader.k


class Tally:
    """Without a shared `truth`, each row's own radius prunes the scan."""

    def __init__(self, reader: Reader, truth: Truth | None = None) -> None:
        self.reader, self.truth = reader, truth
        self.method: Literal["stored", "queries", "replay", "leave-one-out"]
        if isinstance(reader, StandIns):
            self.method = "replay" if reader.replays else "leave-one-out"
        else:
            self.method = "stored" if reader.queries is None else "queries"
        self.kind: Literal["graph", "query"] = "graph" if self.method == "stored" else "query"
        self.histogram = np.zeros(reader.k + 1, np.int64)
        self.worst: list[WorstRow] = []
        self.leaked = 0
        self.wrong_distance = self.true_distance = 0.0
        self.signed = reader.graph.metric == "inner_product"
        #: For the first subjects of a replay, their recall as stored points less that when hidden.
        self.gaps = np.empty(0)

    def measure(self, subjects: Slots) -> Floats:
        """Return the recall of each subject."""
        reader, recalls = self.reader, np.empty(len(subjects))
        for batch in reader.scanner.batches(len(subjects), reader.k):
            recalls[batch] = self.score(subjects[batch], reader.rows(subjects[batch]))
        return recalls

    def score(self, subjects: Slots, rows: Rows) -> Floats:
        reader, k = self.reader, self.reader.k
        if self.truth is None:
            truth = reader.nearest(rows.probes, reader.radii(rows))
        else:
            truth = self.truth.of(subjects)
        misses, missed, missed_distances = reader.misses(rows, *truth)
        recalls = (k - misses) / k
        self.leaked += 0 if rows.leaked is None else int(rows.leaked.sum())
        self.histogram += np.bincount(k - misses, minlength=k + 1)

        replaced = (np.arange(k) < misses[:, None]) & (rows.slots[:, ::-1] >= 0)
        self.wrong_distance += rows.distances[:, ::-1][replaced].sum()
        self.true_distance += missed_distances[replaced].sum()
        self.signed |= bool((missed_distances[replaced] < 0).any())

        for row in np.argsort(recalls, kind="stable")[:WORST_ROWS_KEPT]:
            if misses[row]:
                missing = tuple(reader.graph.ids.of(missed[row, : misses[row]]).tolist())
                self.worst.append(
                    WorstRow(reader.name(subjects[row]), float(recalls[row]), missing)
                )
        self.worst = sorted(self.worst, key=lambda row: row.recall)[:WORST_ROWS_KEPT]

        first = subjects[: max(GAP_SUBJECTS - len(self.gaps), 0)]
        if isinstance(reader, StandIns) and reader.replays and self.truth and len(first):
            flattered = self.truth.recalls(first, reader.rows(first, hidden=False))
            self.gaps = np.append(self.gaps, flattered - recalls[: len(first)])
        return recalls

    def correct(self, estimate: Estimate) -> Estimate:
        """Turn an estimate for stand-ins into one for new queries."""
        if not isinstance(self.reader, StandIns):
            return estimate
        gap = float(self.gaps.mean()) if len(self.gaps) else 0.0
        return estimate.corrected(*self.reader.correction(estimate.value, gap))

    def result(self, estimate: Estimate, rule: StoppingRule) -> RecallResult:
        gated = rule.threshold is not None
        return RecallResult(
            kind=self.kind,
            method=self.method,
            estimated=isinstance(self.reader, StandIns),
            drift=isinstance(self.reader, StandIns) and self.reader.drift,
            value=estimate.value,
            low=estimate.low,
            high=estimate.high,
            confidence=rule.confidence,
            samples=estimate.samples,
            exact=estimate.exact,
            threshold=rule.threshold,
            passed=False if self.leaked and gated else estimate.verdict(rule.threshold),
            leaked=self.leaked,
            distance_ratio=self._distance_ratio(),
            histogram=tuple(self.histogram.tolist()),
            worst=tuple(self.worst),
            cost=Cost.of(self.reader.meter),
            **self.reader.conditions(),
        )

    def _distance_ratio(self) -> float | None:
        if self.signed or not self.wrong_distance:
            return None
        ratio = self.wrong_distance / self.true_distance if self.true_distance else np.inf
        return round(float(ratio), 9)  # the order of the sums depends on the batches
