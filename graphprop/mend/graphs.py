"""Repairs a k-NN graph, and certifies the result on a fresh sample."""

from typing import Any

import numpy as np

from .._core.typing import Floats, Slots
from .._core.walk.paths import changes, degrees, reversed_links
from ..adapter import ArrayOracle, Layer
from ..adapter.layers import layer_of
from ..audit.source import QuerySource
from ..audit.trial import FixedSample
from ..graph import Graph
from .neighbors import RowMender, joined
from .result import Repair

# A sample should hold this many wholly wrong rows' worth of misses at the target, so that a graph
# which misses half as much can be told from it.
MISSES_AT_TARGET = 14
SAMPLE_RANGE = (800, 20_000)  # enough to report a recall, and a cap on the cost of a look
RISK = 0.05  # `repair` promises 95% confidence


def repair_graph(
    graph: Graph, k: int | None, target: float, rng: np.random.Generator, n_jobs: int | None
) -> Repair:
    assert graph.neighbor_lists is not None
    old, directed = layer_of(graph.neighbor_lists.oracle), graph.neighbor_lists.directed
    only_add = k is None and not (directed and _has_one_length(graph, old))
    if only_add:
        k = _k_of_uneven_rows(graph, old)
    mender, sample = _mend(QuerySource(graph, k, None, n_jobs), target, rng)
    new = Layer(graph.ids.size, mender.slots)
    mutual = not directed or (only_add and changes(old, reversed_links(old)) == (0, 0))
    if mutual:
        new = joined(new, reversed_links(new))
    if only_add:
        new = joined(old, new)
        repaired = graph.rewriter.with_edges(*_edge_list(mender.slots, mender.distances, mutual))
    else:
        repaired = graph.rewriter.with_rows(mender.slots, mender.distances)
    rows = reversed(new.to_csr()) if only_add or mutual else [mender.slots]
    mended = graph.with_neighbors(repaired, ArrayOracle(*rows), mender.k)
    before, after = sample.measure().result, sample.measure(mended).result
    added, removed = (count // (1 if directed else 2) for count in changes(old, new))
    return Repair(repaired, mended, before, after, added, removed)


def _mend(
    source: QuerySource, target: float, rng: np.random.Generator
) -> tuple[RowMender, FixedSample]:
    """Return mended rows, and the sample that vouches for them."""

    def fresh_sample(misses: int = MISSES_AT_TARGET, risk: float = RISK) -> FixedSample:
        if target == 1:
            return FixedSample(source, SAMPLE_RANGE[0], rng)
        samples = int(np.clip(misses / (1 - target), *SAMPLE_RANGE))
        return FixedSample(source, samples, rng, target=target, confidence=1 - risk)

    mender = RowMender(source, target, fresh_sample, rng)
    for look, draft in enumerate(mender.drafts()):
        # An interval's lower end takes half of its risk, so all the looks together take RISK.
        mender.guide = sample = fresh_sample(risk=RISK / 2**look)
        if sample.measure(draft).result.passed:
            return mender, sample
    return mender, fresh_sample(MISSES_AT_TARGET // 2)  # the rows are exact, so they miss none


def _lengths(graph: Graph, rows: Layer) -> Slots:
    return degrees(rows)[0][graph.slots_at(np.arange(len(graph)))]


def _has_one_length(graph: Graph, rows: Layer) -> bool:
    """A table whose rows are mostly full has a width, whatever a few of them lack."""
    oracle = graph.oracle
    if isinstance(oracle, ArrayOracle) and oracle.fixed_width:
        # The point itself, and repeats, take a place without being a neighbour.
        entries: Any = oracle.entries
        return bool(entries.ndim == 1 or (entries.min(axis=1) < 0).mean() <= 0.5)
    return not np.ptp(_lengths(graph, rows))


def _k_of_uneven_rows(graph: Graph, rows: Layer) -> int | None:
    """Choose as the audits do, except that an isolated point does not make k 0."""
    lengths = _lengths(graph, rows)
    if (graph.neighbor_lists and graph.neighbor_lists.recorded_k) or not lengths.any():
        return None
    is_usual = np.mean(lengths == lengths.max()) >= 0.5
    return int(lengths.max() if is_usual else lengths[lengths > 0].min())


def _edge_list(slots: Slots, distances: Floats, mutual: bool) -> tuple[Slots, Slots, Floats]:
    starts, places = np.nonzero(slots >= 0)
    ends, lengths = slots[starts, places], distances[starts, places]
    if not mutual:
        return starts, ends, lengths
    starts, ends = np.append(starts, ends), np.append(ends, starts)
    distinct = np.unique(starts * len(slots) + ends, return_index=True)[1]
    return starts[distinct], ends[distinct], np.tile(lengths, 2)[distinct]
