"""The sentence with which `check` leads: good or bad, why, and what to do next."""

from ..audit import RecallResult
from ..audit.grading import grade, low_groups, undecided_groups
from ..audit.result import NEEDS_POINTS

GATE_WORDS = {True: "PASSED", False: "FAILED", None: "UNDECIDED"}


def _leak(result: RecallResult) -> str:
    return f"the results hold {result.leaked:,} ids {result.forbidden()}"


def gate_outcome(result: RecallResult) -> tuple[str, str]:
    """Return the verdict of a gate in one word, and the reason for it."""
    word = GATE_WORDS[result.passed]
    if result.leaked:
        return word, _leak(result)
    if result.passed is False and (groups := low_groups(result)):
        return word, groups
    if result.needs_points:
        return word, NEEDS_POINTS
    if result.passed is None and (groups := undecided_groups(result)):
        return word, groups
    relation = {True: "reaches", False: "is below", None: "is too close to"}[result.passed]
    where = " in every group" * bool(result.passed and result.groups)
    return word, f"{result.kind} recall {relation} {result.threshold:g}{where}"


def lead(result: RecallResult, compressed: bool, flattered: bool) -> tuple[str, bool]:
    """Return the sentence, and whether there is a fault whose cause is worth looking for.

    `flattered` is true for an index that could only be measured on its own points.
    """
    figure = f"{result.kind} recall@{result.k} is {'about ' * result.estimated}{result.value:.3f}"
    gate, groups = result.threshold, low_groups(result)
    missed = f"so {1 - result.value:.0%} of the true neighbours are missed"
    remedy = f"give {'real' if result.estimated else 'more'} --queries"
    if result.leaked:
        return f"Bad: {_leak(result)}.", True
    if groups:
        return f"Poor: {figure} overall, and {groups}.", True
    if result.passed is False:
        return f"Too low: {figure}, and the gate is {gate:g}.", True
    if gate is None and grade(result) == "unsure":
        return f"Undecided: {figure}, but may be as low as {result.low:.2f}; {remedy}.", False
    if gate is None and grade(result) == "poor":
        return f"Poor: {figure}, {missed}.", True
    if compressed:
        return f"Undecided: {figure} on compressed vectors; give the originals as --points.", False
    if flattered:
        return f"Undecided: {figure}, but new queries may get less; give --queries.", False
    if result.passed:
        return f"Good: {figure}, which reaches the gate of {gate:g}.", False
    if gate is not None:
        remedy = f"{remedy}, or " * (result.kind == "query")
        unsure = undecided_groups(result)
        doubt = f"but {unsure}" if unsure else f"which is too close to {gate:g}"
        return f"Undecided: {figure}, {doubt}; {remedy}move the gate.", False
    if grade(result) == "fair":
        return f"Fair: {figure}, {missed}.", True
    return f"Good: {figure}, so there is nothing to do.", False
