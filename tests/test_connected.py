import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

import graphprop as gp
from graphprop.audit import connected


@given(st.integers(1, 40), st.integers(0, 60), st.booleans(), st.integers(0, 99))
def test_a_rejection_is_always_a_whole_component(n, edges, directed, seed):
    network = nx.gnm_random_graph(n, edges, seed=seed, directed=directed)
    components = list(nx.connected_components(network.to_undirected()))
    for source in (network, nx.to_scipy_sparse_array(network)):
        for method in ("auto", "exact", "sublinear"):
            result = gp.check_connected(source, method=method, rng=seed)
            assert bool(result) == result.accepted == (len(components) == 1)
            assert result.accepted or set(result.witness) in components


@pytest.mark.parametrize("size", [1, 3, 17, 40])
def test_far_graphs_are_rejected_at_the_stated_rate(size):
    network = nx.path_graph(5000, nx.DiGraph)
    network.remove_edges_from((i * size - 1, i * size) for i in range(1, 102))
    graph = gp.as_graph(network)
    options = {"method": "sublinear", "epsilon": 0.02, "confidence": 0.8}
    results = [gp.check_connected(graph, **options, rng=i) for i in range(150)]
    assert sum(not result.accepted for result in results) >= binom.ppf(0.001, 150, 0.8)


@pytest.mark.parametrize("make", [nx.cycle_graph, nx.star_graph])
def test_reads_do_not_grow_with_n(make):
    options = {"method": "sublinear", "epsilon": 0.1, "rng": 0}
    costs = [gp.check_connected(make(n), **options).cost.queries for n in (20_000, 80_000)]
    assert costs[1] < 1.1 * costs[0] < 5000


def test_stored_links_are_followed_to_the_end():
    halves = nx.disjoint_union(nx.cycle_graph(3000), nx.cycle_graph(2000))
    result = gp.check_connected(nx.to_scipy_sparse_array(halves))
    assert result.witness == tuple(range(3000, 5000))
    assert result.cost.queries == 5000 + 10_000
    assert gp.check_connected(nx.to_scipy_sparse_array(nx.cycle_graph(3000))).exact


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph])
def test_a_network_is_sampled_only_if_it_is_very_large(kind, monkeypatch):
    halves = nx.disjoint_union(nx.path_graph(900, kind), nx.path_graph(800, kind))
    assert gp.check_connected(halves).witness == tuple(range(900, 1700))
    monkeypatch.setattr(connected, "MOST_EXACT_READS", 3000)  # more than its nodes alone
    sampled = gp.check_connected(halves, rng=0)
    assert not sampled.exact
    assert 'method="exact"' in str(sampled)
    assert not gp.check_connected(halves, method="exact")


def test_ids_and_bad_input():
    result = gp.check_connected(gp.as_graph([["b"], ["a"], ["d"], ["c"]], ids="abcd"), rng=0)
    assert result.witness in (("a", "b"), ("c", "d"))
    with pytest.raises(ValueError, match="epsilon"):
        gp.check_connected(nx.path_graph(3), epsilon=0)
    with pytest.raises(ValueError, match="method"):
        gp.check_connected(nx.path_graph(3), method="fast")
    with pytest.raises(ValueError, match="no links"):
        gp.check_connected(gp.build(np.eye(3), backend="faiss", factory="Flat"))
