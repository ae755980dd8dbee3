"""Kissing numbers, which size the tester's samples, and the bounds on any tester's queries."""

import math
import sys

from .._utils.validation import as_count, as_number
from ..errors import InputError

_KISSING_NUMBERS = {1: 2, 2: 6, 3: 12, 4: 24, 8: 240, 24: 196_560}
_KISSING_UPPER_BOUNDS = {**_KISSING_NUMBERS, 5: 44, 6: 78, 7: 134}
# The shortest vectors of the lattices E6, E7 and Barnes-Wall.
_KISSING_LOWER_BOUNDS = {**_KISSING_NUMBERS, 6: 72, 7: 126, 16: 4320}


def kissing_number(dim: int) -> int:
    """Return how many unit balls can touch a central one, in the dimensions where it is known."""
    if as_count("dim", dim) not in _KISSING_NUMBERS:
        known = ", ".join(map(str, _KISSING_NUMBERS))
        raise InputError(f"the kissing number is known only in dimensions {known}; got {dim}")
    return _KISSING_NUMBERS[dim]


def kissing_upper_bound(dim: int) -> int:
    """Return the kissing number of a dimension, or an upper bound where it is unknown."""
    dim = as_count("dim", dim)
    # Unit balls that touch a central one lie, with it, in a ball of radius 3.
    by_volume: int = 3**dim - 1
    return min([by_volume, *(bound for d, bound in _KISSING_UPPER_BOUNDS.items() if d >= dim)])


def kissing_lower_bound(dim: int) -> int:
    """Return the kissing number of a dimension, or a lower bound where it is unknown."""
    dim = as_count("dim", dim)
    by_roots = 2 * dim * (dim - 1)  # the vectors with two entries of 1 or -1, and zeros
    return max([by_roots, *(bound for d, bound in _KISSING_LOWER_BOUNDS.items() if d <= dim)])


def query_upper_bound(n: int, k: int, epsilon: float, *, dim: int, c: float = 1.0) -> float:
    """Return Theorem 1's c * sqrt(n) * k**2 * psi / epsilon**2, with psi bounded from above.

    The paper leaves the constant `c` open. A bound too large for a float is infinite.
    """
    n, k, epsilon = _checked(n, k, epsilon)
    kissing = kissing_upper_bound(dim)
    psi = math.inf if kissing > sys.float_info.max else kissing
    return as_number("c", c) * math.sqrt(n) * k**2 * psi / epsilon / epsilon


def query_lower_bound(n: int, k: int, epsilon: float, *, dim: int = 1) -> float:
    """Return Theorem 2's max(sqrt(n / (8 epsilon k)), k psi / 6), with psi bounded from below.

    The second term needs k * psi points, so it stops at n / 6.
    """
    n, k, epsilon = _checked(n, k, epsilon)
    return max(math.sqrt(n / (8 * epsilon * k)), min(k * kissing_lower_bound(dim), n) / 6)


def _checked(n: int, k: int, epsilon: float) -> tuple[int, int, float]:
    k = as_count("k", k)
    return as_count("n", n, k + 1), k, as_number("epsilon", epsilon, 0, 1, ends="(]")
