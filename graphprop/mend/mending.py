"""`repair`."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._typing import Seed
from .._validation import as_number
from ..adapter import ArrayOracle
from ..audit import RecallResult
from ..audit.replay import best_reader
from ..audit.rows import Reader
from ..audit.trial import Trial
from ..errors import InputError
from ..graph import Graph, GraphLike, as_graph
from ..graph.sources import StoredRows
from ..health.structure import Structure
from ..results import Result, describe_settings
from .links import Relinker
from .neighbors import RowMender

INDEX_SAMPLES = 800
SAMPLE_RANGE = (800, 20_000)


@dataclass(frozen=True)
class Repair(Result):
    """The outcome of `repair`. Both recalls are measured on the same sample."""

    #: A new object of the source's kind. For a file, what its library loads; for pynndescent,
    #: an array like the ids of its `neighbor_graph`; for an AnnData, a matrix of distances.
    repaired: Any = field(repr=False, compare=False, metadata={"serialize": False})
    #: The same, wrapped with the original's points, metric and settings.
    graph: Graph = field(repr=False, compare=False, metadata={"serialize": False})
    #: The original's recall.
    before: RecallResult
    #: The mended copy's recall.
    after: RecallResult
    #: For an index, how many live points no search could reach.
    unreachable_before: int | None = None
    #: The same, in the mended copy.
    unreachable_after: int | None = None

    def __str__(self) -> str:
        at = f" at {describe_settings(self.after.settings)}" if self.after.settings else ""
        text = (
            f"{self.after.kind.capitalize()} recall@{self.after.k}{at} went from "
            f"{self.before.value:.3f} to {self.after.figure()}."
        )
        if self.unreachable_before is None:
            return text
        change = f"from {self.unreachable_before:,} to {self.unreachable_after:,}"
        return f"Unreachable points went {change}. {text}"


def repair(
    graph: GraphLike,
    k: int | None = None,
    *,
    target: float = 0.99,
    queries: Any = None,
    rng: Seed = None,
    n_jobs: int | None = None,
) -> Repair:
    """Return a mended copy of a graph or index. The original is never touched.

    A k-NN graph gets k neighbours a point, with a recall of at least `target` at 95% confidence;
    a target of 1 makes it exact. An hnswlib or faiss HNSW index is relinked so that no live point
    is unreachable and searches escape groups of duplicates; its recall beyond that is a matter
    for `tune`, and `queries` only serve to measure it.

    Parameters
    ----------
    graph : Graph or object
        Anything that `as_graph` takes without options.
    k : int, optional
        Never counts the point itself. By default the stored width, or 10 for an index.
    target : float
        For a k-NN graph, the recall to reach.
    queries : array or path, optional
        For an index, the vectors on which to measure it. By default stored points stand in.
    rng : int or numpy.random.Generator, optional
        Seeds the sampling.
    n_jobs : int, optional
        Threads; by default every core. The result does not depend on it.

    Returns
    -------
    Repair
    """
    target = as_number("target", target, 0, 1, ends="(]")
    graph, generator = as_graph(graph), np.random.default_rng(rng)
    if graph.allowed is not None:
        raise InputError("repair mends the whole graph: wrap it without `allowed`")
    with graph.naming_points():
        if graph.is_index:
            return _repair_index(
                graph, best_reader(graph, k, queries, generator, n_jobs), generator
            )
        if queries is not None:
            raise InputError("a k-NN graph is mended for its own points, so it takes no queries")
        return _repair_rows(graph, Reader(graph, k, None, n_jobs), target, generator)


def _repair_rows(graph: Graph, reader: Reader, target: float, rng: np.random.Generator) -> Repair:
    samples = int(np.clip(14 / max(1 - target, 1e-9), *SAMPLE_RANGE)) if target < 1 else 800
    trial = Trial(reader, samples, rng, target=target if target < 1 else None)
    before = trial.measure().result
    slots, distances = RowMender(trial, target, rng).mend()
    repaired = graph.adapter.with_rows(slots, distances)
    rows = StoredRows(repaired, ArrayOracle(slots), graph.ids)
    rows.live, rows.rows_follow_slots = graph.adapter.live, graph.adapter.rows_follow_slots
    mended = graph.with_adapter(rows)
    return Repair(repaired, mended, before, trial.measure(mended).result)


def _repair_index(graph: Graph, reader: Reader, rng: np.random.Generator) -> Repair:
    layers = graph.layers
    if layers is None or layers.beam_setting is None or not graph.adapter.relinkable:
        raise InputError(
            f"repair cannot relink this {graph.backend} index; it mends k-NN graphs, "
            "hnswlib and faiss HNSW. See tune, or diagnose"
        )
    structure, trial = Structure(graph), Trial(reader, INDEX_SAMPLES, rng)
    repaired = graph.adapter.with_links(Relinker(graph, structure, reader.n_threads).relink())
    mended = graph.with_adapter(type(graph.adapter)(repaired, graph.adapter.metric))
    before, after = trial.measure().result, trial.measure(mended).result
    lost = len(structure.unreachable), len(Structure(mended).unreachable)
    return Repair(repaired, mended, before, after, *lost)
