"""Exact search, for data on which no walk is faster: the scan, or in few dimensions a k-d tree."""

from functools import cached_property

import numpy as np

from .._core.scan.tree import Tree
from .._core.typing import Array, Floats, Slots
from .._core.walk.layer import Layer
from .._utils.validation import require_finite
from ..adapter import Layers
from ..errors import InputError
from ..exact import Scanner, trees
from ..exact.neighbors import search_all, smallest
from ..graph.nsw import nsw_links
from ..planning.costs import scan_nanoseconds
from ..planning.scan import may_have_tree
from .layered import LayeredModel
from .model import Links, Model, Request, SpaceMaker, State

# In more dimensions a tree seldom helps, so the scanner tries one only for many queries.
TREE_DIMENSIONS = 16


class ExhaustiveModel(Model):
    kind = "exhaustive"

    def __init__(self, state: State, make_space: SpaceMaker) -> None:
        super().__init__(state, make_space)
        self.space = make_space(state["points"])
        self._scanners: dict[int, Scanner] = {}
        self._plan: tuple[Tree | None, float] | None = None

    def plan(self, k: int) -> tuple[Tree | None, float]:
        """Return the tree, if one beats the scan, and the nanoseconds that a query takes."""
        if self._plan is None:
            self._plan = None, scan_nanoseconds(self.space, self.space.size)
            if may_have_tree(self.space, TREE_DIMENSIONS):
                self._plan = trees.tried_tree(self.space, None, None, k)
        return self._plan

    def neighbors(self, queries: Array, request: Request) -> tuple[Slots, Floats]:
        k, n_threads = request.k, request.n_threads
        if (tree := self.plan(k)[0]) is not None:
            return tree.nearest(self.space.query_probes(queries), k, None, n_threads)[:2]
        if n_threads not in self._scanners:  # a scanner remembers its planning
            self._scanners[n_threads] = Scanner(self.space, None, n_threads)
        return search_all(self._scanners[n_threads], queries, k)

    @cached_property
    def _walkable(self) -> LayeredModel:
        """A graph made only to be looked at."""
        rng = np.random.default_rng(0)
        layers = Layers((Layer.from_csr(*nsw_links(self.space, rng, M=4)),))
        rows = np.arange(self.space.size)
        return LayeredModel.of(
            self.state["points"], rows, layers, self.make_space, descend=False, rng=rng
        )

    def links(self) -> Links:
        return self._walkable.links()

    def trail(self, query: Array, request: Request) -> list[int]:
        return self._walkable.trail(query, request._replace(effort=self.space.size))


class PrecomputedModel(Model):
    """Each query is its row of distances, so there is nothing left to search."""

    kind = "precomputed"

    def neighbors(self, queries: Array, request: Request) -> tuple[Slots, Floats]:
        return smallest(require_finite(queries, "queries")[:, self.state["columns"]], request.k)

    def links(self) -> Links:
        raise InputError('with metric="precomputed" the classifier keeps no graph')

    def trail(self, query: Array, request: Request) -> list[int]:
        raise InputError('with metric="precomputed" the classifier takes no walk')
