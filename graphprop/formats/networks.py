"""GraphML and edge lists, through networkx."""

import re
from collections.abc import Iterable
from typing import Any

from .._utils.validation import require
from .request import Request

INTEGER = re.compile(r"0|-?[1-9]\d*")
#: Set in a graph's attributes if its nodes' order says nothing about the rows of the points.
UNORDERED = "graphprop_unordered"
#: Names, in a graph's attributes, the node attributes that hold one coordinate each.
COORDINATES = "graphprop_coordinates"


def read_graphml(request: Request) -> Any:
    """The key names the node attributes that hold coordinates, such as "x,y"."""
    graph = _with_integer_nodes(require("networkx").read_graphml(request.path))
    if request.key is not None:
        names = [name.strip() for name in request.key.split(",")]
        for node, attributes in graph.nodes(data=True):
            if lacking := [name for name in names if name not in attributes]:
                raise request.error(
                    f"has no {lacking[0]!r} for node {node!r}, which has {list(attributes)}"
                )
        graph.graph[COORDINATES] = ",".join(names)
    rows = range(len(graph))
    return _in_order(graph, rows) if set(graph) == set(rows) else graph


def read_edge_list(request: Request) -> Any:
    request.refuse_key()
    with request.path.open(encoding="utf-8-sig") as file:
        lines = [re.sub("[,;]", " ", line.partition("#")[0]) for line in file]
    for number, line in enumerate(lines, 1):
        if len(line.split()) == 1:  # networkx would skip it
            raise request.error(f"has only {line.strip()!r} on line {number}, where an edge is due")
    lines = [line for line in lines if line.strip()]
    if lines and lines[0].lower().split()[:2] in (["source", "target"], ["from", "to"]):
        del lines[0]
    networkx = require("networkx")
    graph = _with_integer_nodes(
        networkx.parse_edgelist(lines, create_using=networkx.DiGraph, data=False)
    )
    if not len(graph):
        raise request.error("holds no edge")
    # The closest pair list each other, so a list with no such pair gives each edge once.
    if not any(start != end and graph.has_edge(end, start) for start, end in graph.edges):
        graph = graph.to_undirected()
    graph.graph[UNORDERED] = True
    return _in_order(graph, sorted(graph)) if isinstance(next(iter(graph)), int) else graph


def in_order_of_rows(graph: Any, count: int) -> Any:
    """Give an edge list a node for each of `count` rows, or return None if its numbers do not fit.

    They start at 1 if the last is `count`, which no row counted from 0 has.
    """
    first = int(count in graph)
    rows = range(first, first + count)
    if not all(isinstance(node, int) and node in rows for node in graph):
        return None
    return graph if len(graph) == count else _in_order(graph, rows)


def _with_integer_nodes(graph: Any) -> Any:
    if all(INTEGER.fullmatch(node) for node in graph):
        return require("networkx").relabel_nodes(graph, int)
    return graph


def _in_order(graph: Any, nodes: Iterable[int]) -> Any:
    """Put the nodes in this order, which is that of the rows of the points."""
    ordered = type(graph)()
    ordered.add_nodes_from(nodes)
    ordered.update(graph)
    return ordered
