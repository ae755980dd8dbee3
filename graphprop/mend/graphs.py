"""Repairs a k-NN graph, and certifies the result on a fresh sample."""

from typing import Any

import numpy as np

from .._typing import Floats, Slots
from ..adapter import ArrayOracle, Layer
from ..adapter.layers import layer_of
from ..audit.rows import Reader
from ..audit.trial import Trial
from ..graph import Graph
from .edges import count_changes, edge_set
from .neighbors import RowMender, with_stored_rows
from .result import Repair

# A sample should hold this many wholly wrong rows' worth of misses at the target, so that a graph
# which misses half as much can be told from it.
MISSES_AT_TARGET = 14
SAMPLE_RANGE = (800, 20_000)
RISK = 0.05


def repair_graph(
    graph: Graph, k: int | None, target: float, rng: np.random.Generator, n_jobs: int | None
) -> Repair:
    assert graph.adapter.oracle is not None
    old, directed = edge_set(layer_of(graph.adapter.oracle)), graph.adapter.directed
    lengths = np.diff(old.indptr)[graph.slots_at(np.arange(len(graph)))]
    only_add = k is None and (not directed or _differ_in_length(graph, lengths))
    if only_add:
        k = _k_of_uneven_rows(graph, lengths)
    mender, trial = _mend(Reader(graph, k, None, n_jobs), target, rng)
    new = edge_set(Layer(graph.ids.size, mender.slots))
    mutual = not directed or (only_add and not (old != old.T).nnz)
    if mutual:
        new = new + new.T
    if only_add:
        new = new + old
        repaired = graph.adapter.with_edges(*_edge_list(mender.slots, mender.distances, mutual))
    else:
        repaired = graph.adapter.with_rows(mender.slots, mender.distances)
    oracle = (
        ArrayOracle(new.indices, new.indptr) if only_add or mutual else ArrayOracle(mender.slots)
    )
    mended = with_stored_rows(graph, repaired, oracle, mender.k)
    before, after = trial.measure().result, trial.measure(mended).result
    return Repair(repaired, mended, before, after, *count_changes(old, new, directed=directed))


def _mend(reader: Reader, target: float, rng: np.random.Generator) -> tuple[RowMender, Trial]:
    """Return mended rows, and the sample that vouches for them."""
    samples, threshold = SAMPLE_RANGE[0], None
    if target < 1:
        samples, threshold = int(np.clip(MISSES_AT_TARGET / (1 - target), *SAMPLE_RANGE)), target
    mender = RowMender(Trial(reader, samples, rng, target=threshold), target, rng)
    # Each look is at a new sample, and its lower bound takes half of the risk that is left.
    for look, draft in enumerate(mender.drafts()):
        if len(mender.guide.subjects) < reader.size:  # a count of every row cannot mislead
            confidence = 1 - RISK / 2**look
            mender.guide = Trial(reader, samples, rng, target=threshold, confidence=confidence)
        if mender.exact or mender.guide.measure(draft).result.passed:
            break
    return mender, mender.guide


def _differ_in_length(graph: Graph, lengths: Slots) -> bool:
    """A table whose rows are mostly full has a width, whatever a few of them lack."""
    oracle = graph.adapter.oracle
    if isinstance(oracle, ArrayOracle) and oracle.fixed_width:
        # The point itself, and repeats, take a place without being a neighbour.
        entries: Any = oracle.entries
        return bool(entries.ndim == 2 and (entries.min(axis=1) < 0).mean() > 0.5)
    return bool(lengths.min() < lengths.max())


def _k_of_uneven_rows(graph: Graph, lengths: Slots) -> int | None:
    """The default k is the shortest row's length, which an isolated point would make 0."""
    oracle, usual = graph.adapter.oracle, np.mean(lengths == lengths.max()) >= 0.5
    is_table = isinstance(oracle, ArrayOracle) and oracle.fixed_width
    if graph.adapter.k or not lengths.any() or (usual and not is_table):
        return None
    return int(lengths[lengths > 0].min())


def _edge_list(slots: Slots, distances: Floats, mutual: bool) -> tuple[Slots, Slots, Floats]:
    starts, places = np.nonzero(slots >= 0)
    ends, lengths = slots[starts, places], distances[starts, places]
    if not mutual:
        return starts, ends, lengths
    starts, ends = np.append(starts, ends), np.append(ends, starts)
    distinct = np.unique(starts * len(slots) + ends, return_index=True)[1]
    return starts[distinct], ends[distinct], np.tile(lengths, 2)[distinct]
