"""Turns the scores of pairs into a comparison, overall and for each group."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..._core.typing import Floats, Slots
from ...results import describe_settings
from ..interval import Estimate
from ..result import NEEDS_POINTS, SAMPLED
from ..stand_ins import NeedsQueriesError
from .baseline import Baseline
from .interval import (
    CORRECTIONS,
    Flattery,
    estimate_by_stand_ins,
    paired_estimate,
    samples_to_decide,
)
from .result import Comparison, Measured
from .run import LEAKED, RECALL, WEIGHT, Run

#: The columns of a table of pairs: two runs' scores, and the kind of pair.
BEFORE, AFTER, KIND, COLUMNS = slice(0, 4), slice(4, 8), 8, 9
#: Both sides scored one query; a new point stands against an old one; or the pair is not used.
PAIRED, ADDED, SET_ASIDE = range(3)
HOPELESS_SAMPLES = 10**6  # more queries than this are not worth asking for


class Verdicts:
    def __init__(
        self, before: Run | Baseline, after: Run, tolerance: float, notes: list[str]
    ) -> None:
        self.before, self.after, self.tolerance, self.notes = before, after, tolerance, notes
        self.estimated = after.setup.method in CORRECTIONS
        graph, earlier = (
            after.source.graph,
            before.source.graph if isinstance(before, Run) else None,
        )
        self.one_index = earlier is not None and earlier.source is graph.source
        # Compression hides losses. That could pass a worse index after, or fail one that is no
        # worse than the flattered index before.
        self.may_fail = earlier is None or not earlier.compressed
        self.may_pass = self.may_fail and not graph.compressed

    def overall(
        self,
        table: Floats,
        n_uniform: int,
        population: int | None,
        groups: dict[Any, tuple[Slots, int]] | None,
        confidence: float,
    ) -> tuple[Comparison, bool]:
        """Return the comparison, and whether more samples would leave its verdict as it is.

        The first `n_uniform` pairs are a plain random sample. `groups` has each group's rows in
        the table, and its population or 0.
        """
        before, after, used = self.before, self.after, table[:, KIND] != SET_ASIDE
        if not len(uniform := table[:n_uniform][used[:n_uniform]]):
            raise NeedsQueriesError(
                "all those at hand have become rows of the index, which would flatter it. "
                "Measure both sides on queries that neither holds"
            )
        alike = self.one_index or np.array_equal(table[:, BEFORE], table[:, AFTER])
        methods = before.setup.method, after.setup.method
        self.flattery = Flattery(methods, (before.slack, after.slack), alike)
        result, estimate = self._of(uniform, population, confidence)
        parts = None
        if groups is not None:
            jointly, parts = 1 - (1 - confidence) / len(groups), {}
            for name, (rows, size) in groups.items():
                if len(rows := rows[table[rows, KIND] == PAIRED]):
                    parts[name] = self._of(table[rows], size or None, jointly)[0]
            parts = dict(sorted(parts.items(), key=lambda item: item[1].difference))
        leaked = int(table[:, AFTER][:, LEAKED].sum())
        failed = leaked or any(one.passed is False for one in (parts or {}).values())
        result = replace(
            result,
            passed=False if failed else result.passed,
            after=replace(result.after, leaked=leaked),
            stored_queries=(before.ids is None) * before.stored_queries + int((~used).sum()),
            groups=parts,
        )
        noise = estimate.sampling_margin or np.inf
        blurred = estimate.low + noise < -self.tolerance <= estimate.high - noise
        advice = self._advice(result, uniform, blurred)
        if lost := len(groups or ()) - len(parts or ()):
            advice.append(f"Nothing could be paired in {lost:,} of the groups.")
        settled = failed or blurred or estimate.verdict(-self.tolerance) is not None
        return replace(result, note=" ".join([*self.notes, *advice]) or None), bool(settled)

    def _of(
        self, table: Floats, population: int | None, confidence: float
    ) -> tuple[Comparison, Estimate]:
        before, after, setup = table[:, BEFORE], table[:, AFTER], self.after.setup
        differences = after[:, RECALL] - before[:, RECALL]
        if self.estimated:
            estimate = estimate_by_stand_ins(before, after, self.flattery, confidence)
        else:
            estimate = paired_estimate(differences, confidence, population)
        passed = estimate.verdict(-self.tolerance)
        if not (self.may_pass if passed else self.may_fail):
            passed = None
        result = Comparison(
            kind="graph" if setup.method == "stored" else "query",
            difference=estimate.value,
            low=estimate.low,
            high=estimate.high,
            confidence=confidence,
            tolerance=self.tolerance,
            passed=False if after[:, LEAKED].any() else passed,
            estimated=self.estimated,
            exact=estimate.exact,
            samples=len(table),
            worse=int((differences < 0).sum()),
            better=int((differences > 0).sum()),
            stored_queries=0,
            before=_measured(self.before, before),
            after=_measured(self.after, after),
            groups=None,
            note=None,
            k=setup.k,
            metric=setup.metric,
        )
        return result, estimate

    def _advice(self, result: Comparison, table: Floats, blurred: bool) -> list[str]:
        if result.passed:
            return []
        if result.passed is False:
            if self.one_index and result.before.settings != result.after.settings:
                return [f"Keep {describe_settings(result.before.settings)}."]
            return ["To find the cause, run `diagnose` on the later one."]
        if not self.may_pass:
            return [f"Nothing passes here: {NEEDS_POINTS}."]
        if blurred:
            return [
                "Stored points flatter the two indexes by amounts that may differ, so only real "
                "`queries` (on the command line, --queries) can decide this."
            ]
        differences = table[:, AFTER][:, RECALL] - table[:, BEFORE][:, RECALL]
        count = samples_to_decide(differences, -self.tolerance, result.confidence)
        if self.estimated or count > HOPELESS_SAMPLES:
            return [
                f"Give {'real' if self.estimated else 'far more'} queries, or a wider tolerance."
            ]
        count = float(f"{max(count, 1.5 * len(table)):.2g}")
        return [f"About {count:,.0f} {SAMPLED[result.after.method]} should decide it."]


def _measured(run: Run | Baseline, scores: Floats) -> Measured:
    setup, weights = run.setup, scores[:, WEIGHT]
    value = float(np.average(scores[:, RECALL], weights=weights if weights.any() else None))
    if fit := CORRECTIONS.get(setup.method):
        value += fit.usual * run.slack[0] * (1 - value)
    leaked = int(scores[:, LEAKED].sum())
    return Measured(
        round(value, 12),
        setup.backend,
        setup.points,
        setup.settings,
        setup.method,
        setup.lossy_vectors,
        leaked,
    )
