"""`check_connected`: exactly, or by the connectivity tester of Goldreich and Ron."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core.oracle import Meter
from .._core.typing import Seed, Slots
from .._core.walk.paths import components
from .._utils.validation import as_number, one_of
from ..graph import Graph, GraphLike, as_graph
from ..graph.links import layers_of
from ..results import Cost, Result, percent

Adjacent = Callable[[int], Iterable[int]]
# Following a link of a networkx graph takes 0.1 microseconds at best, so every graph that can be
# read in a second is within this many nodes and links.
MOST_EXACT_READS = 10_000_000


@dataclass(frozen=True)
class ConnectivityCheck(Result):
    """The verdict of `check_connected`. It is true only if the graph was accepted."""

    #: False proves that the graph is not connected.
    accepted: bool
    #: With every rejection, the ids of one whole component.
    witness: tuple[Any, ...] | None
    #: True if every link was followed, so that acceptance proves the graph connected.
    exact: bool
    #: The new edges needed, as a share of n, above which the guarantee holds.
    epsilon: float
    #: The least probability of rejecting such a graph.
    confidence: float
    #: What was asked of the graph.
    cost: Cost

    def __bool__(self) -> bool:
        return self.accepted

    def __str__(self) -> str:
        if self.witness is not None:
            shown = ", ".join(map(repr, self.witness[:5])) + ", ..." * (len(self.witness) > 5)
            return f"Not connected: {len(self.witness):,} points ({shown}) form a component."
        if self.exact:
            return f"Connected: all links were followed, in {self.cost.queries:,} reads."
        return (
            f"Accepted as connected after {self.cost.queries:,} reads. A graph that needs more "
            f"than {self.epsilon:g} n new edges is rejected at least {percent(self.confidence)} "
            'of the time. A split into a few large parts can pass: method="exact" rules that out.'
        )


def check_connected(
    graph: GraphLike,
    *,
    epsilon: float = 0.01,
    confidence: float = 0.99,
    method: str = "auto",
    rng: Seed = None,
) -> ConnectivityCheck:
    """Test whether a graph is connected, ignoring the edges' direction. No coordinates are needed.

    A connected graph is never rejected. The verdict is exact, except that a very large networkx
    graph is sampled.

    Parameters
    ----------
    graph : Graph or object
        Anything that `as_graph` takes without options.
    epsilon : float
        If it is sampled, the new edges, as a share of n, above which the guarantee holds.
    confidence : float
        The least probability of rejecting such a graph.
    method : {"auto", "exact", "sublinear"}
        "exact" follows every link. "sublinear" samples a networkx graph, in a number of reads that
        does not grow with n. Other sources list no in-edges, and finding those would cost more
        than following every link, so their verdict is always exact. "auto" is exact up to ten
        million nodes and links.
    rng : int or numpy.random.Generator, optional
        Seeds the sampling.

    Returns
    -------
    ConnectivityCheck
    """
    epsilon = as_number("epsilon", epsilon, 0, 1, ends="(]")
    confidence = as_number("confidence", confidence, 0, 1)
    one_of("method", method, ("auto", "exact", "sublinear"))
    graph, generator, meter = as_graph(graph), np.random.default_rng(rng), Meter()
    graph.refuse_partition("check_connected")
    adjacent = graph.adjacent()
    if adjacent is not None and (method == "exact" or (method == "auto" and _is_small(graph))):
        adjacent = None
    if adjacent is None:
        apart = _smallest_component(graph, meter)
    else:
        apart = _sampled_component(graph, adjacent, epsilon, confidence, generator, meter)
    witness = tuple(graph.ids.of(np.sort(apart)).tolist()) if len(apart) else None
    exact = adjacent is None
    return ConnectivityCheck(witness is None, witness, exact, epsilon, confidence, Cost.of(meter))


def _is_small(graph: Graph) -> bool:
    oracle, reads = graph.oracle, graph.ids.size
    if oracle is not None and reads <= MOST_EXACT_READS:
        rows_of_length = oracle.survey()
        reads += int(rows_of_length @ np.arange(len(rows_of_length)))
    return reads <= MOST_EXACT_READS


def _smallest_component(graph: Graph, meter: Meter) -> Slots:
    """Return its live slots, or none if it is the only one."""
    layers, slots = layers_of(graph), graph.slots_at(np.arange(len(graph)))
    labels, meter.neighbors = components(layers)
    meter.degrees = sum(one.size if one.members is None else len(one.members) for one in layers)
    labels = labels[slots]
    if labels.min() == labels.max():
        return slots[:0]
    names, sizes = np.unique(labels, return_counts=True)
    return slots.compress(labels == names[sizes.argmin()])


def _sampled_component(
    graph: Graph,
    adjacent: Adjacent,
    epsilon: float,
    confidence: float,
    rng: np.random.Generator,
    meter: Meter,
) -> Slots:
    """Return the live slots of a small component that is not the only one, if one is found."""
    # A far graph has epsilon n / 2 components of at most 2 / epsilon vertices. The larger one is,
    # the likelier a start falls in it, so each doubling of the limit halves the starts.
    starts_for_singletons, n = -2 * math.log1p(-confidence) / epsilon, len(graph)
    levels = math.ceil(math.log2(min(2 / epsilon, graph.ids.size))) + 1
    outgrown: set[int] = set()  # limits only fall, so what outgrew one outgrows the rest
    for level in reversed(range(levels)):
        count = math.ceil(min(starts_for_singletons / 2 ** max(level - 1, 0), n))
        for start in graph.slots_at(rng.choice(n, count, replace=False)).tolist():
            if start not in outgrown and (
                seen := _small_component(adjacent, start, 2**level, outgrown, meter)
            ):
                members = np.array(
                    [one for one in seen if graph.eligible is None or graph.eligible[one]]
                )
                if len(members) < n:
                    return members
    return np.empty(0, np.int64)


def _small_component(
    adjacent: Adjacent, start: int, limit: int, outgrown: set[int], meter: Meter
) -> set[int]:
    """Return the start's component if it has at most `limit` vertices, or else nothing."""
    seen, queue, reads = {start}, [start], 0
    try:
        for vertex in queue:
            meter.degrees += 1
            for other in adjacent(vertex):
                reads += 1
                if other not in seen:
                    if len(seen) == limit or other in outgrown:
                        return set()
                    seen.add(other)
                    queue.append(other)
        return seen
    finally:
        meter.neighbors += reads
        outgrown |= seen  # if it is the whole graph, no other start need search it
