"""Grows the k-means tree that gives each query its starting vertices."""

from collections import deque

import numpy as np

from .._core.typing import Array, Slots
from .._core.walk.codes import Router, aligned_zeros, assign

# A node is scored in one batch, and a leaf gives about as many starts as a vertex has links.
BRANCHING, LEAF_SIZE, LARGEST_LEAF = 32, 12, 24
# The walk makes up for a rough tree, so k-means is brief and sees a sample.
ITERATIONS, CODES_A_CENTROID = 4, 128


def grow_router(codes: Array, rng: np.random.Generator) -> tuple[Router, Slots]:
    """Return the tree, and the order of the codes that makes each leaf a range.

    Near points become near in memory too, which spares the walk many cache misses.
    """
    order = np.arange(len(codes))
    centroids, spans = [np.zeros((1, codes.shape[1]), np.int8)], []
    pending, n_nodes = deque([(0, len(codes))]), 1
    while pending:
        start, stop = pending.popleft()
        if stop - start <= LARGEST_LEAF:
            spans.append((start, stop - start, 1))
            continue
        members = order[start:stop]
        means, groups = _split(codes[members], rng)
        order[start:stop] = members[np.argsort(groups, kind="stable")]
        sizes = np.bincount(groups, minlength=len(means))
        ends = (start + np.cumsum(sizes[sizes > 0])).tolist()
        centroids.append(means[sizes > 0])
        spans.append((n_nodes, len(ends), 0))
        pending.extend(zip([start, *ends], ends, strict=False))
        n_nodes += len(ends)
    table = aligned_zeros((n_nodes, codes.shape[1]), np.int8)
    return Router(np.concatenate(centroids, out=table), np.array(spans, np.int32)), order


def _split(codes: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return centroids, and the number of each code's centroid."""
    count = min(BRANCHING, -(-len(codes) // LEAF_SIZE))
    n_sampled = min(len(codes), CODES_A_CENTROID * count)
    sample = codes[rng.choice(len(codes), n_sampled, replace=False)]
    centroids = sample[:count]
    for _ in range(ITERATIONS):
        groups = assign(sample, centroids)
        sizes = np.bincount(groups)
        sizes = sizes[sizes > 0]
        grouped = sample[np.argsort(groups, kind="stable")]
        sums = np.add.reduceat(grouped, np.cumsum(sizes) - sizes, dtype=np.int32)
        centroids = np.rint(sums / sizes[:, None]).astype(np.int8)
    groups = assign(codes, centroids)
    if np.bincount(groups).max() > 0.98 * len(codes):  # the codes are (nearly) all the same
        return codes[:count], np.arange(len(codes)) * count // len(codes)
    return centroids, groups
