"""networkx: any of the four graph classes, read in place."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from graphprop.adapter import (
    Adapter,
    Array,
    IdMap,
    InputError,
    Layer,
    Layers,
    Metric,
    Oracle,
    Slots,
    as_points,
    comes_from,
    require,
)

CHANGED = "a node came or went since wrapping; wrap it again"


class AdjacencyOracle(Oracle):
    """Successors in a directed graph, and all adjacent nodes in an undirected one."""

    def __init__(self, graph: Any) -> None:
        self.graph, self.nodes = graph, list(graph)
        self.slot_of = dict(zip(self.nodes, range(len(self.nodes)), strict=True))
        super().__init__(len(self.nodes))

    def neighbors(self, vertices: Slots) -> list[list[int]]:
        adjacent, nodes, slot_of = self.graph.neighbors, self.nodes, self.slot_of.__getitem__
        try:
            return [list(map(slot_of, adjacent(nodes[v]))) for v in vertices.tolist()]
        except (KeyError, require("networkx").NetworkXError):
            raise InputError(CHANGED) from None

    def survey(self) -> Slots:
        return np.bincount([len(row) - (node in row) for node, row in self.graph.adjacency()])


class NetworkxAdapter(Adapter):
    name = library = "networkx"
    metric = "euclidean"
    rows_suffix = ".graphml"
    rows_follow_slots = True
    oracle: AdjacencyOracle

    @classmethod
    def accepts(cls, source: object) -> bool:
        return comes_from(source, "networkx") and hasattr(source, "adj")

    def __init__(self, source: Any, metric: Metric | None, *, attribute: str | None = None) -> None:
        self.source, self.attribute = source, attribute
        self.oracle = oracle = AdjacencyOracle(source)
        self.ids = IdMap(oracle.nodes)

    def stored_points(self) -> Array | None:
        attribute = self.attribute or "pos"
        vectors = [vector for _, vector in self.source.nodes(data=attribute)]
        lacking = [slot for slot, vector in enumerate(vectors) if vector is None]
        try:
            if lacking:
                node = self.ids.one(lacking[0])
                raise InputError(f"node {node!r} has no {attribute!r} attribute")
            return as_points(vectors, f"the nodes' {attribute!r} attributes")
        except (ValueError, TypeError) as error:
            if self.attribute is not None:
                raise
            self.no_points_reason = str(error)  # its structure can still be checked
            return None

    def layers(self) -> Layers:
        """Read all rows in one stream: a list for each would keep the garbage collector busy."""
        if list(self.source) != self.oracle.nodes:
            raise InputError(CHANGED)
        rows = list(map(dict(self.source.adjacency()).__getitem__, self.oracle.nodes))
        offsets = np.cumsum([0, *map(len, rows)])
        slots = map(self.oracle.slot_of.__getitem__, chain.from_iterable(rows))
        return Layers((Layer.from_csr(offsets, np.fromiter(slots, np.int32, offsets[-1])),))

    def adjacent(self) -> Callable[[int], Iterable[int]]:
        graph, nodes, slot_of = self.source, self.oracle.nodes, self.oracle.slot_of
        if not graph.is_directed():
            return lambda slot: map(slot_of.__getitem__, graph.neighbors(nodes[slot]))
        return lambda slot: map(
            slot_of.__getitem__,
            chain(graph.successors(nodes[slot]), graph.predecessors(nodes[slot])),
        )

    def with_rows(self, slots: Slots, distances: Array) -> Any:
        """Edges that stay keep their attributes. New ones get a weight if weights are lengths."""
        old, nodes = self.source, self.oracle.nodes
        new = require("networkx").create_empty_copy(old)
        held, multiple, both_ways = (
            dict(old.adjacency()),
            old.is_multigraph(),
            not old.is_directed(),
        )
        added: dict[tuple[Any, Any], float] = {}
        weights_are_lengths = set()

        def kept() -> Iterator[tuple[Any, ...]]:
            for node, row, lengths in zip(nodes, slots, distances, strict=True):
                edges = held[node]
                wanted = zip(map(nodes.__getitem__, row.tolist()), lengths.tolist(), strict=True)
                for other, length in [(node, 0.0), *wanted] if node in edges else wanted:
                    if other not in edges:
                        if not (both_ways and (other, node) in added):
                            added[node, other] = length
                        continue
                    for edge in edges[other].items() if multiple else [(edges[other],)]:
                        if edge[-1] and isinstance(weight := edge[-1].get("weight"), Real):
                            weights_are_lengths.add(math.isclose(weight, length, rel_tol=1e-3))
                        yield node, other, *edge

        new.add_edges_from(kept())
        if weights_are_lengths == {True}:
            new.add_weighted_edges_from((*ends, length) for ends, length in added.items())
        else:
            new.add_edges_from(added)
        return new

    def save(self, source: Any, path: Path) -> None:
        require("networkx").write_graphml(source, path)
