"""Fits the adaptive strategy: codes, starting vertices and links, then the beam that they need."""

from typing import Any

import numpy as np

from .._coding import MOST_DOUBT, choose_coding
from .._core.layer import Layer
from .._core.relink import relink
from .._core.space import DenseSpace, Space
from .._duplicates import merge_duplicates
from .._typing import Array, Floats, Slots
from ..adapter import Layers
from ..exact import Scanner
from ..exact.costs import scan_nanoseconds
from ..graph.links import both_ways
from .adaptive import CODER_FIELDS, AdaptiveModel
from .builder import Builder
from .calibration import Calibration, choose_beam
from .model import Model, State
from .routing import grow_router
from .training import Training
from .vertices import narrowed

CALIBRATION_ROWS = 4000
TRIAL_NEIGHBORS = 24
RELINK_BEAM = 48
MOST_STARTS = 64


def compile_adaptive(training: Training, links: Layers | Builder) -> Model:
    request, n_rows = training.request, len(training.ballot.labels)
    # Copies trap a walk, and crowd every other link out of their rows.
    firsts, vertex_of = merge_duplicates(training.points)
    points = training.points if len(firsts) == len(vertex_of) else training.points[firsts]
    live = np.unique(vertex_of[training.rows >= 0])
    if len(live) < 2:
        return training.exhaustive()
    space = training.make_space(points)
    subjects, neighbors, distances = _true_neighbors(training, space, live)

    state: State = {"noise": 0.0, "coded": False}
    order = np.arange(len(points))
    if _by_products(space):  # a few long vectors are nearest to most queries
        # Half of the subjects choose them, so that the calibration is not all flattered.
        winners, wins = np.unique(neighbors[::2, 0], return_counts=True)
        state["starts"] = winners[np.argsort(-wins, kind="stable")[:MOST_STARTS]].astype(np.int32)
    elif isinstance(space, DenseSpace):
        state, order = _encode(space, subjects, neighbors, training)
    place = np.argsort(order)
    state["points"] = _stored(points, space, subjects, distances[:, 0])[order]
    state.update(_members(place[vertex_of], training))

    number = place[vertex_of] if isinstance(links, Layers) else place
    edges = _renumbered(training.layers(points, links).layers[0], number, len(points))
    state.update(_links(edges, state, training))

    model = AdaptiveModel(state, training.make_space)
    trial = Calibration(
        model, training.ballot, request, place[subjects], place[neighbors], distances
    )
    queries = training.points[firsts[subjects]]
    beam = choose_beam(trial, queries, scan_nanoseconds(space, n_rows))
    if beam is None:
        return training.exhaustive()
    state["beam"] = beam
    return model


def _by_products(space: Space) -> bool:
    return isinstance(space, DenseSpace) and space.metric == "inner_product"


def _true_neighbors(training: Training, space: Space, live: Slots) -> tuple[Slots, Slots, Floats]:
    """Return some live vertices, with the slots and distances of their nearest others."""
    # Every distance of a Python metric is a call, so its sample is small.
    count = min(len(live) // 2, CALIBRATION_ROWS if isinstance(space, DenseSpace) else 1000)
    subjects = training.rng.choice(
        live, count if space.threaded else min(count, 100), replace=False
    )
    k = min(max(training.request.k, TRIAL_NEIGHBORS), len(live) - 1)
    scanner = Scanner(space, live, training.request.n_threads)
    found = [
        scanner.nearest(space.probes(subjects[b]), k) for b in scanner.batches(len(subjects), k)
    ]
    return subjects, np.vstack([one[0] for one in found]), np.vstack([one[1] for one in found])


def _encode(
    space: DenseSpace, subjects: Slots, neighbors: Slots, training: Training
) -> tuple[State, Slots]:
    """Return the state of the codes and router, and the vertices' new order."""
    n_threads = training.request.n_threads
    trial = neighbors[:, :TRIAL_NEIGHBORS]
    coder, noise, doubt = choose_coding(space, subjects, trial, training.rng, n_threads)
    codes, _ = coder.encode_all(space, False, n_threads)
    router, order = grow_router(codes, training.rng)
    return {
        **{name: getattr(coder, name) for name in CODER_FIELDS},
        "codes": codes[order],
        "centroids": router.centroids,
        "spans": router.spans,
        "noise": noise,
        "coded": space.metric != "manhattan"
        and doubt <= MOST_DOUBT
        and trial.shape[1] > MOST_DOUBT,
    }, order


def _stored(points: Array, space: Space, subjects: Slots, nearest: Floats) -> Array:
    if not isinstance(space, DenseSpace):
        return points
    if space.metric == "cosine":
        norms = np.linalg.norm(points[subjects].astype(np.float64), axis=1)
        return narrowed(points, np.sqrt(2 * nearest) * norms)
    return narrowed(points, nearest if space.metric == "euclidean" else None)


def _members(vertex_of: Slots, training: Training) -> State:
    """Return each vertex's training rows, lowest first, and the label that they share."""
    n_vertices, live = int(vertex_of.max()) + 1, training.rows >= 0
    vertices, rows = vertex_of[live], training.rows[live]
    labels, tags = training.ballot.labels[rows], np.full(n_vertices, -1, np.int32)
    tags[vertices] = labels
    tags[vertices[tags[vertices] != labels]] = -1
    sizes = np.bincount(vertices, minlength=n_vertices)
    return {
        "row_starts": np.append(0, np.cumsum(sizes)).astype(np.int32),
        "rows": rows[np.lexsort((rows, vertices))].astype(np.int32),
        "tags": tags,
    }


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
