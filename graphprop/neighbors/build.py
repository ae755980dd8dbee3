"""Builds a `NeighborIndex`: codes, starting vertices, then links."""

from typing import Any

import numpy as np

from .._core.points.space import Space
from .._core.typing import Array, Slots
from .._core.walk.layer import Layer
from .._core.walk.relink import relink
from ..adapter import Layers
from ..graph.links import both_ways
from .builder import Builder
from .coding import Sample, encode
from .index import NeighborIndex
from .remoteness import cluster_starts, even_starts, vertex_spacings
from .routing import grow_router
from .vertices import Members, Vertices, metric_of, narrowed

# The first choice of links keeps as many as HNSW's bottom layer, from a search of this beam.
RELINK_DEGREE, RELINK_BEAM = 32, 48
# A cache line holds this many links, and a vertex gets up to three lines.
LINKS_A_LINE = 16
# An index stays within HNSW's size: float32 points, and this many bytes for links and an id.
HNSW_OVERHEAD_BYTES = 140
# What a vertex holds besides its point, code and links: its rows, tag, spacing and router node.
BOOKKEEPING_BYTES = 26
# Under inner products, walks start from up to this many of the sample's nearest vertices.
MOST_STARTS = 64


def build_index(
    vertices: Vertices,
    sample: Sample,
    links: Layers | Builder,
    rng: np.random.Generator,
    n_threads: int,
) -> tuple[NeighborIndex, Array, Slots]:
    """Return the index, its points, and its number for each of the given vertices.

    The points are in a narrower type if that moves them harmlessly. `links` are over the points
    that `vertices` merged, or are yet to be built.
    """
    space, size = vertices.space, vertices.space.size
    codes = router = radii = None
    order, starts = np.arange(size), even_starts(size)
    if metric_of(space) == "inner_product":  # a few long vectors are nearest to most queries
        # Half of the sample choose them, so that a calibration on it is not all flattered.
        winners, wins = np.unique(sample.neighbors[::2, 0], return_counts=True)
        starts = winners[np.argsort(-wins, kind="stable")[:MOST_STARTS]].astype(np.int32)
    elif space.dense:
        codes = encode(space.dense, sample, rng, n_threads)
        router, order = grow_router(codes.table, rng)
        codes = codes._replace(table=codes.table[order])
        radii = router.radii(codes.table)
    numbers, points = np.argsort(order), _stored(vertices, sample)[order]
    if isinstance(links, Builder):
        edges = _renumbered(links.layers(vertices.points, space, rng, n_threads).layers[0], numbers)
    else:
        edges = _renumbered(links.layers[0], numbers[vertices.of_points])

    space = vertices.make_space(points)
    if metric_of(space) == "inner_product":  # reversed, links would give the longest thousands
        layer = Layer.from_csr(edges.indptr, edges.indices)
    elif codes and codes.useful:
        held = (points.nbytes + codes.table.nbytes) / size + BOOKKEEPING_BYTES
        layer = _relinked(space, codes.table, edges, held, n_threads)
    else:
        layer = both_ways(edges)
    index = NeighborIndex(
        space,
        layer,
        Members.of(numbers[vertices.of_rows], size),
        codes,
        router,
        radii,
        starts,
        cluster_starts(layer),
        *vertex_spacings(space, layer, n_threads),
        vertices.make_space,
    )
    return index, points, numbers


def _stored(vertices: Vertices, sample: Sample) -> Array:
    points, metric, nearest = vertices.points, metric_of(vertices.space), sample.distances[:, 0]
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
