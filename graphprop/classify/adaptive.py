"""The adaptive strategy, once fitted. `compile.py` fits it.

A walk is trusted only if it ends about as near to a vertex as that vertex's neighbours are. A more
remote query is walked again, thoroughly, and one that is still remote is searched exactly.
"""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from .._core.typing import Array, Floats, Slots
from .._core.walk.codes import Coder, Router, aligned_zeros
from .._core.walk.cut_graph import CutGraph
from .._core.walk.layer import Layer
from ..exact.frame import spread
from .model import Links, Model, Request, SpaceMaker, State
from .recheck import CodeFilter, Recheck

if TYPE_CHECKING:
    from .._core.walk.cut_graph import Rule

CODER_FIELDS = ("centre", "gain", "basis", "normalize", "residual_mean", "correlation")
# A thorough walk has this many times the beam.
THOROUGH_BEAM = 3


def _on_cache_lines(array: Array | None) -> Array | None:
    if array is None or array.ctypes.data % 64 == 0:
        return array
    moved = aligned_zeros(array.shape, array.dtype)
    moved[...] = array
    return moved


class AdaptiveModel(Model):
    kind = "adaptive"

    def __init__(self, state: State, make_space: SpaceMaker) -> None:
        super().__init__(state, make_space)
        space = make_space(state["points"])
        for name in state.keys() & {"links", "codes", "centroids", "basis"}:
            state[name] = _on_cache_lines(state[name])
        if "offsets" in state:
            self.layer = Layer.from_csr(state["offsets"], state["links"])
        else:
            self.layer = Layer(space.size, state["links"])
        coder = router = None
        if "codes" in state:
            coder = Coder(*(state[name] for name in CODER_FIELDS))
            router = Router(state["centroids"], state["spans"])
        evenly = spread(max(32, int(space.size**0.5) // 2), space.size).astype(np.int32)
        starts: Array = state.get("starts", evenly)
        members = state["row_starts"], state["rows"], state["tags"]
        # The first release stored none of what follows, and its models trust every walk.
        self.near, self.far = float(state.get("near", np.inf)), float(state.get("far", np.inf))
        self.graph = CutGraph(
            space,
            self.layer,
            *members,
            starts,
            coder,
            state.get("codes"),
            router,
            cluster_starts=state.get("cluster_starts", starts),
            watched=state.get("watched", starts[:0]),
            spacings=state.get("spacings"),
            unit=state.get("unit", 1),
        )
        self._filter = None
        if coder is not None and router is not None and "node_radii" in state:
            self._filter = CodeFilter(coder, router, state["codes"], state["node_radii"])

    @cached_property
    def recheck(self) -> Recheck:
        return Recheck(self.state, self.make_space, self._filter)

    def rule(self, k: int, weighted: bool, beam: float, *, thorough: bool = False) -> "Rule":
        """A wider beam also reaches farther, and trusts the codes less."""
        beam *= THOROUGH_BEAM if thorough else 1
        band = self.state["noise"] * 1.5 * beam**0.125
        reach = max(0.25 * beam**0.375, band)
        coded = self.state["coded"]
        return {
            "k": k,
            "beam": beam,
            "reach": reach,
            "band": band,
            "near": self.near,
            "thorough": thorough,
            "coded": coded,
            "weighted": weighted,
        }

    def neighbors(self, queries: Array, request: Request) -> tuple[Slots, Floats]:
        return self._search(queries, request, None)

    def _search(
        self, queries: Array, request: Request, trail: list[int] | None
    ) -> tuple[Slots, Floats]:
        k, weighted, n_threads = request.k, request.weighted, request.n_threads
        beam = self.state["beam"] * request.effort
        rows, distances, remoteness, (most, _, _) = self.graph.neighbors(
            queries, self.rule(k, weighted, beam), n_threads, None, trail
        )
        if most <= self.near:
            return rows, distances
        again = np.flatnonzero(remoteness > self.near)
        if trail is not None:
            trail.clear()
        rows[again], distances[again], remoteness, (most, _, _) = self.graph.neighbors(
            queries[again], self.rule(k, weighted, beam, thorough=True), n_threads, None, trail
        )
        if most > self.far:
            lost = again[remoteness > self.far]
            rows[lost], distances[lost] = self.recheck.nearest(queries[lost], rows[lost], n_threads)
        return rows, distances

    def links(self) -> Links:
        starts = self.state["row_starts"]
        first_rows = self.state["rows"].take(starts[:-1], mode="clip")
        rows = np.where(np.diff(starts) > 0, first_rows, -1)
        return Links(*self.layer.to_csr(), rows, self.state["points"])

    def trail(self, query: Array, request: Request) -> list[int]:
        trail: list[int] = []
        nearest = self._search(query, request._replace(weighted=True, n_threads=1), trail)[0][0, 0]
        # Exact distances may overrule the walk's last step.
        position = np.flatnonzero(self.state["rows"] == nearest)[0]
        return [*trail, int(np.searchsorted(self.state["row_starts"], position, "right")) - 1]
