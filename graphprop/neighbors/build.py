"""Builds a `NeighborIndex`: codes, starting vertices, then links."""

from typing import Any

import numpy as np

from .._core.points.space import DenseSpace, Space
from .._core.typing import Array, Slots
from .._core.walk.layer import Layer
from .._core.walk.relink import relink
from ..adapter import Layers
from ..exact import Scanner
from ..exact.duplicates import merge_duplicates
from ..graph.links import both_ways
from .builder import Builder
from .coding import Sample, encode
from .index import NeighborIndex
from .remoteness import cluster_starts, even_starts, vertex_spacings
from .routing import grow_router
from .vertices import Members, SpaceMaker, metric_of, narrowed

# Enough vertices to judge codes and rounding by. Under inner products they choose up to MOST_STARTS
# starts, which takes more.
SAMPLED, SAMPLED_FOR_STARTS, MOST_STARTS = 400, 2000, 64
# The first choice of links keeps as many as HNSW's bottom layer, from a search of this beam.
RELINK_DEGREE, RELINK_BEAM = 32, 48
# A cache line holds this many links, and a vertex gets up to three lines.
LINKS_A_LINE = 16
# An index stays within HNSW's size: float32 points, and this many bytes for links and an id.
HNSW_OVERHEAD_BYTES = 140
# What a vertex holds besides its point, code and links: its rows, tag, spacing and router node.
BOOKKEEPING_BYTES = 26


def build_index(
    points: Array,
    found: Slots,
    links: Layers | Builder,
    make_space: SpaceMaker,
    rng: np.random.Generator,
    n_threads: int,
) -> NeighborIndex | None:
    """Index `points[found]` as rows 0, 1, ...; the others are only walked through.

    `links` are over the points, or are yet to be built. Returns None if the rows are all the same.
    The index stores the points in a narrower type if that moves them harmlessly.
    """
    # Copies trap a walk, and crowd out every other link, so they share a vertex.
    firsts, vertex_of = merge_duplicates(points)
    points = points if len(firsts) == len(points) else points[firsts]
    if len(live := np.unique(vertex_of[found])) < 2:
        return None
    space, size, codes, router = make_space(points), len(points), None, None
    by_products = metric_of(space) == "inner_product"
    count = min(len(live), SAMPLED_FOR_STARTS if by_products else SAMPLED) if space.dense else 0
    # Codes are judged by Euclidean distance, even where they only choose starts for Manhattan.
    judged = DenseSpace(points, "euclidean") if metric_of(space) == "manhattan" else space
    sample = Sample.of(Scanner(judged, live, n_threads), rng.choice(live, count, replace=False))
    order, starts = np.arange(size), even_starts(size)
    if by_products:  # a few long vectors are nearest to most queries
        winners, wins = np.unique(sample.neighbors[:, 0], return_counts=True)
        starts = winners[np.argsort(-wins, kind="stable")[:MOST_STARTS]].astype(np.int32)
    elif space.dense:
        codes = encode(space.dense, sample, rng, n_threads)
        router, order = grow_router(codes.table, rng)
        codes = codes._replace(table=codes.table[order])
    numbers = np.argsort(order)
    if isinstance(links, Builder):
        edges = _renumbered(links.layers(points, space, rng, n_threads).layers[0], numbers)
    else:
        edges = _renumbered(links.layers[0], numbers[vertex_of])

    points = _stored(points, metric_of(space), sample)[order]
    space = make_space(points)
    if by_products:  # reversed, the links would give the longest vectors thousands
        layer = Layer.from_csr(edges.indptr, edges.indices)
    elif codes and codes.useful:
        held = (points.nbytes + codes.table.nbytes) / size + BOOKKEEPING_BYTES
        layer = _relinked(space, codes.table, edges, held, n_threads)
    else:
        layer = both_ways(edges)
    members = Members.of(numbers[vertex_of[found]], size)
    remoteness = cluster_starts(layer), *vertex_spacings(space, layer, n_threads)
    return NeighborIndex(
        space, layer, members, codes, router, starts, *remoteness, points, make_space
    )


def _stored(points: Array, metric: str | None, sample: Sample) -> Array:
    nearest = sample.distances[:, 0]
    if metric == "cosine":
        norms = np.linalg.norm(points[sample.vertices].astype(np.float64), axis=1)
        return narrowed(points, np.sqrt(2 * nearest) * norms)
    return narrowed(points, nearest if metric == "euclidean" else None) if metric else points


def _renumbered(layer: Layer, numbers: Slots) -> Any:
    """Return the links as a sparse matrix, without those that now join a vertex to itself."""
    from scipy.sparse import csr_array

    offsets, entries = layer.to_csr()
    numbers, size = numbers.astype(np.int32), numbers.max() + 1
    sources, targets = np.repeat(numbers, np.diff(offsets)), numbers[entries]
    apart = sources != targets
    return csr_array((apart[apart], (sources[apart], targets[apart])), shape=(size, size))


def _relinked(space: Space, codes: Array, edges: Any, held_bytes: float, n_threads: int) -> Layer:
    """Choose links afresh on the codes, but keep the given ones where the codes are blind."""
    chosen, blind = relink(space, codes, both_ways(edges), RELINK_DEGREE, RELINK_BEAM, n_threads)
    mutual = both_ways(_renumbered(Layer(space.size, chosen), np.arange(space.size)))
    # Lists of links are about as long as the data's own dimension makes them.
    wanted = np.ceil(np.mean(np.asarray(mutual.counts)) / LINKS_A_LINE)
    affordable = (4 * space.dim + HNSW_OVERHEAD_BYTES - held_bytes) // (4 * LINKS_A_LINE)
    degree = int(np.clip(min(wanted, affordable), 1, 3)) * LINKS_A_LINE
    links, _ = relink(space, codes, mutual, degree, 0, n_threads)
    for vertex in np.flatnonzero(blind):
        given = edges.indices[edges.indptr[vertex] : edges.indptr[vertex + 1]]
        kept = list(dict.fromkeys([*given.tolist(), *links[vertex].tolist()]))[:degree]
        links[vertex, : len(kept)] = kept
    return Layer(space.size, links)
