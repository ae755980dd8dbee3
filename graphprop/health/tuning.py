"""`tune`: the fastest search settings that reach a recall."""

import itertools
import math
import time
from collections.abc import Collection, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from .._core.typing import Seed, Settings
from .._utils.validation import as_number
from ..audit import RecallResult
from ..audit.choosing import NeedsQueriesError, source_of_new_queries
from ..audit.result import NEEDS_POINTS
from ..audit.source import QuerySource
from ..audit.trial import FixedSample
from ..errors import InputError, InputTypeError
from ..graph import Graph, GraphLike, as_graph
from ..results import describe_settings
from .causes import find_causes
from .effort import CurvePoint, EffortCurve, useful_range
from .findings import EXPERIMENT_QUERIES, Examination
from .latency import Latency, time_searches
from .setting_search import Frontier, ladder, search_one_setting
from .structure import Structure
from .tuning_result import Combination, Tuning

SAMPLE_RANGE = (2000, 20_000)
# A sample with this many expected misses gives a bound close to its mean, with risk to spare for
# a fine ladder of values. A smaller one gets only doublings.
AMPLE_MISSES, RUNGS_PER_DOUBLING = 45, 3
MOST_COMBINATIONS = 10_000  # each is searched, so a larger grid is a mistake
# Medians within this factor count as equal, so that noise seldom decides between them.
SAME_SPEED = 1.1


def tune(
    graph: GraphLike,
    k: int | None = None,
    *,
    target: float = 0.95,
    confidence: float = 0.95,
    grid: Mapping[str, Sequence[Any]] | None = None,
    queries: Any = None,
    groups: Any = None,
    rng: Seed = None,
    n_jobs: int | None = None,
) -> Tuning:
    """Find the fastest search settings whose query recall reaches `target`.

    All settings are judged against one ground truth. The index is not changed: apply the result's
    ``settings`` yourself.

    Parameters
    ----------
    graph : Graph or object
        An index that has search settings, or a function that takes them as keywords.
    k : int, default=10
    target : float
        The query recall to reach, below 1.
    confidence : float
        The least probability that the chosen settings reach `target`, however many were tried.
    grid : mapping, optional
        The values to try for each setting, in up to 10,000 combinations. Other settings stay as
        they are. By default, all that the library offers are varied. A function needs a grid.
    queries : array, sparse matrix or path, optional
        Vectors like those to come, of shape (m, dim). By default stored points stand in.
    groups : sequence, optional
        If the graph has a partition, the label that each of `queries` is searched in. `target` is
        still the mean over all queries.
    rng : int or numpy.random.Generator, optional
        Seeds the sampling. Latency differs from run to run, and so may the choice between
        combinations that are about as fast.
    n_jobs : int, optional
        Threads; by default every core. Latency is always measured on one.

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
    if groups is not None and (graph.partition is None or queries is None):
        raise InputError(
            "tune takes `groups` only to tell in which partition each of the `queries` is "
            "searched. To see each group's recall, give them to query_recall "
            "(on the command line, to `graphprop check`)"
        )
    listed = _listed_values(graph, grid)
    # The queries are vetted by a search, and a function's keyword may have no default.
    graph = graph.with_settings(
        **{n: one[-1] for n, one in listed.items() if n not in graph.settings}
    )
    if graph.compressed:
        raise InputError(f"no setting can be shown to reach a recall: {NEEDS_POINTS}")
    with graph.naming_points():
        start = time.perf_counter()
        source = source_of_new_queries(graph, k, queries, generator, n_jobs, groups)
        names = [*graph.tunable, *listed] if grid is None else list(listed)
        if source.description()["method"] == "replay":
            if grid is None:  # a replay heeds the beam alone
                names, listed = names[:1], {}
            _require_beam(graph, names)
        fixed, results = _measure(source, listed, names, target, confidence, generator)
        finalists = _finalists(results, names, graph.tunable)
        views = [graph.with_settings(**result.settings) for result in results]
        latencies = time_searches(fixed, views, finalists, time.perf_counter() - start)
        reason = None
        if finalists:
            chosen = _fastest(finalists, latencies)
        else:
            chosen = results.index(max(results, key=lambda one: (not one.leaked, one.value)))
            if len(names) > 1 and results[chosen].samples < len(fixed.sample):
                # A glance at one of many has too wide an interval to tell why it fell short.
                results[chosen] = fixed.measure(views[chosen]).result
            reason = _why_not(fixed, results[chosen], target, grid is not None, generator)
    best = results[chosen]
    tried = tuple(
        Combination(
            {name: one.settings[name] for name in names},
            *(one.value, one.low, one.high, one.samples),
            passed=bool(one.passed),
            chosen=one is best and reason is None,
            latency=latency,
        )
        for one, latency in zip(results, latencies, strict=True)
    )
    setting = next((name for name in names if _is_number(best.settings[name])), names[0])
    return Tuning(
        settings=None if reason else {**best.settings},
        recall=best,
        target=target,
        confidence=confidence,
        reason=reason,
        setting=setting,
        curve=_curve(tried, tried[chosen].settings, setting),
        latency=latencies[chosen],
        tried=tried,
        code=None if reason else graph.about.code_for(tried[chosen].settings),
    )


def _listed_values(graph: Graph, grid: Any) -> Mapping[str, Sequence[Any]]:
    """Return the grid once it is known to be sound, or else the source's words and switches."""
    if not graph.searcher:
        raise InputError(f"this {graph.backend} graph has no search to tune; see repair")
    if grid is None:
        if graph.tunable or graph.open_choices:
            return graph.open_choices
        if graph.searcher.is_function:
            raise InputError(
                "tune has nothing to vary: list the values of the function's keywords, as in "
                'grid={"ef": [20, 40, 80]}'
            )
        raise InputError(
            f"tune has nothing to vary: this {graph.backend} source offers no search setting "
            "that is known to raise recall. To check it as it is, give query_recall a `threshold` "
            "(on the command line, check --min-recall)"
        )
    if not (isinstance(grid, Mapping) and grid and all(isinstance(name, str) for name in grid)):
        raise InputTypeError(
            f'grid must map names of settings to their values, as in {{"ef": [20, 40]}}; '
            f"got {grid!r}"
        )
    listed = {name: one.tolist() if hasattr(one, "tolist") else one for name, one in grid.items()}
    for name, values in listed.items():
        if isinstance(values, (str, bytes)) or not isinstance(values, Sequence) or not values:
            raise InputError(f"the grid must list one or more values of {name}; got {values!r}")
    if (size := math.prod(map(len, listed.values()))) > MOST_COMBINATIONS:
        raise InputError(f"the grid has {size:,} combinations; the limit is {MOST_COMBINATIONS:,}")
    for name, values in listed.items():
        for value in values:
            graph.with_settings(**{name: value})
    return listed


def _require_beam(graph: Graph, names: Sequence[str]) -> None:
    for name in names:
        if graph.layers and name != graph.layers.beam_setting:
            raise NeedsQueriesError(f"a replay of the search cannot show what {name} changes")


def _measure(
    source: QuerySource,
    listed: Mapping[str, Sequence[Any]],
    names: Sequence[str],
    target: float,
    confidence: float,
    rng: np.random.Generator,
) -> tuple[FixedSample, list[RecallResult]]:
    """Measure every combination of the listed values, and search along the other settings."""
    samples = int(np.clip(AMPLE_MISSES / (1 - target), *SAMPLE_RANGE))

    def sample_among(count: int) -> FixedSample:
        """Only the interval's lower end matters, so it may take all of its share of the risk."""
        two_sided = max(1 - 2 * (1 - confidence) / count, 0.01)
        return FixedSample(source, samples, rng, target=target, confidence=two_sided)

    if len(names) == 1 and not listed:
        return (fixed := sample_among(1)), search_one_setting(EffortCurve(fixed), target)
    is_ample = round(min(samples, source.size) * (1 - target)) >= AMPLE_MISSES
    per_doubling = RUNGS_PER_DOUBLING if is_ample else 1
    ladders = {
        name: ladder(setting, *useful_range(setting, source), per_doubling)
        for name, setting in source.graph.tunable.items()
        if name in names and name not in listed
    }
    # The risk is split over all that could be tried, so it does not matter how they are picked.
    fixed = sample_among(math.prod(map(len, [*listed.values(), *ladders.values()])))
    results = []
    for values in itertools.product(*listed.values()):
        settings = dict(zip(listed, values, strict=True))
        results += Frontier(fixed, settings, ladders, per_doubling).search()
    return fixed, results


def _finalists(
    results: Sequence[RecallResult], names: Sequence[str], efforts: Collection[str]
) -> list[int]:
    """List those that pass and may be the fastest. Less recall is likely less work, so it leads."""

    def is_within(one: Settings, other: Settings) -> bool:
        return all(one[n] <= other[n] if n in efforts else one[n] == other[n] for n in names)

    passing = {at: result.settings for at, result in enumerate(results) if result.passed}
    finalists = (
        at
        for at, one in passing.items()
        if not any(is_within(other, one) and other != one for other in passing.values())
    )
    return sorted(finalists, key=lambda at: results[at].value)


def _fastest(finalists: Sequence[int], latencies: Sequence[Latency | None]) -> int:
    seconds = {at: one.p50 if (one := latencies[at]) else math.inf for at in finalists}
    return next(at for at in finalists if seconds[at] <= SAME_SPEED * min(seconds.values()))


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _curve(tried: Sequence[Combination], best: Settings, name: str) -> tuple[CurvePoint, ...]:
    points = (
        CurvePoint(one.settings[name], one.recall, one.low, one.high, one.samples)
        for one in tried
        if _is_number(one.settings[name]) and {**one.settings, name: best[name]} == best
    )
    return tuple(sorted(points, key=lambda point: point.setting))


def _why_not(
    fixed: FixedSample, best: RecallResult, target: float, has_grid: bool, rng: np.random.Generator
) -> str:
    at = f"at {describe_settings(best.settings)}"
    if best.leaked:
        return f"filter_leak: {at}, the searches returned {best.leaked:,} ids {best.forbidden()}."
    best_is = "The best is estimated as" if best.estimated else "The best is"
    if has_grid and best.value < target:
        return f"{best_is} {best.value:.3f} {at}: widen the grid, or see diagnose."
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
    graph = fixed.source.graph.with_settings(**best.settings)
    structure, source = Structure(graph), fixed.source.reading(graph)
    case = Examination(
        graph, structure, FixedSample(source, EXPERIMENT_QUERIES, rng), rng, known_low=True
    )
    causes = [one for one in find_causes(structure, case) if one.severity]
    return " ".join([f"{best_is} {best.value:.3f} {at}.", *map(str, causes[:1])])
