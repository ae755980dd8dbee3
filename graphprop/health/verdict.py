"""The sentence that leads a diagnosis: good or bad, why, and what to do."""

from collections.abc import Sequence

from ..audit import RecallResult
from ..audit.grading import GOOD_RECALL, grade
from .causes import UNLINKED_TO_RECALL
from .findings import Finding

STATES = {"good": "is good", "fair": "is fair", "poor": "is low", "unsure": "is uncertain"}
# No experiment shows that these cause a low recall, so they are named beside it.
BESIDE_RECALL = (*UNLINKED_TO_RECALL, "non_finite_vectors", "deletions", "unexplained")


def verdict(findings: Sequence[Finding], recall: RecallResult | None, undecided: str | None) -> str:
    if not findings or not (first := findings[0]).severity:
        if undecided:
            return f"Undecided: {undecided}."
        lead = (
            "No fault was found" if recall is None else f"{_state(recall)}, and no fault was found"
        )
        return f"{lead}. Note that {findings[0].reason}." if findings else f"{lead}."
    if recall is None or recall.leaked or (undecided and recall.value >= GOOD_RECALL):
        lead = "There is a fault:"
    elif recall.value >= GOOD_RECALL:
        lead = f"{_state(recall)}, but"
    elif first.cause in BESIDE_RECALL or first.severity < (1 - recall.value) / 4:
        lead = f"{_state(recall)}, and"
    else:
        lead = f"{_state(recall)} because"
    remedy = first.advice.partition(". ")[0].removesuffix(".")
    return f"{lead} {first.reason}. {remedy}." + (f" Undecided: {undecided}." if undecided else "")


def _state(recall: RecallResult) -> str:
    """Rounding must not make a flawed recall 1.00, or a low one 0.95."""
    value = recall.value
    figure = f"{value:.{3 if round(value, 2) in (1, GOOD_RECALL) and value < 1 else 2}f}"
    figure = f"about {figure}" if recall.estimated else figure
    return f"Recall {STATES[grade(recall)]} ({figure})"
