"""The paper's two strategies: greedy walks on a graph's own links, with exact distances."""

import numpy as np

from .._core.typing import Array, Floats, Slots
from .._core.walk.layer import Layer
from .._core.walk.search import Searcher
from ..adapter import Layers
from ..neighbors.stored import State
from ..neighbors.vertices import SpaceMaker
from .model import Links, Model, Request

QUERIES_AT_ONCE = 512  # queries are copied to float64, and the copy should stay in the cache


class LayeredModel(Model):
    """With an entry point it descends the layers; without, it starts at random vertices."""

    kind = "layered"

    @classmethod
    def of(
        cls,
        points: Array,
        found: Slots,
        layers: Layers,
        make_space: SpaceMaker,
        *,
        descend: bool,
        rng: np.random.Generator,
    ) -> "LayeredModel":
        """`found` gives each training row's vertex. Any other vertex is a deleted one."""
        rows = np.full(len(points), -1, np.int32)
        rows[found] = np.arange(len(found))
        entry = int(rows.argmax()) if layers.entry is None else layers.entry
        used = layers.layers if descend else layers.layers[:1]
        state: State = {
            "points": points,
            "rows": rows,
            "entry": entry if descend else -1,
            "seed": int(rng.integers(2**63)),
            "n_layers": len(used),
        }
        for level, layer in enumerate(used):
            offsets, state[f"links{level}"] = layer.to_csr()
            counts = np.diff(offsets).astype(np.int32)
            if level:
                state[f"members{level}"] = np.flatnonzero(counts).astype(np.int32)
            state[f"counts{level}"] = counts[counts > 0] if level else counts
        return cls(state, make_space)

    def __init__(self, state: State, make_space: SpaceMaker) -> None:
        super().__init__(state, make_space)
        space, self.rows = make_space(state["points"]), state["rows"]
        layers = []
        for level in range(state["n_layers"]):
            counts, members = state[f"counts{level}"], state.get(f"members{level}")
            starts = np.cumsum(counts, dtype=np.int64) - counts
            layers.append(Layer(space.size, state[f"links{level}"], starts, counts, members))
        live = self.rows >= 0
        self.searcher = Searcher(space, layers, state["entry"], None if live.all() else live)
        self.algorithm = "nsw" if state["entry"] < 0 else "hnsw"

    def neighbors(
        self, queries: Array, request: Request, trail: list[int] | None = None
    ) -> tuple[Slots, Floats]:
        if len(queries) > QUERIES_AT_ONCE:
            starts = range(0, len(queries), QUERIES_AT_ONCE)
            parts = [self.neighbors(queries[at : at + QUERIES_AT_ONCE], request) for at in starts]
            return np.vstack([part[0] for part in parts]), np.vstack([part[1] for part in parts])
        slots, distances = self.searcher.search(
            self.searcher.space.query_probes(queries),
            request.k,
            beam=max(round(request.effort * request.k), 1),
            stop_layer=request.stop_layer,
            walks=request.n_walks if self.searcher.entry < 0 else 1,
            seed=self.state["seed"],
            top_up=True,
            n_threads=request.n_threads,
            trail=trail,
        )
        return self.rows[slots.reshape(len(queries), -1)], distances.reshape(len(queries), -1)

    def links(self) -> Links:
        return Links(*self.searcher.layers[0].to_csr(), self.rows, self.state["points"])

    def trail(self, query: Array, request: Request) -> list[int]:
        trail: list[int] = []
        self.neighbors(query, request._replace(n_walks=1), trail)
        return trail
