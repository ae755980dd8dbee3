"""`tune`: the cheapest search setting that reaches a recall."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core.typing import Seed
from .._utils.validation import as_number
from ..audit import RecallResult
from ..audit.choosing import source_of_new_queries
from ..audit.result import NEEDS_POINTS
from ..audit.trial import FixedSample
from ..errors import InputError
from ..graph import GraphLike, as_graph
from ..report.parts import Part
from ..results import Result, describe_settings, percent
from .diagnosis import find_causes
from .effort import FIRST_FRACTION, CurvePoint, EffortCurve, describe_curve
from .findings import EXPERIMENT_QUERIES, Examination
from .structure import Structure

# The search ends when the passing value is within this factor of a failing one.
RESOLUTION = 1.1
FINEST_FRACTION = 1e-4
TYPICAL_SLOPE = 1.3
SAMPLE_RANGE = (2000, 20_000)


@dataclass(frozen=True)
class Tuning(Result):
    """The outcome of `tune`. It is true only if a setting reaches the target."""

    #: For `Graph.with_settings`; None if no setting reaches the target.
    settings: dict[str, Any] | None
    #: Recall at those settings, or else at the best ones tried.
    recall: RecallResult
    #: The recall that was asked for.
    target: float
    #: That of the one-sided bound which had to reach it. It is no guarantee if the recall is
    #: `estimated`.
    confidence: float
    #: Why no setting reaches the target; None if one does.
    reason: str | None
    #: The name of the setting, such as "ef".
    setting: str
    #: Recall at each value tried.
    curve: tuple[CurvePoint, ...]

    @property
    def reached(self) -> bool:
        """Whether any setting reaches the target."""
        return self.settings is not None

    def __bool__(self) -> bool:
        return self.reached

    def verdict(self) -> str:
        """Return one sentence that says which setting reaches the target."""
        goal = f"recall@{self.recall.k} of {self.target:g}"
        if self.settings is None:
            return f"No value of {self.setting} is shown to reach {goal}."
        if self.recall.estimated:
            return f"{describe_settings(self.settings)} is estimated to reach {goal}."
        return f"{describe_settings(self.settings)} reaches {goal}."

    def describe(self) -> Iterator[Part]:
        yield describe_curve(self.setting, self.curve, self.recall.settings)
        yield from self.recall.describe()

    def __str__(self) -> str:
        if self.settings is None:
            return f"{self.verdict()} {self.reason}"
        certainty = "" if self.recall.estimated else f" with {percent(self.confidence)} confidence"
        return f"{self.verdict().removesuffix('.')}{certainty}: {self.recall.figure()}."


def tune(
    graph: GraphLike,
    k: int | None = None,
    *,
    target: float = 0.95,
    confidence: float = 0.95,
    queries: Any = None,
    rng: Seed = None,
    n_jobs: int | None = None,
) -> Tuning:
    """Find the lowest search setting (ef, nprobe, epsilon) whose query recall reaches `target`.

    Every setting is judged against one ground truth. The index is not changed: apply the result's
    ``settings`` yourself.

    Parameters
    ----------
    graph : Graph or object
        An index that has a search setting.
    k : int, default=10
    target : float
        The query recall to reach, below 1.
    confidence : float
        That of the one-sided bound which must reach `target`.
    queries : array, sparse matrix or path, optional
        Vectors like those to come, of shape (m, dim). By default stored points stand in.
    rng : int or numpy.random.Generator, optional
        Seeds the sampling.
    n_jobs : int, optional
        Threads; by default every core. The result does not depend on it.

    Returns
    -------
    Tuning

    Raises
    ------
    InputError
        If the source has no search setting to vary, or only compressed vectors are at hand.
    """
    target, confidence = (
        as_number("target", target, 0, 1),
        as_number("confidence", confidence, 0, 1),
    )
    graph, generator = as_graph(graph), np.random.default_rng(rng)
    if not graph.searcher:
        raise InputError(f"this {graph.backend} graph has no search to tune; see repair")
    if not graph.tunable:
        raise InputError(
            f"tune has nothing to vary: this {graph.backend} source offers no search setting "
            "that is known to raise recall. To check it as it is, give query_recall a `threshold` "
            "(on the command line, check --min-recall)"
        )
    if graph.compressed:
        raise InputError(f"no setting can be shown to reach a recall: {NEEDS_POINTS}")
    # The bound must come within a small part of what the target leaves to miss.
    samples = int(np.clip(45 / (1 - target), *SAMPLE_RANGE))
    # Only the interval's lower end matters, so it may take all of the risk.
    two_sided = max(2 * confidence - 1, 0.01)
    with graph.naming_points():
        reader = source_of_new_queries(graph, k, queries, generator, n_jobs)
        trial = FixedSample(reader, samples, generator, target=target, confidence=two_sided)
        effort = EffortCurve(trial)
        best = _cheapest(effort, target)
        return Tuning(
            settings={**best.settings} if best.passed else None,
            recall=best,
            target=target,
            confidence=confidence,
            reason=None if best.passed else _why_not(trial, best, target, generator),
            setting=effort.name,
            curve=effort.curve(),
        )


def _cheapest(effort: EffortCurve, target: float) -> RecallResult:
    """Recall rises with the setting, so a wrong pass needs the one bound at the border to fail."""
    failing: list[float] = []
    passing, value = math.inf, effort.lowest
    while value not in effort.measured:
        result = effort.at(value, give_up=True).result
        if result.leaked:
            return result
        if result.passed:
            passing = value
        else:
            failing.append(value)
        if not failing or passing <= max(RESOLUTION * failing[-1], 0.01):
            break
        if passing == math.inf and result.value == 1:  # nothing is gained beyond a flawless sample
            break
        value = _next_value(effort, failing, passing, target)
    if passing == math.inf:
        return max((one.result for one in effort.measured.values()), key=lambda one: one.value)
    return effort.measured[passing].result


def _next_value(effort: EffortCurve, failing: list[float], passing: float, target: float) -> float:
    """Aim at the border, as the share missed falls with about a power of the setting."""

    def excess(value: float) -> float:
        """The logarithm of the share that a full sample would leave unproven, over that allowed."""
        result = effort.measured[value].result
        margin = (result.value - result.low) * (result.samples / len(effort.trial.sample)) ** 0.5
        return math.log(max(1 - result.value + margin, 1e-9) / (1 - target))

    low, unit = failing[-1], 1 if effort.setting.integer else FINEST_FRACTION
    if low:
        other, slope = passing, TYPICAL_SLOPE
        if passing == math.inf:
            other = failing[-2] if len(failing) > 1 else 0
        if other:
            slope = (excess(low) - excess(other)) / math.log(other / low)
        value = 1.02 * low * math.exp(min(excess(low) / max(slope, 1e-3), math.log(2)))
    else:
        value = min(FIRST_FRACTION, passing / 2)
    # Near either end, step just so far that the expected outcome ends the search.
    steps = max(math.floor(max(value, low * RESOLUTION) / unit), round(low / unit) + 1)
    if passing < math.inf:
        steps = min(steps, math.ceil(passing / RESOLUTION / unit), round(passing / unit) - 1)
    return min(round(steps * unit, 4), effort.highest)


def _why_not(
    trial: FixedSample, best: RecallResult, target: float, rng: np.random.Generator
) -> str:
    at = f"at {describe_settings(best.settings)}"
    if best.leaked:
        return (
            f"filter_leak: {at}, the searches returned {best.leaked:,} ids that the filter forbids."
        )
    if best.estimated and best.high >= target:
        return (
            f"Recall is estimated as {best.value:.4f} {at}, but could be as low as {best.low:.4f}: "
            "give `queries` that the index does not hold (on the command line, --queries)."
        )
    if best.high >= target:
        return (
            f"Recall is {best.value:.4f} {at}, but {best.samples:,} samples prove only "
            f"{best.low:.4f}: give more queries, or a lower target."
        )
    graph = trial.source.graph.with_settings(**best.settings)
    structure, reader = Structure(graph), trial.source.reading(graph)
    case = Examination(
        graph, structure, FixedSample(reader, EXPERIMENT_QUERIES, rng), rng, known_low=True
    )
    causes = [one for one in find_causes(structure, case) if one.severity]
    best_is = "The best is estimated as" if best.estimated else "The best is"
    return " ".join([f"{best_is} {best.value:.3f} {at}.", *map(str, causes[:1])])
