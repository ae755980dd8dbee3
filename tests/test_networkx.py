import numpy as np
import pytest

import graphprop as gp
from libraries import library
from reference import damaged, distances, knn, normal, row_recalls

nx = library("networkx")

POINTS = normal(0, 200, 3)
NODES = [[f"n{i}", (i, "x"), i * 3, frozenset([i])][i % 4] for i in range(200)]
CLASSES = [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph]


def network(kind, rows, attribute="pos"):
    graph = kind()
    graph.add_nodes_from((node, {attribute: tuple(POINTS[i])}) for i, node in enumerate(NODES))
    for _ in range(2):  # parallel edges, where the class keeps them
        graph.add_edges_from((NODES[i], NODES[j]) for i, row in enumerate(rows) for j in [i, *row])
    return graph


@pytest.mark.parametrize("kind", CLASSES)
def test_exact_graphs_are_accepted(kind):
    result = gp.check_knn(network(kind, knn(POINTS, 4)))
    assert (result.accepted, result.k) == (True, 4)


@pytest.mark.parametrize("kind", CLASSES)
def test_every_way_to_give_coordinates(kind):
    source = network(kind, damaged(POINTS, 4, 0.3), attribute="xyz")
    rows = [[NODES.index(other) for other in source[node]] for node in NODES]
    table = distances(POINTS, POINTS)
    for options in [
        {"attribute": "xyz"},
        {"points": POINTS},
        {"points": dict(zip(NODES[::-1], POINTS[::-1], strict=True))},
        {"points": POINTS[::-1], "ids": NODES[::-1]},
        {"points": table, "metric": "precomputed"},
        {"distance": lambda a, b: table[NODES.index(a), NODES.index(b)]},
    ]:
        graph = gp.as_graph(source, **options)
        assert gp.graph_recall(graph, 4).value == pytest.approx(row_recalls(POINTS, rows, 4).mean())
        witness = gp.check_knn(graph, 4, rng=0).witness
        assert source.has_edge(witness.vertex, witness.neighbor)
        assert not source.has_edge(witness.vertex, witness.closer)


def test_bad_input():
    source = network(nx.DiGraph, knn(POINTS, 4))
    with pytest.raises(ValueError, match="no 'xy' attribute"):
        gp.as_graph(source, attribute="xy")
    with pytest.raises(ValueError, match="'n0' has no row"):
        gp.as_graph(source, dict(zip(NODES[1:], POINTS[1:], strict=True)))
    source.nodes["n4"]["pos"] = (0, np.inf, 0)
    with pytest.raises(ValueError, match="'n4' holds NaN or infinity"):
        gp.check_knn(source)
    source.nodes["n4"]["pos"] = (0, 0)
    with pytest.raises(ValueError, match="one length"):
        gp.check_knn(source)
    with pytest.raises(ValueError, match="no coordinates"):
        gp.check_knn(nx.path_graph(5))
    with pytest.raises(ValueError, match="empty"):
        gp.as_graph(nx.Graph())
