"""The adaptive strategy: a neighbour index, walked only until the labels agree."""

from .._core.typing import Array, Floats, Slots
from .._core.walk.cut_graph import CutGraph
from ..neighbors.index import NO_VERTICES, Effort
from ..neighbors.stored import State, index_of
from ..neighbors.vertices import SpaceMaker
from .model import Links, Model, Request


class AdaptiveModel(Model):
    kind = "adaptive"

    def __init__(self, state: State, make_space: SpaceMaker) -> None:
        super().__init__(state, make_space)
        self.index = index_of(state, make_space)
        self.effort = Effort(*(float(state[name]) for name in Effort._fields if name in state))
        self.graph = CutGraph(self.index, state["tags"], state.get("watched", NO_VERTICES))
        self.algorithm = "coded_walk" if state.get("coded") else "walk"

    def neighbors(
        self, queries: Array, request: Request, trail: list[int] | None = None
    ) -> tuple[Slots, Floats]:
        effort = self.effort
        if request.effort != 1:
            effort = Effort(effort.beam * request.effort, effort.near, effort.far)
        return self.index.search(
            self.graph, queries, request.k, request.weighted, effort, request.n_threads, trail
        )

    def links(self) -> Links:
        return Links(*self.index.layer.to_csr(), self.index.members.firsts(), self.index.points)

    def trail(self, query: Array, request: Request) -> list[int]:
        trail: list[int] = []
        rows, _ = self.neighbors(query, request._replace(weighted=True, n_threads=1), trail)
        # Exact distances may overrule the walk's last step.
        return [*trail, int(self.index.members.vertices()[rows[0, 0]])]
