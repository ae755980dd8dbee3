"""Exact search, for data on which no walk is faster: the scan, or in few dimensions a k-d tree."""

import copy
import sys
from functools import cached_property

import numpy as np

from .._core.typing import Array, Floats, Slots
from .._core.walk.layer import Layer
from .._utils.validation import require_finite
from ..adapter import Layers
from ..exact import Scanner
from ..exact.neighbors import search_all, smallest
from ..graph.nsw import nsw_links
from ..neighbors.stored import State
from ..neighbors.vertices import SpaceMaker
from ..planning.search import plans_tree
from .layered import LayeredModel
from .model import Links, Model, Request


class ExhaustiveModel(Model):
    kind = "exhaustive"

    @classmethod
    def of(cls, points: Array, found: Slots, make_space: SpaceMaker, k: int) -> "ExhaustiveModel":
        in_order = np.array_equal(found, np.arange(len(points)))
        return cls({"points": points if in_order else points[found], "k": k}, make_space)

    def __init__(self, state: State, make_space: SpaceMaker) -> None:
        super().__init__(state, make_space)
        self.space, self.k = make_space(state["points"]), state.get("k", 1)
        self._scanners: dict[int, Scanner] = {}

    @cached_property
    def scanner(self) -> Scanner:
        """Planned once, for the k of `fit`, so that a loaded model takes the same way."""
        space, tried = self.space, plans_tree(self.space)
        if tried and space.on_disk:  # a tree holds the points in memory in any case
            space = self.make_space(np.array(self.state["points"]))
        scanner = Scanner(space, None, 1)
        scanner.tree_for(None, self.k, total=sys.maxsize if tried else 0)
        return scanner

    def cost(self) -> float:
        return self.scanner.plan_for_all(self.k)[1]

    @cached_property
    def algorithm(self) -> str:  # type: ignore[override]
        return "scan" if self.scanner.tree_for(None, self.k, total=0) is None else "kd_tree"

    def neighbors(self, queries: Array, request: Request) -> tuple[Slots, Floats]:
        if (tree := self.scanner.tree_for(None, self.k, 0)) is not None:  # it needs no batches
            prepared = self.space.query_probes(queries)
            return tree.nearest(prepared, request.k, None, request.n_threads)[:2]
        if (scanner := self._scanners.get(request.n_threads)) is None:
            scanner = copy.copy(self.scanner)
            scanner.n_threads, self._scanners[request.n_threads] = request.n_threads, scanner
        return search_all(scanner, queries, request.k)

    @cached_property
    def _walkable(self) -> LayeredModel:
        """A graph made only to be looked at."""
        rng = np.random.default_rng(0)
        layers = Layers((Layer.from_csr(*nsw_links(self.space, rng, M=4)),))
        points, rows = self.state["points"], np.arange(self.space.size)
        return LayeredModel.of(points, rows, layers, self.make_space, descend=False, rng=rng)

    def links(self) -> Links:
        return self._walkable.links()

    def trail(self, query: Array, request: Request) -> list[int]:
        return self._walkable.trail(query, request._replace(effort=self.space.size))


class PrecomputedModel(Model):
    """Each query is its row of distances, so there is nothing left to search."""

    kind, algorithm = "precomputed", "precomputed"

    def neighbors(self, queries: Array, request: Request) -> tuple[Slots, Floats]:
        return smallest(require_finite(queries, "queries")[:, self.state["columns"]], request.k)
