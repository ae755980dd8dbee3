"""Vectors that should not have been indexed, and queries that should not have been asked."""

import numpy as np

from ..._core.points.space import DenseSpace, Queries, Space
from ..._core.typing import Floats, Slots
from ...exact import Scanner
from ..findings import EXPERIMENT_QUERIES, Examination, Finding
from ..structure import Structure

# Queries and stored points are compared by how far they lie from a few landmarks, which spares a
# scan. With this many, a cluster that holds 2% of the data nearly always has two.
LANDMARKS, HELD_OUT = 400, 100
# A group of fewer points may be the parts of one document, which no new query is expected to join.
SMALLEST_CLUSTER = 25
# A distance is unusual beyond this quantile of those of stored points.
USUAL = 0.95
# The share of the queries that must be shown to be unusual. Fewer may just be of classes that the
# index lacks, while another model makes nearly all unusual.
MANY_UNUSUAL = 0.25
NEIGHBORS_READ = 10


def non_finite_vectors(structure: Structure, case: Examination | None) -> Finding | None:
    broken, graph = structure.non_finite, structure.graph
    if not len(broken):
        return None
    total = int(structure.live.sum()) + len(broken)
    count = f"{len(broken):,} of the {total:,} vectors hold NaN or infinity"
    inside = structure.non_finite_only_in_index
    summary = f"{count}, such as the one with id {graph.ids.one(broken[0])!r}."
    remedy = "rebuild the index" if graph.is_index else "find the neighbours again"
    advice = f"Remove or recompute them, and {remedy}."
    if inside:
        summary += f" {inside:,} of them do so only inside the index, and not in your points."
    if inside == len(broken):
        advice = "Rebuild the index from your points."
        advice += " Store them in float32 if they are too large for its type." * graph.about.lossy
    # NaN compares as false with everything, so it misleads any walk or build that meets it.
    misled = 1 - case.best.result.value if case and case.low and structure.has_links else 0
    return Finding(
        "non_finite_vectors",
        summary + " Recall was measured on the others." * (case is not None),
        {"count": len(broken), "only_in_index": inside, "ids": graph.ids.of(broken).tolist()},
        f"{advice} The evidence lists their ids.",
        max(len(broken) / total, misled),
        count,
    )


def queries_unlike_data(case: Examination) -> Finding | None:
    """Look for queries that are far from the data as a whole, and from their nearest point too.

    Either alone is innocent: the first in a remote cluster, the second among copies.
    """
    graph, source = case.graph, case.source
    if source.queries is None or graph.compressed or len(graph) < 2 * HELD_OUT:
        return None
    space: Space = source.space
    if graph.metric == "inner_product":  # a query's length changes nothing that it finds
        if not (dense := space.dense):
            return None
        space = DenseSpace(dense.points, "cosine", dense.rows)
    live = np.flatnonzero(case.structure.live)
    drawn = np.random.default_rng(0).choice(live, min(LANDMARKS + HELD_OUT, len(live)), False)
    drawn = drawn[np.sort(np.unique(case.structure.group_of[drawn], return_index=True)[1])]
    held_out, landmarks = drawn[:HELD_OUT], np.sort(drawn[HELD_OUT:])
    if len(landmarks) < HELD_OUT:
        return None

    def nearest(targets: Slots, queries: Queries, rank: int) -> tuple[Slots, Floats]:
        slots, distances = Scanner(space, targets, source.n_threads).nearest(queries, rank)
        return slots[:, -1], distances[:, -1]

    def many(unusual: Floats) -> bool:
        return case.fixed.rule.estimate(unusual, None).low > MANY_UNUSUAL

    rank = max(2, -(-SMALLEST_CLUSTER * len(landmarks) // len(live)))
    queries = space.query_probes(source.queries[case.fixed.sample[:EXPERIMENT_QUERIES]])
    usual = np.quantile(nearest(landmarks, space.as_queries(held_out), rank)[1], USUAL)
    unusual = (nearest(landmarks, queries, rank)[1] > usual).astype(float)
    if many(unusual):
        closest, distances = nearest(live, queries, 1)
        _, radii = nearest(live, space.as_queries(closest), NEIGHBORS_READ)
        unusual *= distances > np.quantile(radii, USUAL)
    if not many(unusual):
        case.ruled_out.append("queries unlike the data")
        return None
    share, far, near = unusual.mean(), np.median(distances[unusual > 0]), np.median(radii)
    return Finding(
        "queries_unlike_data",
        f"{share:.0%} of the queries lie far from all the data. Their nearest point is typically "
        f"{far:.4g} away, though that point has {NEIGHBORS_READ} neighbours within {near:.4g}.",
        {"share": float(share), "query_distance": float(far), "stored_distance": float(near)},
        "Check that queries and points come from the same model, and are prepared in the same way. "
        "If they do not, even an exact search returns unrelated points.",
        float(max(share, 1 - case.recall)),
        "the queries are unlike the indexed data",
    )
