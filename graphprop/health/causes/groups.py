"""Groups of queries that fare worse than the mean suggests."""

from ...audit.grading import GOOD_RECALL, group_name, groups_below
from ..findings import Examination, Finding
from .effort import advice_to_raise
from .structural import EXAMPLES


def weak_groups(case: Examination) -> Finding | None:
    """A group's own interval decides: it is wide enough that chance seldom singles one out."""
    overall = case.now.result
    groups = overall.groups or {}
    # Where the mean is low, its cause speaks for the groups that are no worse than that.
    mark = min(GOOD_RECALL, overall.low) if case.low else GOOD_RECALL
    if not (weak := groups_below(overall, mark)):
        return None
    name, worst = next(iter(weak.items()))
    listed = ", ".join(
        f"{group_name(n)} ({one.value:.2f})" for n, one in list(weak.items())[:EXAMPLES]
    )
    share = sum(one.samples for one in weak.values()) / overall.samples
    return Finding(
        "weak_groups",
        f"Recall is below {mark:.2f} in {len(weak):,} of the {len(groups):,} groups, worst first: "
        f"{listed}{', ...' if len(weak) > EXAMPLES else '.'}",
        {"count": len(weak), "groups": list(weak), "worst_recall": worst.value},
        _remedy(case, name),
        (mark - worst.value) * (share if case.low else 1),
        f"group {group_name(name)} gets only {worst.value:.2f}",
    )


def _remedy(case: Examination, group: object) -> str:
    """Raise the search setting until the worst group is healthy, if that will do it."""
    source, strata, effort = case.source, case.fixed.strata, case.effort
    if source.oracle is not None:
        return case.structure.remedy_for_rows("Mend the graph with `repair(graph, target=1)`.")
    if effort is not None and strata is not None and source.groups is not None:
        sample = strata.sample
        sample = sample[source.groups.codes[sample] == list(source.groups.names).index(group)]
        for value in effort.doublings(case.graph.settings.get(effort.name, effort.lowest)):
            source = source.reading(case.graph.with_settings(**{effort.name: value}))
            recall = source.score(sample, case.fixed.truth.all_of(sample)).recalls.mean()
            if recall >= GOOD_RECALL:
                return advice_to_raise(case.graph, {effort.name: value}, f"gives it {recall:.2f}")
    return "Run `diagnose` with only that group's `queries`, to learn why."
