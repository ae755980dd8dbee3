"""`check_knn`: one-sided property testers for k-NN graphs."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._core.typing import Seed
from .._utils.validation import as_count, as_number, one_of
from ..errors import InputError
from ..graph import GraphLike, as_graph
from ..results import Cost, Result, conditions, percent
from .bounds import kissing_upper_bound
from .result import NEEDS_POINTS
from .source import QuerySource
from .stand_ins import stored_rows_among
from .witness import Witness, WitnessSearch

FIRST_SEARCHED_ROUND = 48


@dataclass(frozen=True)
class KnnCheck(Result):
    """A tester's verdict. It is true only if the graph was accepted."""

    #: False proves the graph inexact. None means that it is undecided.
    accepted: bool | None
    #: The proof, with every rejection.
    witness: Witness | None
    #: "auto" or "paper".
    method: str
    #: The share of missing edges from which the guarantee holds.
    epsilon: float
    #: The least probability of rejecting an epsilon-far graph; None with `c1` and `c2`.
    confidence: float | None
    #: How many rows were read.
    samples: int
    #: Neighbours a row, the point itself not counted.
    k: int
    #: The name of the metric.
    metric: str
    #: The search settings that were in force.
    settings: dict[str, Any]
    #: True if only the index's rounded or compressed vectors were at hand.
    lossy_vectors: bool
    #: What was asked of the graph.
    cost: Cost
    #: Why it is undecided: `max_queries` ran out, the `queries` cannot support the guarantee,
    #: or only compressed vectors were at hand.
    reason: str | None = None

    def __bool__(self) -> bool:
        return self.accepted is True

    def __str__(self) -> str:
        how = conditions(self.metric, self.settings, self.lossy_vectors)
        measured = f"({how}; {self.cost.queries:,} reads)"
        if self.witness is not None:
            return f"Not an exact {self.k}-NN graph: {self.witness} {measured}."
        if self.accepted is None:
            return f"Undecided: {self.reason} {measured}."
        text = f"Accepted as a {self.k}-NN graph: no witness in {self.samples:,} rows {measured}."
        if self.confidence is None:
            return f"{text} These sample sizes carry no guarantee."
        return (
            f"{text} A graph that lacks {percent(self.epsilon)} of its edges "
            f"is rejected at least {percent(self.confidence)} of the time."
        )


def check_knn(
    graph: GraphLike,
    k: int | None = None,
    *,
    epsilon: float = 0.01,
    confidence: float = 0.99,
    method: str = "auto",
    c1: float | None = None,
    c2: float | None = None,
    queries: Any = None,
    max_queries: int | None = None,
    rng: Seed = None,
    n_jobs: int | None = None,
) -> KnnCheck:
    """Test whether a graph is a k-NN graph. An exact one is never rejected.

    Parameters
    ----------
    graph : Graph or object
        Anything that `as_graph` takes without options.
    k : int, optional
        Never counts the point itself. By default the stored width, or 10 for an index.
    epsilon : float
        A graph that lacks this share of its edges is rejected with probability `confidence`.
        A better graph may be rejected too, if it is not exact.
    confidence : float
        The least probability of that rejection.
    method : {"auto", "paper"}
        "paper" is Algorithm 1 of Fichtenberger and Rohde (NeurIPS 2018). Its sample sizes nearly
        always reach n, which makes it quadratic; "auto" gives the same guarantee from
        ln(1 / (1 - confidence)) / epsilon rows.
    c1, c2 : float, optional
        With "paper": one run at the sizes of the paper's experiments, without a guarantee.
    queries : array of shape (m, dim), optional
        Test an index's results for these vectors, rather than for its own points. They are a
        sample, so acceptance needs ln(1 / (1 - confidence)) / epsilon of them: 461 by default.
    max_queries : int, optional
        Read at most this many neighbours, degrees and points.
    rng : int or numpy.random.Generator, optional
        Seeds the sampling.
    n_jobs : int, optional
        Threads; by default every core. The result does not depend on it.

    Returns
    -------
    KnnCheck
    """
    epsilon = as_number("epsilon", epsilon, 0, 1, ends="(]")
    confidence = as_number("confidence", confidence, 0, 1)
    one_of("method", method, ("auto", "paper"))
    constants = None
    if c1 is not None or c2 is not None:
        if method != "paper" or c1 is None or c2 is None:
            raise InputError('c1 and c2 go together, and with method="paper"')
        constants = as_number("c1", c1), as_number("c2", c2)
    if max_queries is not None:
        max_queries = as_count("max_queries", max_queries, 0)

    graph = as_graph(graph)
    graph.refuse_partition("check_knn")
    source = QuerySource(graph, k, queries, n_jobs)
    search = WitnessSearch(source, max_queries, np.random.default_rng(rng))
    run = partial(_auto if method == "auto" else partial(_paper, constants=constants), search)
    with source.graph.naming_points():
        witness = run(epsilon, confidence)
        # A query that the index holds can prove it wrong, but is too easy to vouch for it.
        if not witness and queries is not None and (copies := stored_rows_among(source)):
            rows, slots = copies
            search.source = source.keeping(rows[slots < 0], int((slots >= 0).sum()))
            witness = run(epsilon, confidence) if search.source.size else None
    reason = None if witness else _why_undecided(search, epsilon, confidence)
    return KnnCheck(
        accepted=None if reason else witness is None,
        reason=reason,
        witness=witness,
        method=method,
        epsilon=epsilon,
        confidence=None if constants else confidence,
        samples=search.checked,
        cost=Cost.of(source.meter),
        **source.conditions(),
    )


def _rows_needed(epsilon: float, confidence: float) -> float:
    return -math.log1p(-confidence) / epsilon


def _why_undecided(search: WitnessSearch, epsilon: float, confidence: float) -> str | None:
    """Return why the lack of a witness shows nothing, if it does not."""
    source, needed = search.source, _rows_needed(epsilon, confidence)
    if search.cut_short:
        return "max_queries ran out before any witness was found"
    if source.graph.compressed:
        return f"no witness was found, but {NEEDS_POINTS}"
    if source.queries is not None and source.size < needed:
        new = " that the index does not hold" if source.set_aside else ""
        return (
            f"no witness was found, but epsilon={epsilon:g} at {percent(confidence)} confidence "
            f"needs {np.ceil(needed):,.0f} queries{new}, and there are {source.size:,}"
        )
    return None


def _auto(search: WitnessSearch, epsilon: float, confidence: float) -> Witness | None:
    """An epsilon-far graph has epsilon * n incomplete vertices, so a sample holds one."""
    source = search.source
    count = math.ceil(min(_rows_needed(epsilon, confidence), source.size))
    sample = search.rng.choice(source.size, count, replace=False)
    if source.oracle is not None or math.isfinite(search.budget):
        return search.run(sample, local_first=True)
    # Each row of an index costs a search, and most indexes are caught by the first few.
    start = 0
    while start < count:
        stop = 3 * start + FIRST_SEARCHED_ROUND
        if witness := search.run(sample[start:stop]):
            return witness
        start = stop
    return None


def _paper(
    search: WitnessSearch, epsilon: float, confidence: float, constants: tuple[float, float] | None
) -> Witness | None:
    source, rng = search.source, search.rng
    n, k = len(source.graph), source.k
    if constants is not None:
        n_checked = constants[0] * 8 * k * math.sqrt(n)
        n_targets = constants[1] * k * math.sqrt(n) * math.log(10)
        runs = 1
    else:
        n_checked, n_targets = 100 * k * math.sqrt(n) / epsilon, math.inf
        # The kissing number limits how many stored points share a witness in Euclidean space.
        # Nothing limits that for other metrics or for queries, so they face every point.
        if source.graph.metric == "euclidean" and source.queries is None:
            kissing = min(kissing_upper_bound(source.space.dim), n)
            n_targets = math.log(10) * k * kissing * math.sqrt(n)
        runs = math.ceil(math.log1p(-confidence) / math.log(1 / 3))  # each errs a third at most
    n_checked, n_targets = math.ceil(min(n_checked, source.size)), math.ceil(min(n_targets, n))
    if (n_checked, n_targets) == (source.size, n):
        runs = 1
    for _ in range(runs):
        sample = rng.choice(source.size, n_checked, replace=False)
        targets = None
        if n_targets < n:
            targets = source.graph.slots_at(np.unique(rng.integers(n, size=n_targets)))
        witness = search.run(sample, targets, max_degree=100 * k / epsilon)
        if witness or search.cut_short:
            return witness
    return None
