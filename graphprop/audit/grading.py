"""Where a recall, and each of its groups, counts as good or poor, and the words for that."""

from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from .result import RecallResult

#: Without a threshold, recall is good from here, and poor where it has twice as many misses.
GOOD_RECALL, POOR_RECALL = 0.95, 0.9


def grade(result: "RecallResult") -> Literal["good", "fair", "poor", "unsure"]:
    """Judge a recall without a threshold. It is unsure if it could be either good or poor."""
    if result.low < POOR_RECALL and result.high >= GOOD_RECALL:
        return "unsure"
    if result.value >= GOOD_RECALL:
        return "good"
    return "fair" if result.value >= POOR_RECALL else "poor"


def group_name(label: Any) -> str:
    """Labels are quoted, so that none can drive a terminal."""
    return "(no label)" if label is None else repr(label)


def bar_for_groups(result: "RecallResult") -> float:
    return POOR_RECALL if result.threshold is None else result.threshold


def groups_below(result: "RecallResult", bar: float) -> "dict[Any, RecallResult]":
    """Return the groups whose whole interval is below a recall, worst first."""
    return {name: one for name, one in (result.groups or {}).items() if one.high < bar}


def low_groups(result: "RecallResult") -> str | None:
    """Say in a clause which groups are shown to be below the threshold, or else to be poor."""
    if not (result.groups and (low := groups_below(result, bar := bar_for_groups(result)))):
        return None
    name, worst = next(iter(low.items()))
    return (
        f"{len(low):,} of {len(result.groups):,} groups {'is' if len(low) == 1 else 'are'} below "
        f"{bar:g}, the worst being {group_name(name)} at {worst.value:.3f}"
    )


def undecided_groups(result: "RecallResult") -> str | None:
    """Say in a clause which groups leave a threshold undecided."""
    unsure = [item for item in (result.groups or {}).items() if item[1].passed is None]
    if result.unmeasured_groups:
        return f"group {group_name(result.unmeasured_groups[0])} has no query that is new"
    if not (unsure and result.groups):
        return None
    name, one = unsure[0]
    return (
        f"{len(unsure):,} of {len(result.groups):,} groups cannot be shown to reach "
        f"{result.threshold:g}, such as {group_name(name)} at {one.value:.3f} from a sample of "
        f"{one.samples:,}"
    )


def count_low_groups(result: "RecallResult") -> str:
    """Say how many groups fall short, and how many more may."""
    groups, gated = list((result.groups or {}).values()), result.threshold is not None
    bad = len(groups_below(result, bar := bar_for_groups(result)))
    unsure = sum((one.low if gated else one.value) < bar <= one.high for one in groups)
    low = f"below {bar:g}" if gated else f"poor (under {bar:g})"
    total = f"{len(groups):,} group{'s' * (len(groups) > 1)}"
    if bad:
        more = f", and may be in {unsure:,} more" if unsure else ""
        return f"Recall is {low} in {bad:,} of {total}{more}"
    if unsure and result.passed is False and result.high < bar:
        return f"Recall is {low} overall, though no single group has enough rows to show it"
    if unsure:
        subject = "Undecided: recall" if gated else "Recall"
        return f"{subject} may be {low} in {unsure:,} of {total}"
    return f"Recall {'reaches' if gated else 'measures at least'} {bar:g} in each of {total}"
