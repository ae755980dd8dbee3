"""The neighbour index, which knows nothing of labels or files. `build.py` makes one.

A walk is trusted only if it ends about as near to a vertex as that vertex's neighbours are. A more
remote query is walked again, thoroughly, and one that is still remote is searched exactly.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._core.points.space import DenseSpace, Queries, Space
from .._core.scan.ranking import nearest_candidates
from .._core.typing import Array, Floats, Slots
from .._core.walk.codes import Router
from .._core.walk.cut_graph import CutGraph
from .._core.walk.layer import Layer
from ..exact import Scanner
from ..exact.neighbors import search_all
from .coding import Codes, error_share
from .vertices import HARMLESS_ROUNDING, Members, SpaceMaker, metric_of

if TYPE_CHECKING:
    from .._core.walk.cut_graph import Rule

NO_VERTICES = np.empty(0, np.int32)
# A thorough walk has this many times the beam.
THOROUGH_BEAM = 3
# The scan rounds every point anew for each batch, which fewer queries than this do not repay.
FEWEST_SCANNED = 32


class Effort(NamedTuple):
    #: How many vertices past the k-th a walk may expand.
    beam: float
    #: The remoteness beyond which a query is walked again, and beyond which it is then scanned.
    near: float = np.inf
    far: float = np.inf


@dataclass(frozen=True, eq=False)
class NeighborIndex:
    """Links among distinct points, the *vertices*. Searches return the *rows* of `members`."""

    space: Space
    layer: Layer
    members: Members
    codes: Codes | None = None
    #: Finds starting vertices by their codes.
    router: Router | None = None
    #: Where walks without codes also start, and where thorough ones do.
    starts: Array = field(default_factory=NO_VERTICES.copy)
    cluster_starts: Array = field(default_factory=NO_VERTICES.copy)
    #: Each vertex's distance from its neighbours, in `unit`s. Without them no query is remote.
    spacings: Array | None = None
    unit: float = 1
    #: What `space` was made of, and by. Saving needs the one, and exact search the other.
    points: Array = field(default_factory=NO_VERTICES.copy)
    make_space: SpaceMaker | None = None

    def nearest(
        self, queries: Array, k: int, effort: Effort, n_threads: int
    ) -> tuple[Slots, Floats]:
        """Return the k nearest rows found, nearest first, with their distances in float64."""
        found = self.search(self._graph, queries, k, False, effort, n_threads)[0]
        return self._measured(self.space.query_probes(queries), list(found), k, n_threads)

    def nearest_to_vertices(self, vertices: Queries, k: int, beam: int, n_threads: int) -> Slots:
        """Return k rows near each vertex, but not its own; -1 where its links lead to too few."""
        return self._graph.neighbors(vertices, self.rule(k, False, Effort(beam)), n_threads)[0]

    def search(
        self,
        graph: CutGraph,
        queries: Array,
        k: int,
        weighted: bool,
        effort: Effort,
        n_threads: int,
        trail: list[int] | None = None,
    ) -> tuple[Slots, Floats]:
        """Return what `graph`, which walks this index, finds. Remote queries take more work."""
        rows, distances, remoteness, (most, _, _) = graph.neighbors(
            queries, self.rule(k, weighted, effort), n_threads, None, trail
        )
        if most <= effort.near:
            return rows, distances
        again = np.flatnonzero(remoteness > effort.near)
        if trail is not None:
            trail.clear()
        rows[again], distances[again], remoteness, (most, _, _) = graph.neighbors(
            queries[again], self.rule(k, weighted, effort, thorough=True), n_threads, None, trail
        )
        if most > effort.far:
            lost = again[remoteness > effort.far]
            rows[lost], distances[lost] = self.exactly(queries[lost], rows[lost], n_threads)
        return rows, distances

    def rule(self, k: int, weighted: bool, effort: Effort, *, thorough: bool = False) -> "Rule":
        beam = effort.beam * (THOROUGH_BEAM if thorough else 1)
        band = error_share(self.codes.noise, beam) if self.codes else 0
        return {
            "k": k,
            "beam": beam,
            # In d dimensions, the nearest n lie within a squared distance that grows as n^(2/d).
            # This is for d near 5; in more, the beam ends a walk first. See `StoppingRule`.
            "reach": max(0.25 * beam**0.375, band),
            "band": band,
            "near": effort.near,
            "thorough": thorough,
            "coded": self.codes is not None and self.codes.useful,
            "weighted": weighted,
        }

    def exactly(self, queries: Array, found: Slots, n_threads: int) -> tuple[Slots, Floats]:
        """Return each query's nearest rows, as many as a walk `found`, and their distances."""
        k, metric = found.shape[1], metric_of(self.space)
        bounded = (
            self.router and self.router.radii is not None and metric in ("euclidean", "cosine")
        )
        if not bounded or len(queries) >= FEWEST_SCANNED:
            return search_all(Scanner(self._row_space, None, n_threads), queries, k)
        prepared = self.space.query_probes(queries)
        radii = self._measured(prepared, list(found), k, 1)[1][:, -1]
        if metric == "cosine":
            radii = np.sqrt(2 * radii.clip(min=0))
        candidates = [
            np.append(rows, self.members.rows_of(self._within(query, radius), k)[0])
            for query, radius, rows in zip(queries, radii, found, strict=True)
        ]
        return self._measured(prepared, candidates, k, n_threads)

    def _within(self, query: Array, distance: float) -> Slots:
        """Return all vertices within a Euclidean distance of a query, and some others."""
        assert self.codes
        assert self.router
        coder = self.codes.coder
        code, extras = coder.encode_all(DenseSpace(query[None], "euclidean"), False, 1)
        if np.isnan(extras).any():  # too large to encode
            return np.arange(self.space.size)
        # Codes overstate a distance only by rounding. Each of two is off by up to half a unit a
        # byte, and the length that a projection leaves out by up to 1% of the whole.
        length = np.sqrt(np.square(code[0], dtype=float).sum() + extras[0, 1])
        rounding = coder.width**0.5 + (0 if coder.basis is None else 0.02 * length)
        reach = distance * coder.gain * (1 + HARMLESS_ROUNDING) + rounding
        return self.router.within(self.codes.table, code[0], reach)

    def _measured(
        self, queries: Queries, rows: list[Slots], k: int, n_threads: int
    ) -> tuple[Slots, Floats]:
        offsets, joined = np.cumsum([0, *map(len, rows)]), np.concatenate(rows)
        return nearest_candidates(self._row_space, queries, offsets, joined, k, n_threads)

    @cached_property
    def _graph(self) -> CutGraph:
        return CutGraph(self, None, NO_VERTICES)

    @cached_property
    def _row_space(self) -> Space:
        """The points with a slot for each row, so that ties go to the earlier row."""
        vertices = self.members.vertices()
        if dense := self.space.dense:
            return DenseSpace(self.points, dense.metric, vertices)
        assert self.make_space is not None
        return self.make_space(self.points[vertices])
