"""networkx: any of the four graph classes, read in place."""

from collections.abc import Callable, Iterable
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from graphprop.adapter import (
    Adapter,
    Array,
    IdMap,
    InputError,
    Metric,
    Oracle,
    Slots,
    as_points,
    comes_from,
    require,
)


class AdjacencyOracle(Oracle):
    """Successors in a directed graph, and all adjacent nodes in an undirected one."""

    def __init__(self, graph: Any) -> None:
        self.graph, self.nodes = graph, list(graph)
        self.slot_of = {node: slot for slot, node in enumerate(self.nodes)}
        super().__init__(len(self.nodes))

    def neighbors(self, vertices: Slots) -> list[list[int]]:
        adjacent, nodes, slot_of = self.graph.adj, self.nodes, self.slot_of
        try:
            return [[slot_of[node] for node in adjacent[nodes[v]]] for v in vertices.tolist()]
        except KeyError as node:
            raise InputError(f"node {node} came or went since wrapping; wrap it again") from None

    def survey(self) -> Slots:
        return np.bincount([len(row) - (node in row) for node, row in self.graph.adjacency()])


class NetworkxAdapter(Adapter):
    name = library = "networkx"
    metric = "euclidean"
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

    def adjacent(self) -> Callable[[int], Iterable[int]]:
        graph, nodes, slot_of = self.source, self.oracle.nodes, self.oracle.slot_of
        sides = (graph.succ, graph.pred) if graph.is_directed() else (graph.adj,)
        return lambda slot: (slot_of[node] for side in sides for node in side[nodes[slot]])

    def with_rows(self, slots: Slots, distances: Array) -> Any:
        """Edges that stay keep their attributes. New ones get a weight if weights are lengths."""
        old, nodes = self.source, self.oracle.nodes
        new = require("networkx").create_empty_copy(old)
        added, weights, lengths = [], [], []
        for node, row, row_lengths in zip(nodes, slots.tolist(), distances.tolist(), strict=True):
            if old.has_edge(node, node):
                row, row_lengths = [self.oracle.slot_of[node], *row], [0.0, *row_lengths]
            for other, length in zip(map(nodes.__getitem__, row), row_lengths, strict=True):
                data = old.get_edge_data(node, other)
                if data is None:
                    added.append((node, other, length))
                    continue
                for key, attributes in data.items() if old.is_multigraph() else [(None, data)]:
                    ends = (node, other) if key is None else (node, other, key)
                    new.add_edges_from([(*ends, attributes)])
                    if isinstance(attributes.get("weight"), Real):
                        weights.append(attributes["weight"])
                        lengths.append(length)
        weighted = bool(weights) and np.allclose(weights, lengths, rtol=1e-3, atol=0)
        for node, other, length in added:
            if not new.has_edge(node, other):
                new.add_edge(node, other, **({"weight": length} if weighted else {}))
        return new

    def save(self, source: Any, path: Path) -> None:
        require("networkx").write_graphml(source, path)
