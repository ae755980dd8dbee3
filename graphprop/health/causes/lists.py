"""Inverted lists that do not fit the data."""

import numpy as np

from ..._core.points.space import DenseSpace
from ..._core.typing import Slots
from ...exact import Scanner
from ..findings import Examination, Finding

# At this imbalance a search reads twice as many points as it would in even lists.
UNBALANCED = 2.0
# The trial of retraining has few centroids, and the points for each and rounds that faiss uses.
MOST_CENTROIDS, POINTS_A_CENTROID, ROUNDS = 512, 39, 10
# An index ranks centroids by float32 products, which cannot part any nearer than this share of
# their squared length.
FLOAT32_RESOLUTION = 2.0**-20
# Slow searches are a fault at any recall, but one that ranks below the loss of a point of it.
SLOW_ONLY = 0.01


def imbalance(sizes: Slots) -> float:
    """Return the length of the list that a typical point is in, over that of even lists."""
    return float(len(sizes) * np.square(sizes / sizes.sum()).sum())


def unbalanced_lists(case: Examination) -> Finding | None:
    """Some data, such as copies, makes uneven lists under any training, so that is tried."""
    searcher = case.graph.searcher
    if searcher is None or (sizes := searcher.list_sizes()) is None:
        return None
    now = imbalance(sizes)
    if now < UNBALANCED or now < UNBALANCED * (
        retrained := _imbalance_if_retrained(case, len(sizes))
    ):
        case.ruled_out.append("badly trained lists")
        return None
    largest = np.sort(sizes)[::-1]
    few = int(np.searchsorted(largest.cumsum(), sizes.sum() / 2)) + 1
    crowded = f"half of the points are in {few:,} of the {len(sizes):,} lists"
    return Finding(
        "unbalanced_lists",
        f"The lists are uneven: {crowded}. A search reads about {now / retrained:.0f} times as "
        "many points as it would if the index were trained on the data that it now holds.",
        {
            "imbalance": now,
            "imbalance_if_retrained": retrained,
            "largest_list": int(largest[0]),
            "empty_lists": int((sizes == 0).sum()),
        },
        "Train a new index on a random sample of all the points, and add them again.",
        1 - case.recall if case.low else SLOW_ONLY,
        crowded,
    )


def _imbalance_if_retrained(case: Examination, n_lists: int) -> float:
    """Run a little k-means on a sample, under the index's metric."""
    graph, live = case.graph, np.flatnonzero(case.structure.live)
    count = min(n_lists, MOST_CENTROIDS, len(live))
    slots = np.random.default_rng(0).choice(live, min(count * POINTS_A_CENTROID, len(live)), False)
    points = np.asarray(graph.space.vectors(slots), np.float64)
    # Under inner product, centroids are trained as directions.
    metric = "cosine" if graph.about.metric in ("cosine", "inner_product") else "euclidean"
    centroids = points[:count]
    for _ in range(ROUNDS):
        products = centroids @ centroids.T
        squares = products.diagonal()
        alike = squares + squares[:, None] - 2 * products <= FLOAT32_RESOLUTION * squares
        space = DenseSpace(centroids[~np.tril(alike, -1).any(axis=1)], metric)
        scanner = Scanner(space, None, case.source.n_threads)
        batches = (space.query_probes(points[batch]) for batch in scanner.batches(len(points), 1))
        homes = np.concatenate([scanner.nearest(batch, 1)[0][:, 0] for batch in batches])
        sizes, centroids = np.bincount(homes, minlength=count), np.zeros_like(centroids)
        np.add.at(centroids, homes, points / sizes[homes, None])
    # A lump that cannot be split weighs more among more lists.
    lump = float(np.square(sizes.max() / sizes.sum()))
    return imbalance(sizes) + (n_lists - count) * lump
