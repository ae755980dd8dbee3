"""The core's graph algorithms, against networkx."""

import networkx as nx
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from graphprop._core.walk import paths
from graphprop._core.walk.layer import Layer


def edges_of(layer):
    offsets, entries = layer.to_csr()
    return list(zip(np.repeat(np.arange(layer.size), np.diff(offsets)), entries, strict=True))


@given(st.integers(1, 40), st.integers(0, 999))
def test_components_reach_degrees_and_reversal(n, seed):
    rng = np.random.default_rng(seed)
    members = np.flatnonzero(rng.random(n) < 0.3)
    bottom = Layer(n, rng.integers(-n // 2 - 1, n, (n, 3)))  # with loops, repeats and short rows
    upper = Layer(n, rng.integers(-1, n, (len(members), 2)), members=members)
    network = nx.empty_graph(n, nx.DiGraph)
    network.add_edges_from(edges_of(bottom))
    assert sorted(edges_of(paths.reversed_links(bottom))) == sorted(
        edge[::-1] for edge in edges_of(bottom)
    )
    network.remove_edges_from(list(nx.selfloop_edges(network)))
    outwards, inwards = paths.degrees(bottom)
    assert dict(enumerate(outwards)) == dict(network.out_degree)
    assert dict(enumerate(inwards)) == dict(network.in_degree)

    network.add_edges_from(edges_of(upper))
    labels, _ = paths.components([bottom, upper])
    for component in nx.weakly_connected_components(network):
        assert set(labels[list(component)]) == {min(component)}
    parents = paths.spanning_tree([bottom, upper], 0)
    assert set(np.flatnonzero(parents >= 0)) == {0, *nx.descendants(network, 0)}
    assert all(network.has_edge(parents[one], one) for one in nx.descendants(network, 0))
