"""Many points around one hub: the cases in which the dimension matters."""

import numpy as np

from .._core.typing import Array, Floats, Seed
from .._utils.validation import as_count
from ..exact import exact_neighbors
from .directions import kissing_directions, separated_directions
from .instance import Instance, renumbered, require_size

# From this far out, the hub is farther from every direction than any two are from each other.
OUT_OF_REACH = 4


def kissing_star(dim: int, k: int, *, rng: Seed = None) -> Instance:
    """Return Lemma 12's k-NN graph, in which k * psi vertices all list the one at the origin.

    Each of the dimension's psi kissing directions holds k equal points. Those of a touching
    direction are as near as the origin, so the lemma holds up to ties.

    Parameters
    ----------
    dim : {1, 2, 3, 4, 8, 24}
        A dimension whose kissing number is known.
    k : int
        Neighbours a vertex.
    rng : int or numpy.random.Generator, optional
        Seeds the numbering of the vertices.

    Returns
    -------
    Instance
    """
    rows, points = _star(kissing_directions(dim), as_count("k", k))
    return renumbered(rows, points, np.random.default_rng(rng).permutation(len(rows)))


def dimension_pair(
    dim: int, k: int, *, candidates: int = 4096, rng: Seed = None
) -> tuple[Instance, Instance]:
    """Return a k-NN graph and a far one that differ only in where one unlisted vertex lies.

    Each of m `separated_directions` holds k equal points, and m stands for psi in Lemma 15. In the
    first graph the last vertex lies far outside. In the second it lies at the origin, where all
    k * m others lack it: a distance of m / (k * m + 1). The construction is graphprop's own.

    Parameters
    ----------
    dim : int
    k : int
        Neighbours a vertex.
    candidates : int
        As in `separated_directions`.
    rng : int or numpy.random.Generator, optional
        Seeds the directions, and the numbering of the vertices.

    Returns
    -------
    exact : Instance
    far : Instance
    """
    k, generator = as_count("k", k), np.random.default_rng(rng)
    directions = separated_directions(dim, candidates=candidates, rng=generator)
    rows, centred = _star(directions, k)
    rows[:-1, -1] = np.repeat(k * exact_neighbors(directions, None, 1)[0], k)
    outside = centred.copy()
    outside[-1] = OUT_OF_REACH * directions[0]
    numbers = generator.permutation(len(rows))
    return renumbered(rows, outside, numbers), renumbered(rows, centred, numbers)


def _star(directions: Floats, k: int) -> tuple[Array, Floats]:
    """Each point lists its copies, then the hub. The hub is last, and lists the first direction."""
    hub = require_size(k * len(directions) + 1) - 1
    rows, spokes = np.full((hub + 1, k), hub, np.int32), np.arange(hub)[:, None]
    rows[:hub, :-1] = spokes - spokes % k + (spokes + np.arange(1, k)) % k
    rows[hub] = np.arange(k)
    return rows, np.vstack([np.repeat(directions, k, axis=0), np.zeros(directions.shape[1])])
