"""Runs the test of each cause, and puts the findings in the order in which to act on them."""

import numpy as np

from ..findings import Examination, Finding
from ..structure import Structure
from . import effort, experiments, groups, inputs, lists, metrics, mismatch, structural

# These can stand alone, but often only show the work of another cause.
SYMPTOMS = ("low_search_effort", "unreachable", "short_rows", "disconnected")
# These are faults at any recall, and nothing shows how much of a low one is their doing.
UNLINKED_TO_RECALL = ("queries_unlike_data", "extra_neighbors", "unbalanced_lists", "weak_groups")

STRUCTURAL = (*structural.CAUSES, metrics.unequal_norms, metrics.mixed_metrics)
MEASURED = (
    inputs.queries_unlike_data,
    effort.low_search_effort,
    lists.unbalanced_lists,
    experiments.filtered,
    experiments.cancellation,
    metrics.metric_mismatch,
    groups.weak_groups,
)


def find_causes(structure: Structure, case: Examination | None) -> tuple[Finding, ...]:
    first = [inputs.non_finite_vectors(structure, case)]
    suspected = [cause(structure, case) for cause in STRUCTURAL]
    if case is not None and case.leaked:  # no experiment on its recall would mean anything
        first.insert(0, experiments.filter_leak(case))
    elif case is not None:
        suspected.append(other := mismatch.mismatch(case))
        # Other vectors than the user's would pass for imprecise ones.
        if not other or (case.graph.about.lossy and not case.accounts_for_misses(other.severity)):
            suspected.append(experiments.storage_precision(case))
        suspected += [cause(case) for cause in MEASURED]
        named = {one.cause for one in suspected if one}
        if not named & {"id_mismatch", "stale_points", "metric_mismatch"}:  # they look the same
            suspected.append(mismatch.changed_points(case))
        found = filter(None, first + suspected)
        explained = sum(one.severity for one in found if one.cause not in UNLINKED_TO_RECALL)
        if case.low and not case.accounts_for_misses(explained):
            suspected.append(experiments.unexplained(case))
    return *filter(None, first), *_worst_first(list(filter(None, suspected)))


def _worst_first(findings: list[Finding]) -> list[Finding]:
    root = max((one.severity for one in findings if one.cause not in SYMPTOMS), default=0)

    def rank(finding: Finding) -> tuple[float, bool]:
        """A cause that accounts for half of a symptom comes before it."""
        symptom = finding.cause in SYMPTOMS
        explained = symptom and root >= finding.severity / 2
        return -min(finding.severity, root if explained else np.inf), symptom

    return sorted(findings, key=rank)
