"""The graph that every construction returns, and the steps that they share."""

import math
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from .._core.typing import Array, Metric
from .._core.walk.layer import MAX_VERTICES
from .._utils.validation import require
from ..errors import InputError
from ..graph import Graph, as_graph


class Instance(Graph):
    """A `Graph` whose vertex i lies at row i of `points`, and which converts to other forms."""

    def __init__(self, edges: Any, points: Array, metric: Metric = "euclidean") -> None:
        """`edges` is an (n, k) array of ids padded with -1, or a sparse matrix."""
        graph = as_graph(edges, points, metric=metric)
        vars(self).update(vars(graph))
        self.origin = graph.origin._replace(wrap_again=partial(Instance, edges, points, metric))
        #: The coordinates; row i is vertex i.
        self.points = points

    def to_array(self) -> Array:
        """Return a copy of each vertex's neighbours as one row, padded with -1."""
        offsets, entries = self._edges()
        degrees = np.diff(offsets)
        rows = np.full((len(self), degrees.max()), -1, entries.dtype)
        rows[np.arange(rows.shape[1]) < degrees[:, None]] = entries
        return rows

    def to_scipy(self) -> "csr_array[np.float64]":
        """Return the adjacency matrix. It holds ones, since a distance of 0 is easily dropped."""
        offsets, entries = self._edges()
        return csr_array((np.ones(len(entries)), entries, offsets), shape=(len(self), len(self)))

    def to_networkx(self) -> Any:
        """Return a `DiGraph` whose nodes hold their rows of `points` as ``pos``."""
        networkx = require("networkx")
        graph = networkx.from_scipy_sparse_array(self.to_scipy(), create_using=networkx.DiGraph)
        networkx.set_node_attributes(graph, dict(enumerate(self.points.copy())), "pos")
        return graph

    def _edges(self) -> tuple[Array, Array]:
        if not isinstance(self.source, np.ndarray):
            rows = self.source.tocsr(copy=True)
            return rows.indptr, rows.indices
        used = self.source >= 0
        return np.append(0, used.sum(axis=1).cumsum()), self.source[used]


def require_size(n: int) -> int:
    if n > MAX_VERTICES:
        raise InputError(f"an instance holds at most {MAX_VERTICES:,} vertices, not {n:,}")
    return n


def share_of(epsilon: float, total: int | Fraction) -> int:
    """Round epsilon * total up, reading epsilon as a decimal: 0.07 of 100 is 7, not 8."""
    return math.ceil(Fraction(repr(epsilon)) * total)


def renumbered(rows: Array, points: Array, numbers: Array) -> Instance:
    """Give vertex i the number `numbers[i]`, so that numbers say nothing of the construction."""
    numbers = numbers.astype(np.int32)
    old = np.empty_like(numbers)
    old[numbers] = np.arange(len(numbers))
    return Instance(numbers[rows].take(old, axis=0), points.take(old, axis=0))
