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
    centroids, spans, radii = [np.zeros((1, codes.shape[1]), np.int8)], [], [np.inf]
    pending, n_nodes = deque([(0, len(codes))]), 1
    while pending:
        start, stop = pending.popleft()
        if stop - start <= LARGEST_LEAF:
            spans.append((start, stop - start, 1))
            continue
        members = order[start:stop]
        means, groups, squared = _split(codes[members], rng)
        by_group = np.argsort(groups, kind="stable")
        order[start:stop] = members[by_group]
        sizes = np.bincount(groups, minlength=len(means))
        ends = (start + np.cumsum(sizes[sizes > 0])).tolist()
        firsts = np.array([start, *ends[:-1]])
        centroids.append(means[sizes > 0])
        radii += np.sqrt(np.maximum.reduceat(squared[by_group], firsts - start)).tolist()
        spans.append((n_nodes, len(ends), 0))
        pending.extend(zip(firsts.tolist(), ends, strict=True))
        n_nodes += len(ends)
    table = np.concatenate(centroids, out=aligned_zeros((n_nodes, codes.shape[1]), np.int8))
    return Router(table, np.array(spans, np.int32), np.array(radii, np.float32)), order


def _split(codes: Array, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Return centroids, the number of each code's, and a bound on its squared distance from it."""
    count = min(BRANCHING, -(-len(codes) // LEAF_SIZE))
    n_sampled = min(len(codes), CODES_A_CENTROID * count)
    sample = codes[rng.choice(len(codes), n_sampled, replace=False)]
    centroids = sample[:count]
    for _ in range(ITERATIONS):
        groups, _ = assign(sample, centroids)
        sizes = np.bincount(groups)
        sizes = sizes[sizes > 0]
        grouped = sample[np.argsort(groups, kind="stable")]
        sums = np.add.reduceat(grouped, np.cumsum(sizes) - sizes, dtype=np.int32)
        centroids = np.rint(sums / sizes[:, None]).astype(np.int8)
    groups, squared = assign(codes, centroids)
    if np.bincount(groups).max() > 0.98 * len(codes):  # the codes are (nearly) all the same
        return codes[:count], np.arange(len(codes)) * count // len(codes), squared + np.inf
    return centroids, groups, squared
