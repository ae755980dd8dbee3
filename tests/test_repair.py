import pickle

import faiss
import hnswlib
import networkx as nx
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.neighbors import KNeighborsTransformer, kneighbors_graph

import faults
import graphprop as gp
from reference import METRICS, damaged, distances, hnswlib_index, knn, normal, row_recalls

POINTS = normal(0, 1500, 6) @ normal(1, 6, 120)
POOR = damaged(POINTS, 8, 0.3)


@pytest.mark.usefixtures("always_walk")
@pytest.mark.parametrize("metric", METRICS)
def test_local_search_reaches_the_target(metric):
    rows = damaged(POINTS, 8, 0.3, metric=metric).astype(np.int32)
    kept, graph = rows.copy(), gp.as_graph(rows, POINTS, metric=metric)
    result = gp.repair(graph, rng=0)
    assert np.array_equal(rows, kept)
    assert (result.repaired.shape, result.repaired.dtype) == (rows.shape, rows.dtype)
    truth = row_recalls(POINTS, result.repaired, 8, metric).mean()
    assert result.before.value < 0.75 < 0.99 <= result.after.low <= truth + 1e-9
    assert np.array_equal(gp.repair(graph, rng=0, n_jobs=3).repaired, result.repaired)


@pytest.mark.usefixtures("always_walk")
def test_damage_that_local_search_cannot_see_is_scanned_for():
    graph = faults.disconnected(0)
    assert row_recalls(graph.space.points, gp.repair(graph, rng=0).repaired, 10).mean() >= 0.99


def test_a_target_of_one_is_exact_in_the_users_ids():
    ids = np.array([f"n{i}" for i in range(1500)])
    result = gp.repair(gp.as_graph(ids[POOR], POINTS, ids=ids), target=1)
    assert np.array_equal(result.repaired, ids[knn(POINTS, 8)])
    assert gp.check_knn(result.graph).accepted


@pytest.mark.parametrize("kind", [scipy.sparse.csr_matrix, scipy.sparse.coo_array])
def test_sparse_graphs_keep_their_class_self_entries_and_meaning(kind):
    noisy = POINTS + normal(3, *POINTS.shape)
    for make in (
        lambda x: kneighbors_graph(x, 8),
        KNeighborsTransformer(n_neighbors=8).fit_transform,
    ):
        repaired, exact = (
            gp.repair(gp.as_graph(kind(make(noisy)), POINTS)).repaired,
            make(np.float64(POINTS)),
        )
        assert type(repaired) is kind
        assert repaired.nnz == exact.nnz
        np.testing.assert_allclose(repaired.toarray(), exact.toarray(), atol=1e-4)


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph])
def test_networkx_graphs_keep_their_attributes(kind):
    points, network = POINTS[:300], kind(name="mine")
    table = distances(points, points)
    network.add_nodes_from((f"n{i}", {"pos": point}) for i, point in enumerate(points))
    for i, row in enumerate(damaged(points, 5, 0.3)):
        network.add_edges_from((f"n{i}", f"n{j}", {"weight": table[i, j], "old": 1}) for j in row)
    before = pickle.dumps(list(network.edges(data=True)))
    repaired = gp.repair(network, 5).repaired
    assert pickle.dumps(list(network.edges(data=True))) == before
    assert (type(repaired), repaired.name) == (kind, "mine")
    assert gp.graph_recall(repaired, 5).value == 1
    for a, b, data in repaired.edges(data=True):
        assert data["weight"] == pytest.approx(table[int(a[1:]), int(b[1:])])
        assert ("old" in data) == network.has_edge(a, b)


def test_pynndescent_gives_an_array():
    index = gp.build(
        POINTS, backend="pynndescent", n_neighbors=6, n_iters=1, n_trees=1, rng=0
    ).source
    assert np.array_equal(gp.repair(index).repaired, knn(POINTS, 6, include_self=True))


def reachable_in_the_library(index, dim):
    """One search whose beam holds everything returns all that can be reached."""
    if isinstance(index, hnswlib.Index):
        count = len(gp.as_graph(index))
        return len(set(index.knn_query(normal(9, 1, dim), count)[0][0])) == count
    params = faiss.SearchParametersHNSW(efSearch=index.ntotal)
    return (index.search(normal(9, 1, dim), index.ntotal, params=params)[1] >= 0).all()


@pytest.mark.parametrize("walk", [False, True])
@pytest.mark.parametrize(
    ("make", "k", "gain"),
    [
        (faults.unreachable, 10, 0),
        (faults.duplicates, 10, 0.2),
        (lambda seed: faults.duplicates(seed, faults.faiss_hnsw), 10, 0.1),
        (faults.unequal_norms, 200, 0.2),
        (faults.deletions, 10, 0),
    ],
)
def test_relinked_indexes_load_in_the_stock_library(make, k, gain, walk, request):
    if walk:
        request.getfixturevalue("always_walk")
    index = make(1)
    before, dim = pickle.dumps(index), gp.as_graph(index).space.dim
    queries = np.abs(normal(5, 300, dim)) if k > 10 else normal(5, 300, dim)
    result = gp.repair(index, k, queries=queries, rng=0)
    assert pickle.dumps(index) == before
    assert type(result.repaired) is type(index)
    assert result.unreachable_after == 0
    assert reachable_in_the_library(pickle.loads(pickle.dumps(result.repaired)), dim)
    assert result.after.value >= result.before.value + gain
    assert result.after.value == pytest.approx(
        gp.query_recall(result.repaired, k, queries=queries).value
    )


@settings(max_examples=40)
@given(st.integers(0, 999), st.integers(3, 400), st.integers(1, 400), st.sampled_from(["l2", "ip"]))
def test_no_point_stays_unreachable_however_bad_the_index(seed, n, distinct, space):
    rng = np.random.default_rng(seed)
    points = (normal(seed, distinct, 4) * rng.lognormal(0, 2, (distinct, 1)))[
        rng.integers(distinct, size=n)
    ]
    index = hnswlib_index(points, space, M=2, ef_construction=2)
    for label in range(2, n, 3):
        index.mark_deleted(label)
    repaired = gp.repair(index, 1, rng=0).repaired
    assert gp.diagnose(repaired, 1, rng=0).unreachable == ()


def test_what_cannot_be_repaired_says_so():
    with pytest.raises(ValueError, match="cannot relink this faiss"):
        gp.repair(faults.cancellation(0))
    with pytest.raises(ValueError, match="without `allowed`"):
        gp.repair(faults.filter(0))
