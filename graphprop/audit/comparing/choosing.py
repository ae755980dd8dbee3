"""Chooses the queries on which two sources, or a source and a saved run, are compared."""

from typing import Any

import numpy as np

from ..._core.typing import Seed
from ..._utils.validation import as_count, as_number
from ...errors import InputError
from ...graph import Graph, GraphLike, as_graph
from ...graph.metrics import metric_name
from ...graph.points import as_queries
from ..source import QuerySource
from ..stand_ins import NeedsQueriesError, StandIns
from .baseline import Baseline
from .pairs import Pairs
from .result import Comparison
from .run import Run, Setup, pilot_rng, source_for


def compare(
    before: GraphLike | Baseline,
    after: GraphLike,
    k: int | None = None,
    *,
    queries: Any = None,
    groups: Any = None,
    tolerance: float = 0.005,
    samples: int | None = None,
    confidence: float = 0.95,
    rng: Seed = None,
    n_jobs: int | None = None,
) -> Comparison:
    """Tell whether recall@k got worse, by scoring two sources on the same queries.

    Each is judged against the true neighbours among its own points.

    Parameters
    ----------
    before : Graph, object or Baseline
        The reference: anything that `as_graph` takes without options, or a saved run.
    after : Graph or object
        What is judged. For another setting of one index, pass ``before.with_settings(...)``.
    k : int, optional
        By default 10 for indexes, the lesser width of stored graphs, or that of a saved run.
    queries : array, sparse matrix or path, optional
        Of shape (m, dim). Without them, stored graphs are paired by id, and for indexes stored
        points stand in, so that the result is ``.estimated``. A saved run has its own queries.
        As many again take their place row by row, which suits data that was embedded anew.
    groups : sequence, mapping or str, optional
        A label for each query, or else for each point of `after`, as in `query_recall`. The
        comparison also fails if any one group is shown to have got worse.
    tolerance : float
        The drop in recall that is accepted.
    samples : int, optional
        How many queries to score. By default, from 1,000 to 32,000, until it is decided.
    confidence : float
        The least probability that the interval holds the true difference.
    rng, n_jobs
        As in `graph_recall`.

    Returns
    -------
    Comparison

    Raises
    ------
    InputError
        If the two differ in metric or dimension, or a saved run has another k or differs in having
        a partition. Also if there are no new `queries`, and stored points cannot stand in for them.
    """
    tolerance = as_number("tolerance", tolerance, 0, 1, ends="[)")
    confidence = as_number("confidence", confidence, 0, 1)
    samples = None if samples is None else as_count("samples", samples)
    after, generator = as_graph(after), np.random.default_rng(rng)
    with after.naming_points():
        if queries is not None:
            queries = as_queries(queries, after.space.dim, after.columns)
        if isinstance(before, Baseline):
            pairs = _against_saved(before, after, k, queries, groups, n_jobs)
        else:
            pairs = _against_live(as_graph(before), after, k, queries, groups, n_jobs)
            if pairs.before.setup.partitioned != pairs.after.setup.partitioned:
                pairs.notes.append(
                    "Only one side has a partition, so their true neighbours differ."
                )
        return pairs.measure(samples, tolerance, confidence, generator)


def _require_alike(metric: str, dim: int, after: Graph) -> None:
    now = {"metric": metric_name(after.metric), "dimension": after.space.dim}
    for name, was in (("metric", metric), ("dimension", dim)):
        if was != now[name]:
            raise InputError(
                f"the {name} was {was} before and is {now[name]} after, and recalls under "
                f"different {name}s cannot be compared"
            )


def _against_live(
    before: Graph, after: Graph, k: int | None, queries: Any, groups: Any, n_jobs: Any
) -> Pairs:
    _require_alike(metric_name(before.metric), before.space.dim, after)
    with before.naming_points():
        k = min(graph.resolve_k(k, for_queries=queries is not None) for graph in (before, after))
        if queries is None and not after.is_index:
            if before.source is after.source and before.settings != after.settings:
                raise NeedsQueriesError("settings do not change the neighbours that a graph stores")
            source = QuerySource(before, k, None, n_jobs)
        else:
            of_queries = None if queries is None else groups
            source = source_for(before, k, queries, of_queries, n_jobs)
    run = Run(source)
    if source.queries is None:
        return Pairs(run, _by_id(run.setup, after, groups if queries is None else None, n_jobs))
    other = QuerySource(after, k, queries, n_jobs, groups)
    return Pairs(run, Run(other if source.kept is None else other.keeping(source.kept, 0)))


def _against_saved(
    saved: Baseline, after: Graph, k: int | None, queries: Any, groups: Any, n_jobs: Any
) -> Pairs:
    setup = saved.setup
    _require_alike(setup.metric, setup.dim, after)
    if k is not None and as_count("k", k) != setup.k:
        raise InputError(f"the baseline was measured at k={setup.k}, and cannot be used at k={k}")
    if setup.partitioned != (after.partition is not None):
        was, remedy = ("with", "give") if setup.partitioned else ("without", "leave out")
        raise InputError(
            f"the baseline was measured {was} a partition, which changes the true neighbours: "
            f"{remedy} `partition` (on the command line, --partition), or save a new baseline"
        )
    if saved.queries is None:
        pairs = Pairs(saved, _by_id(setup, after, groups if queries is None else None, n_jobs))
        if queries is not None and not saved.stored_queries:
            pairs.notes.append("The baseline was saved without queries, so none were used.")
        return pairs
    if queries is not None and len(queries) == saved.size:
        source = QuerySource(after, setup.k, queries, n_jobs, groups).keeping(saved.available, 0)
        pairs = Pairs(saved, Run(source))
        if (source.queries != saved.queries).sum():
            pairs.notes.append("The given queries took the place of the saved ones, row by row.")
        return pairs
    if queries is None and groups is not None:
        raise InputError(
            "the baseline has its own queries, so give those again with their groups, "
            "or give the groups when you save it"
        )
    pairs = Pairs(saved, Run(QuerySource(after, setup.k, saved.queries, n_jobs, saved.labels())))
    if queries is not None:
        pairs.notes.append("The baseline's own queries were used, not those given.")
    return pairs


def _by_id(before: Setup, after: Graph, groups: Any, n_jobs: int | None) -> Run:
    if before.method != "stored":
        return Run(StandIns(after, before.k, pilot_rng(), n_jobs, groups=groups))
    return Run(QuerySource(after, before.k, None, n_jobs, groups))
