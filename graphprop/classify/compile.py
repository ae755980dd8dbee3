"""Fits the adaptive strategy: codes, starting vertices and links, then how far to trust them."""

from typing import Any

import numpy as np

from .._core.points.space import DenseSpace, Space
from .._core.typing import Array, Floats, Slots
from .._core.walk.layer import Layer
from .._core.walk.relink import relink
from ..adapter import Layers
from ..exact.duplicates import merge_duplicates
from ..graph.links import both_ways
from ..neighbors.coding import MOST_DOUBT, choose_coding
from ..planning.costs import scan_nanoseconds
from .adaptive import CODER_FIELDS, AdaptiveModel
from .builder import Builder
from .calibration import calibrate
from .model import Model, State
from .remoteness import cluster_starts, vertex_spacings
from .routing import grow_router
from .training import Training
from .trials import TRIAL_NEIGHBORS, Examiner
from .vertices import members, metric_of, narrowed

RELINK_BEAM = 48
MOST_STARTS = 64


def compile_adaptive(training: Training, links: Layers | Builder) -> Model:
    # Copies trap a walk, and crowd every other link out of their rows.
    firsts, vertex_of = merge_duplicates(training.points)
    points = training.points if len(firsts) == len(vertex_of) else training.points[firsts]
    live = np.unique(vertex_of[training.rows >= 0])
    if len(live) < 2:
        return training.exhaustive()
    space = training.make_space(points)
    examiner = Examiner(training, points, vertex_of)
    sample, neighbors, distances = examiner.uniform_sample()

    state: State = {"noise": 0.0, "coded": False}
    order = np.arange(len(points))
    if _by_products(space):  # a few long vectors are nearest to most queries
        # Half of the sample choose them, so that the calibration is not all flattered.
        winners, wins = np.unique(neighbors[::2, 0], return_counts=True)
        state["starts"] = winners[np.argsort(-wins, kind="stable")[:MOST_STARTS]].astype(np.int32)
    elif space.dense:
        state, order = _encode(space.dense, sample, neighbors, training)
    place = np.argsort(order)
    state["points"] = _stored(points, space, sample, distances[:, 0])[order]
    state.update(members(place[vertex_of], training))

    number = place[vertex_of] if isinstance(links, Layers) else place
    edges = _renumbered(training.layers(points, links).layers[0], number, len(points))
    state.update(_links(edges, state, training))

    layer = AdaptiveModel(state, training.make_space).layer
    state["cluster_starts"] = cluster_starts(layer)
    state["spacings"], state["unit"] = vertex_spacings(
        training.make_space(state["points"]), layer, training.request.n_threads
    )

    trials = [trial.renumbered(place) for trial in examiner.trials()]
    scan_cost = scan_nanoseconds(space, len(training.ballot.labels))
    return calibrate(state, trials, training, scan_cost) or training.exhaustive()


def _by_products(space: Space) -> bool:
    return metric_of(space) == "inner_product"


def _encode(
    space: DenseSpace, sample: Slots, neighbors: Slots, training: Training
) -> tuple[State, Slots]:
    """Return the state of the codes and router, and the vertices' new order."""
    n_threads = training.request.n_threads
    trial = neighbors[:, :TRIAL_NEIGHBORS]
    coder, noise, doubt = choose_coding(space, sample, trial, training.rng, n_threads)
    codes, _ = coder.encode_all(space, False, n_threads)
    router, order = grow_router(codes, training.rng)
    codes = codes[order]
    return {
        **{name: getattr(coder, name) for name in CODER_FIELDS},
        "codes": codes,
        "centroids": router.centroids,
        "spans": router.spans,
        "node_radii": router.radii(codes),
        "noise": noise,
        "coded": space.metric != "manhattan"
        and doubt <= MOST_DOUBT
        and trial.shape[1] > MOST_DOUBT,
    }, order


def _stored(points: Array, space: Space, sample: Slots, nearest: Floats) -> Array:
    if not space.dense:
        return points
    if space.dense.metric == "cosine":
        norms = np.linalg.norm(points[sample].astype(np.float64), axis=1)
        return narrowed(points, np.sqrt(2 * nearest) * norms)
    return narrowed(points, nearest if space.dense.metric == "euclidean" else None)


def _renumbered(layer: Layer, number: Slots, size: int) -> Any:
    from scipy.sparse import csr_array

    offsets, entries = layer.to_csr()
    number = number.astype(np.int32)
    sources, targets = np.repeat(number, np.diff(offsets)), number[entries]
    apart = sources != targets
    return csr_array((apart[apart], (sources[apart], targets[apart])), shape=(size, size))


def _links(edges: Any, state: State, training: Training) -> State:
    """Return links chosen afresh on the codes; or, without useful codes, the given ones."""
    space, n_threads = training.make_space(state["points"]), training.request.n_threads
    if _by_products(space):  # reversed, its links would give the longest vectors thousands
        return {"offsets": edges.indptr.astype(np.int64), "links": edges.indices.astype(np.int32)}
    if not state["coded"]:
        offsets, entries = both_ways(edges).to_csr()
        return {"offsets": offsets, "links": entries}
    codes, size = state["codes"], space.size
    chosen, blind = relink(space, codes, both_ways(edges), 32, RELINK_BEAM, n_threads)
    mutual = both_ways(_renumbered(Layer(size, chosen), np.arange(size), size))
    # Rows are whole cache lines, and about as long as the data's own dimension makes them.
    wanted = np.ceil(np.mean(np.asarray(mutual.counts)) / 16)
    # Stay within an HNSW index's size: float32 points, 32 links, and 12 bytes more.
    held = sum(value.nbytes for value in state.values() if isinstance(value, np.ndarray)) / size
    affordable = (4 * space.dim + 140 - held - 4) // 64
    degree = int(np.clip(min(wanted, affordable), 1, 3)) * 16
    links, _ = relink(space, codes, mutual, degree, 0, n_threads)
    for vertex in np.flatnonzero(blind):
        given = edges.indices[edges.indptr[vertex] : edges.indptr[vertex + 1]]
        row = list(dict.fromkeys([*given.tolist(), *links[vertex].tolist()]))[:degree]
        links[vertex, : len(row)] = row
    return {"links": links}
