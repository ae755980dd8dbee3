"""Sets of equally long vectors that are 60 degrees or more apart."""

from itertools import combinations, product

import numpy as np

from .._core.typing import Array, Floats, Seed
from .._utils.validation import as_count
from ..audit.bounds import kissing_number

GOLAY_GENERATOR = (0, 2, 4, 5, 6, 10, 11)  # the exponents of the cyclic code's polynomial
LARGEST_COSINE = 0.49  # short of 1/2, so that no rounding turns "closer" into a tie


def kissing_directions(dim: int) -> Floats:
    """Return `kissing_number(dim)` vectors of one length, at least 60 degrees apart.

    Except in two dimensions they are integers, so the ties among their distances are exact.
    """
    kissing_number(dim)
    if dim == 1:
        return np.array([[-1.0], [1.0]])
    if dim == 2:
        return _polygon(6)
    pairs = _signed(np.array(list(combinations(range(dim), 2))), _signs(2), dim)
    if dim == 8:  # the E8 lattice
        return np.vstack([2 * pairs, _even_signs(8)])
    if dim == 24:  # the Leech lattice
        words = _golay_words()
        octads = np.nonzero(words[words.sum(axis=1) == 8])[1].reshape(-1, 8)
        odd = (1 - 2 * words)[:, None] * (1 - 4 * np.eye(24))
        return np.vstack([4 * pairs, 2 * _signed(octads, _even_signs(8), 24), odd.reshape(-1, 24)])
    return pairs


def separated_directions(dim: int, *, candidates: int = 4096, rng: Seed = None) -> Floats:
    """Return unit vectors that are strictly more than 60 degrees apart.

    In two and three dimensions they are the most possible: a pentagon and an icosahedron.
    Otherwise they are picked greedily from `candidates` random ones and their opposites.
    """
    dim, candidates = as_count("dim", dim), as_count("candidates", candidates)
    if dim == 2:
        return _polygon(5)
    if dim == 3:
        golden = (1 + np.sqrt(5)) / 2
        pool = _signed(np.array([[0, 1], [1, 2], [2, 0]]), _signs(2) * [1, golden], 3)
    else:
        drawn = np.random.default_rng(rng).standard_normal((candidates, 1, dim))
        pool = (drawn * [[1], [-1]]).reshape(-1, dim)
    pool /= np.linalg.norm(pool, axis=1, keepdims=True)
    picked = np.ones(len(pool), bool)
    for i in range(len(pool)):
        if picked[i]:
            picked[i + 1 :] &= pool[i + 1 :] @ pool[i] < LARGEST_COSINE
    return pool[picked]


def _polygon(corners: int) -> Floats:
    angles = 2 * np.pi * np.arange(corners) / corners
    return np.column_stack([np.cos(angles), np.sin(angles)])


def _signs(count: int) -> Floats:
    return np.array(list(product((1.0, -1.0), repeat=count)))


def _even_signs(count: int) -> Floats:
    signs = _signs(count)
    even: Floats = signs[signs.prod(axis=1) > 0]
    return even


def _signed(supports: Array, values: Floats, dim: int) -> Floats:
    """Put each row of `values` at each row of positions, with zeros elsewhere."""
    vectors = np.zeros((len(supports), len(values), dim))
    np.put_along_axis(vectors, supports[:, None], values, axis=2)
    return vectors.reshape(-1, dim)


def _golay_words() -> Array:
    """Return the 4,096 words of the extended binary Golay code."""
    basis = np.zeros((12, 24))
    np.put_along_axis(basis, np.arange(12)[:, None] + GOLAY_GENERATOR, 1, axis=1)
    basis[:, -1] = 1  # parity
    words: Array = (_signs(12) < 0) @ basis % 2
    return words
