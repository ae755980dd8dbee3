"""The line gadgets behind the square-root lower bound (Fichtenberger and Rohde, Lemma 14)."""

from fractions import Fraction

import numpy as np

from .._core.typing import Array, Seed
from .._utils.validation import as_count, as_number
from ..errors import InputError
from .instance import Instance, renumbered, require_size, share_of

EXACT_IN_FLOAT32 = 2**24


def line_gadgets(n: int, k: int, epsilon: float = 0.0, *, rng: Seed = None) -> Instance:
    """Draw a graph from the paper's D1, or with `epsilon` above 0 from D2.

    A gadget is a complete graph on k + 1 consecutive integers. D1 keeps the gadgets apart, and is
    a k-NN graph. D2 moves ceil(epsilon * n / (k + 1)) of them onto others, and is epsilon-far.
    Vertices are numbered at random, and one seed gives the same edges for every `epsilon`.

    If k + 1 does not divide n, the last gadget takes the spare points, each linked to its k
    nearest, and is neither moved nor covered.

    Parameters
    ----------
    n : int
        The number of vertices.
    k : int
        Neighbours a vertex.
    epsilon : float
        The distance from a k-NN graph, from 0 to 1/2.
    rng : int or numpy.random.Generator, optional
        Seeds the numbering, and the choice of gadgets to move.

    Returns
    -------
    Instance
    """
    k = as_count("k", k)
    n = require_size(as_count("n", n, k + 1))
    epsilon = as_number("epsilon", epsilon, 0, 0.5, ends="[]")
    n_gadgets, spare = divmod(n, k + 1)
    n_plain, n_moved = n_gadgets - bool(spare), share_of(epsilon, Fraction(n, k + 1))
    if 2 * n_moved > n_plain:
        raise InputError(
            f"epsilon={epsilon:g} stacks {n_moved} pairs of gadgets, "
            f"but n={n} and k={k} leave only {n_plain} gadgets"
        )
    generator = np.random.default_rng(rng)
    numbers = generator.permutation(n)

    places = np.arange(n_gadgets)
    moved, covered = generator.choice(n_plain, (2, n_moved), replace=False)
    places[moved] = covered
    sizes = np.full(n_gadgets, k + 1)
    sizes[-1] += spare
    # Gadgets start 2k + 1 apart, which leaves a gap wider than any of them.
    shifts = places * (2 * k + 1) - np.arange(n_gadgets) * (k + 1)
    extent = n + k * (n_gadgets - 1)
    # Centring on zero doubles the size at which float32, which libraries use, is still exact.
    coordinates = np.arange(n) + np.repeat(shifts, sizes) - extent // 2
    points = coordinates.astype(np.float32 if extent // 2 <= EXACT_IN_FLOAT32 else np.float64)

    rows, end = np.empty((n, k), np.int32), n_plain * (k + 1)
    if n_plain:
        firsts = np.arange(0, end, k + 1, dtype=np.int32)[:, None, None]
        np.add(firsts, _nearest_in_run(k + 1, k), out=rows[:end].reshape(n_plain, k + 1, k))
    if spare:
        rows[end:] = end + _nearest_in_run(n - end, k)
    return renumbered(rows, points[:, None], numbers)


def _nearest_in_run(length: int, k: int) -> Array:
    """Return the k nearest of each of the integers below `length`, nearest first."""
    run = np.arange(length)
    return np.argsort(abs(run[:, None] - run), kind="stable")[:, 1 : k + 1].astype(np.int32)
