"""Repair does no harm, and what it reports is true."""

import networkx as nx
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.neighbors import kneighbors_graph, radius_neighbors_graph

import faults
import graphprop as gp
from graphprop.mend import graphs, indexes, neighbors
from reference import METRICS, damaged, distances, hnswlib_index, knn, normal, row_recalls

PLANE = normal(0, 400, 2)
PLANE[:6] = PLANE[6]  # edges of length zero


def awkward(kind, seed, n, dim):
    rng = np.random.default_rng(seed)
    points = normal(seed, n, 6) @ normal(seed + 1, 6, dim)
    if kind == "outliers":
        points[rng.random(n) < 0.02] *= 80
    elif kind != "plain":
        spread = {"copies": 0, "near copies": 1e-4, "clusters": 0.05}[kind]
        points = points[rng.integers(n // 12, size=n)] + spread * normal(seed + 2, n, dim)
    return points


def edges(rows):
    return {(i, int(j)) for i, row in enumerate(rows) for j in row if j not in (-1, i)}


@pytest.mark.usefixtures("always_walk")
@pytest.mark.parametrize("kind", ["outliers", "copies", "near copies", "clusters"])
@pytest.mark.parametrize("metric", METRICS[:3])
def test_no_row_gets_worse(kind, metric):
    points = awkward(kind, 3, 1200, 48)
    exact = knn(points[::-1], 6, metric)[::-1] * -1 + 1199  # ties broken the other way
    rows = np.where(np.arange(1200)[:, None] % 3, exact, damaged(points, 6, 0.8, metric=metric))
    result = gp.repair(gp.as_graph(rows, points, metric=metric), target=0.9, rng=0)
    table = distances(points, points, metric)
    old, new = (np.sort(np.take_along_axis(table, one, 1)) for one in (rows, result.repaired))
    assert (new <= old + 1e-9 * (1 + np.abs(old))).all()
    assert result.edges_added == len(edges(result.repaired) - edges(rows)) > 0
    assert result.edges_removed == len(edges(rows) - edges(result.repaired))
    assert f"{result.edges_added:,} added, {result.edges_removed:,} removed" in str(result)


def test_an_exact_graph_keeps_its_side_of_every_tie():
    points = np.indices((20, 20)).reshape(2, -1).T.astype(float)
    rows = 399 - knn(points[::-1], 6)[::-1]
    result = gp.repair(gp.as_graph(rows, points), target=1)
    assert (result.edges_added, result.edges_removed) == (0, 0)
    assert np.array_equal(np.sort(result.repaired), np.sort(rows))


@pytest.mark.usefixtures("always_walk")
@pytest.mark.parametrize("seed", range(3))
def test_a_graph_with_no_true_edge_is_truly_mended(seed):
    points, own = normal(seed, 2400, 40), np.arange(2400)
    pairs = (own ^ 1)[:, None]  # no walk can leave its pair
    result = gp.repair(gp.as_graph(pairs, points), target=0.9, rng=seed)
    truth = row_recalls(points, result.repaired, 1).mean()
    assert 0.9 <= result.after.low <= truth <= result.after.high


def test_many_looks_at_a_graph_just_short_of_the_target_rarely_pass_it(monkeypatch):
    points = normal(0, 3000, 2)
    rows = knn(points, 2)
    rows = np.where(np.arange(3000)[:, None] < 1503, rows[:, 1:], rows[:, :1])  # recall 0.499
    graph = gp.as_graph(rows, points)
    monkeypatch.setattr(graphs, "SAMPLE_RANGE", (60, 60))
    monkeypatch.setattr(neighbors.RowMender, "drafts", lambda mender: iter([graph] * 25))
    results = [gp.repair(graph, target=0.5, rng=seed) for seed in range(60)]
    assert sum(result.after.passed is True for result in results) <= 3


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph])
def test_an_uneven_network_only_gains_edges(kind):
    table, network = distances(PLANE, PLANE), kind(name="roads")
    network.add_nodes_from((f"n{i}", {"pos": point}) for i, point in enumerate(PLANE))
    near = (table < 0.15) & (np.random.default_rng(0).random(table.shape) < 0.4)
    near[10, 300] = True
    for i, j in np.argwhere(near):
        network.add_edge(f"n{i}", f"n{j}", weight=table[i, j], lanes=int(i))
    result = gp.repair(network, rng=0)
    old, new = (list(one.edges(data=True)) for one in (network, result.repaired))
    assert [edge for edge in new if "lanes" in edge[2]] == old
    assert (result.edges_added, result.edges_removed) == (len(new) - len(old), 0)
    assert all(data["weight"] == pytest.approx(table[int(a[1:]), int(b[1:])]) for a, b, data in new)
    assert (
        result.before.value < result.after.value == gp.graph_recall(result.repaired, 1).value == 1
    )


def test_an_undirected_graph_of_even_degree_only_gains_edges():
    result = gp.repair(gp.as_graph(ring := nx.cycle_graph(400), PLANE))
    assert all(result.repaired.has_edge(*edge) for edge in ring.edges)
    assert result.edges_added == result.repaired.number_of_edges() - 400 > 0


@pytest.mark.parametrize("weigh", [lambda d: d, np.square, np.ones_like, lambda d: np.exp(-d)])
@pytest.mark.parametrize("symmetric", [True, False])
def test_an_uneven_matrix_keeps_its_weights(weigh, symmetric):
    noisy, table = PLANE + 0.1 * normal(1, 400, 2), distances(PLANE, PLANE)
    links = kneighbors_graph(noisy, 4)
    at = (links + (links.T if symmetric else radius_neighbors_graph(noisy, 0.3))).nonzero()
    matrix = scipy.sparse.coo_array((weigh(table[at]), at), table.shape)
    result = gp.repair(gp.as_graph(matrix, PLANE))
    old, new = (
        dict(zip(zip(one.row, one.col, strict=True), one.data, strict=True))
        for one in (matrix, result.repaired)
    )
    assert old.items() < new.items()
    assert (result.edges_added, result.edges_removed) == (len(new) - len(old), 0)
    assert all(w == pytest.approx(weigh(table[edge]), abs=0.1) for edge, w in new.items())
    assert all(edge[::-1] in new for edge in new) == symmetric
    assert gp.graph_recall(gp.as_graph(result.repaired, PLANE), result.after.k).value == 1


@pytest.mark.parametrize("weigh", [np.square, lambda d: np.exp(-d), lambda d: np.exp(-d) > 0])
def test_replaced_rows_keep_the_meaning_of_their_weights(weigh):
    rows, table = damaged(PLANE, 5, 0.3), distances(PLANE, PLANE)
    at = np.repeat(np.arange(400), 5), rows.ravel()
    matrix = scipy.sparse.csr_array((weigh(table[at]), at), table.shape)
    new = gp.repair(gp.as_graph(matrix, PLANE)).repaired.tocoo()
    assert (new.dtype, new.nnz) == (matrix.dtype, 2000)
    np.testing.assert_allclose(new.data * 1.0, weigh(table[new.row, new.col]), atol=0.05)


@settings(max_examples=25)
@given(st.integers(0, 999), st.booleans())
def test_ragged_lists_only_gain_edges(seed, named):
    rng = np.random.default_rng(seed)
    ids = [f"n{i}" if named else i for i in range(60)]
    rows = [rng.choice(60, rng.integers(9), replace=False).tolist() for _ in ids]
    graph = gp.as_graph([[ids[j] for j in row] for row in rows], PLANE[:60], ids=ids)
    result = gp.repair(graph)
    new = graph.ids.slots(result.repaired)
    assert edges(rows) <= edges(new)
    assert (result.edges_added, result.edges_removed) == (len(edges(new) - edges(rows)), 0)


def test_a_table_with_a_few_holes_keeps_its_shape():
    rows = damaged(PLANE, 5, 0.3)
    rows[::9, 3:] = -1
    assert gp.repair(gp.as_graph(rows, PLANE)).repaired.shape == rows.shape


def searched(index, queries):
    if hasattr(index, "knn_query"):
        return index.knn_query(queries, 10, 1)[0]
    return index.search(queries, 10)[1]


@pytest.mark.parametrize("kind", ["outliers", "copies", "near copies", "clusters"])
@pytest.mark.parametrize("M", [4, 24])
@pytest.mark.parametrize("build", [hnswlib_index, faults.faiss_hnsw])
def test_no_index_comes_back_with_lower_recall(build, M, kind):
    points, queries = awkward(kind, M, 1500, 12), normal(9, 300, 6) @ normal(M + 1, 6, 12)
    index = build(points, M=M, ef=20)
    result = gp.repair(index, rng=0)
    before, after = (
        row_recalls(points, searched(one, queries), 10, queries=queries).mean()
        for one in (index, result.repaired)
    )
    assert after >= before - 0.003
    assert result.unreachable_after == 0


def scrambled(relinker, rank=None):
    return np.random.default_rng(0).permutation(relinker.links)


@pytest.mark.parametrize(
    ("spoiled", "outcome"),
    [
        (["thoroughly"], "only the unreachable"),
        (["thoroughly", "sparingly"], "one link"),
        (["thoroughly", "sparingly", "by_one_link"], "unchanged"),
    ],
)
def test_a_harmful_relinking_gives_way_to_a_smaller_one(spoiled, outcome, monkeypatch):
    for name in spoiled:
        monkeypatch.setattr(indexes.Relinker, name, scrambled)
    index = hnswlib_index(normal(0, 800, 24), M=3)
    result = gp.repair(index, queries=normal(1, 200, 24), rng=0)
    assert outcome in result.held_back in str(result)
    assert result.after.value >= result.before.value - indexes.NEGLIGIBLE_LOSS
    assert result.unreachable_after == (outcome == "unchanged") * result.unreachable_before
    offsets, entries = zip(
        *(gp.as_graph(one).layers.layers[0].to_csr() for one in (index, result.repaired)),
        strict=True,
    )
    old, new = (edges(np.split(row, at[1:-1])) for at, row in zip(offsets, entries, strict=True))
    assert (result.edges_added, result.edges_removed) == (len(new - old), len(old - new))
    assert result.unreachable_before > 0
