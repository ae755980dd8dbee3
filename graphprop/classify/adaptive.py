"""The adaptive strategy, once fitted. `compile.py` fits it."""

from typing import TYPE_CHECKING

import numpy as np

from .._core.codes import Coder, Router, aligned_zeros
from .._core.cut_graph import CutGraph
from .._core.layer import Layer
from .._typing import Array, Floats, Slots
from ..exact.frame import spread
from .model import Links, Model, Request, SpaceMaker, State

if TYPE_CHECKING:
    from .._core.cut_graph import Rule

CODER_FIELDS = ("centre", "gain", "basis", "normalize", "residual_mean", "correlation")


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
        starts = state.get("starts", evenly)
        members = state["row_starts"], state["rows"], state["tags"]
        self.graph = CutGraph(
            space, self.layer, *members, starts, coder, state.get("codes"), router
        )

    def rule(self, k: int, weighted: bool, beam: float) -> "Rule":
        """A wider beam also reaches farther, and trusts the codes less."""
        band = self.state["noise"] * 1.5 * beam**0.125
        reach = max(0.25 * beam**0.375, band)
        coded = self.state["coded"]
        return {
            "k": k,
            "beam": beam,
            "reach": reach,
            "band": band,
            "coded": coded,
            "weighted": weighted,
        }

    def neighbors(self, queries: Array, request: Request) -> tuple[Slots, Floats]:
        rule = self.rule(request.k, request.weighted, self.state["beam"] * request.effort)
        return self.graph.neighbors(queries, rule, request.n_threads)[:2]

    def links(self) -> Links:
        starts = self.state["row_starts"]
        first_rows = self.state["rows"].take(starts[:-1], mode="clip")
        rows = np.where(np.diff(starts) > 0, first_rows, -1)
        return Links(*self.layer.to_csr(), rows, self.state["points"])

    def trail(self, query: Array, request: Request) -> list[int]:
        trail: list[int] = []
        rule = self.rule(request.k, request.weighted, self.state["beam"] * request.effort)
        nearest = self.graph.neighbors(query, {**rule, "weighted": True}, 1, trail=trail)[0][0, 0]
        # Exact distances may overrule the walk's last step.
        position = np.flatnonzero(self.state["rows"] == nearest)[0]
        return [*trail, int(np.searchsorted(self.state["row_starts"], position, "right")) - 1]
