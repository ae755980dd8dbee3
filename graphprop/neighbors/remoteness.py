"""What an index needs to notice a query that is far from where its walk ended, and to try again."""

import numpy as np

from .._core.points.space import Space
from .._core.scan.ranking import nearest_candidates
from .._core.typing import Array, Floats, Mask, Slots
from .._core.walk.layer import Layer
from .._core.walk.paths import reversed_links
from ..exact.duplicates import row_blocks
from ..exact.frame import spread
from ..graph.links import layer_matrix
from .vertices import metric_of

# A vertex's spacing is the length of this link, shortest first. The first varies too much, and a
# late one would leave a small group of near copies.
SPACING_LINK = 4
# Outliers are poorly linked, so no spacing counts as more than this many times the ninth decile.
WIDEST_SPACING = 1.25


def vertex_spacings(space: Space, layer: Layer, n_threads: int) -> tuple[Array, float]:
    """Return the vertices' spacings, as `CutGraph` wants them, and the unit that they are in."""
    blocks = row_blocks(np.arange(space.size))
    spacings = np.concatenate([_spacings(space, layer, slots, n_threads) for slots in blocks])
    if metric_of(space) != "inner_product":
        spacings = spacings.clip(max=WIDEST_SPACING * np.quantile(spacings, 0.9))
    unit = float(np.median(spacings) or spacings.max() or 1)
    return (spacings / unit).clip(max=np.finfo(np.float32).max).astype(np.float32), unit


def _spacings(space: Space, layer: Layer, slots: Slots, n_threads: int) -> Floats:
    queries, metric = space.as_queries(slots), metric_of(space)
    if metric == "inner_product":
        return np.asarray(np.linalg.norm(np.asarray(queries.vectors), axis=1))
    offsets, entries = layer.to_csr(slots)
    lengths = nearest_candidates(
        space, queries, offsets, entries.astype(np.int64), SPACING_LINK, n_threads
    )[1]
    longest: Floats = lengths.max(axis=1, where=np.isfinite(lengths), initial=0)
    return np.sqrt(2 * longest) if metric == "cosine" else longest


def even_starts(size: int) -> Array:
    """Return vertices from all over: few enough that scoring them costs less than a walk."""
    return spread(max(32, int(size**0.5) // 2), size).astype(np.int32)


def cluster_starts(layer: Layer) -> Array:
    """Return vertices from all over, and one of each cluster that no link leads into.

    Every vertex can be reached from these.
    """
    cluster, is_unentered = closed_parts(reversed_links(layer))
    firsts = np.unique(cluster, return_index=True)[1][is_unentered]
    return np.union1d(spread(int(layer.size**0.5), layer.size), firsts).astype(np.int32)


def closed_parts(layer: Layer) -> tuple[Array, Mask]:
    """Return each vertex's strongly connected part, and which parts no link leads out of."""
    from scipy.sparse.csgraph import connected_components

    links = layer_matrix(layer)
    count, part_of = connected_components(links, connection="strong")
    sources = np.repeat(part_of, np.diff(links.indptr))
    return part_of, np.bincount(sources[sources != part_of[links.indices]], minlength=count) == 0
