"""networkx: any of the four graph classes, read in place."""

import math
from collections.abc import Callable, Iterable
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
# graphprop's file readers leave notes among a graph's attributes. One names the coordinates.
NOTE_PREFIX, COORDINATES = "graphprop_", "graphprop_coordinates"

Lengths = dict[tuple[Any, Any], float]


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
        self.ids, self.directed = IdMap(oracle.nodes), source.is_directed()
        self._points_were_read = False
        self._copy: Any = None

    def has_changed(self) -> bool:
        """Edges are read in place, but the nodes and their coordinates are copies."""
        if list(self.source) != self.oracle.nodes:
            return True
        return self._points_were_read and not np.array_equal(self._read_points(), self._copy)

    def column(self, name: str) -> list[Any]:
        values = [value for _, value in self.source.nodes(data=name)]
        if all(value is None for value in values):
            raise InputError(f"no node has a {name!r} attribute")
        return values

    def stored_points(self) -> Array | None:
        points: Array | None = self._read_points()
        self._copy, self._points_were_read = points, True
        return points

    def _read_points(self) -> Any:
        attribute = self.attribute or "pos"
        if self.attribute is None and COORDINATES in self.source.graph:
            attribute = self.source.graph[COORDINATES]
            axes = attribute.split(",")
            vectors = [[node.get(axis) for axis in axes] for node in self.source.nodes.values()]
        else:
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
        starts = np.repeat(np.arange(len(slots)), slots.shape[1])
        edges = self._edges(starts, slots.ravel(), distances.ravel())
        old, new = self.source, require("networkx").create_empty_copy(self.source)
        keys = {"keys": True} if old.is_multigraph() else {}
        new.add_edges_from(
            (one, other, *rest)
            for one, other, *rest in old.edges(data=True, **keys)
            if (one, other) in edges
            or one == other
            or (not self.directed and (other, one) in edges)
        )
        return _add_edges(new, edges)

    def with_edges(self, starts: Slots, ends: Slots, lengths: Array) -> Any:
        return _add_edges(self.source.copy(), self._edges(starts, ends, lengths))

    def _edges(self, starts: Slots, ends: Slots, lengths: Array) -> Lengths:
        nodes = (map(self.oracle.nodes.__getitem__, slots.tolist()) for slots in (starts, ends))
        return dict(zip(zip(*nodes, strict=True), lengths.tolist(), strict=True))

    def save(self, source: Any, path: Path) -> None:
        source = source.copy(as_view=True)
        source.graph = {k: v for k, v in source.graph.items() if not str(k).startswith(NOTE_PREFIX)}
        require("networkx").write_graphml(source, path)


def _add_edges(graph: Any, edges: Lengths) -> Any:
    """Add those that it lacks, with a weight if the weights of the others are their lengths."""
    held, multiple, directed = dict(graph.adjacency()), graph.is_multigraph(), graph.is_directed()
    added: Lengths = {}
    weights_are_lengths = set()
    for (node, other), length in edges.items():
        edge = held[node].get(other)
        if edge is None and (directed or (other, node) not in added):
            added[node, other] = length
        for attributes in (edge.values() if multiple else [edge]) if edge else ():
            if isinstance(weight := attributes.get("weight"), Real):
                weights_are_lengths.add(math.isclose(weight, length, rel_tol=1e-3))
    if weights_are_lengths == {True}:
        graph.add_weighted_edges_from((*ends, length) for ends, length in added.items())
    else:
        graph.add_edges_from(added)
    return graph
