"""Only the Euclidean metric is built: numba compiles each one for about a minute."""

import numpy as np
import pytest

import graphprop as gp
from libraries import library
from reference import normal, row_recalls

pynndescent = library("pynndescent")

POINTS = normal(0, 1500, 20)


@pytest.fixture
def index():
    return gp.build(POINTS, backend="pynndescent", n_neighbors=8, n_iters=2, rng=0).source


@pytest.mark.parametrize("prepared", [False, True])
def test_graph_recall_before_and_after_prepare(index, prepared):
    truth = row_recalls(POINTS, index.neighbor_graph[0], 7).mean()
    if prepared:
        index.prepare()
        assert not np.array_equal(index._raw_data, POINTS)
    for graph in (index, gp.as_graph(index, POINTS)):
        result = gp.graph_recall(graph, samples=1500)
        assert (result.k, result.value, result.settings) == (7, pytest.approx(truth), {})
    assert gp.check_knn(index, rng=0).accepted is False


def test_a_compressed_index_is_judged_by_its_search(index):
    index.compress_index()
    result = gp.graph_recall(index, 5, samples=200, rng=0)
    assert (result.settings, result.cost.searches) == ({"epsilon": 0.1}, 200)
    assert result.value > 0.5


def test_a_transformer_searches_with_its_own_epsilon():
    model = pynndescent.PyNNDescentTransformer(n_neighbors=5, search_epsilon=0.0, random_state=0)
    graph, queries = gp.as_graph(model.fit(POINTS)), normal(1, 200, 20)
    for model.search_epsilon in (0.0, 0.3):
        found = model.transform(queries).indices.reshape(200, 5)
        result = gp.query_recall(graph, 5, queries=queries, samples=200)
        assert result.settings == {"epsilon": model.search_epsilon}
        truth = row_recalls(POINTS, found, 5, queries=queries).mean()
        assert result.value == pytest.approx(truth, abs=0.02)


def test_compressing_after_wrapping_is_seen(index):
    graph = gp.as_graph(index)
    index.compress_index()
    assert gp.graph_recall(graph, 5, samples=50, rng=0).cost.searches == 50


def test_poor_stored_rows_are_diagnosed_without_a_search():
    index = pynndescent.NNDescent(POINTS, n_neighbors=8, n_iters=1, n_trees=1, random_state=0)
    graph = gp.as_graph(index)
    graph.searcher.run = lambda *_: pytest.fail("preparing a search takes many seconds")
    assert gp.diagnose(graph, rng=0).recall.high < 0.9
