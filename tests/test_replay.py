"""Query recall without queries."""

import numpy as np
import pytest
from stand_ins.cells import cells
from stand_ins.regimes import TESTING_DATA, Regime

import graphprop as gp
from faults import faiss_hnsw
from reference import hnswlib_index, knn, normal

CLOUD = normal(0, 9000, 10) @ normal(1, 10, 30) + 0.5 * normal(2, 9000, 30)
POINTS, QUERIES = CLOUD[:6000], CLOUD[6000:]


def index_of(backend, points=POINTS):
    if backend == "faiss":
        return gp.as_graph(faiss_hnsw(points, M=8))
    return gp.build(points, backend=backend, M=8, ef_construction=40, rng=0, n_jobs=1)


@pytest.mark.parametrize("filtered", [False, True])
@pytest.mark.parametrize(("k", "ef"), [(1, 1), (10, 10), (10, 4), (5, 60)])
@pytest.mark.parametrize("backend", ["hnswlib", "faiss"])
def test_unmasked_the_replay_returns_what_the_library_returns(backend, k, ef, filtered):
    source = index_of(backend, POINTS[:2000]).source
    for label in range(0, 2000, 3) if backend == "hnswlib" else ():
        source.mark_deleted(label)
    graph = gp.as_graph(
        source, settings={"ef": ef}, allowed=range(0, 2000, 5) if filtered else None
    )
    probes = graph.space.query_probes(QUERIES[:300])
    replayed = graph.layers.replay(graph.space, probes, k, graph.settings, graph.eligible, 2)
    assert np.array_equal(np.sort(replayed), np.sort(graph.search(QUERIES[:300], k, 1)))


@pytest.mark.parametrize("backend", ["hnswlib", "faiss", "usearch"])
def test_the_range_holds_held_out_recall_where_stored_points_flatter(backend):
    graph = index_of(backend)
    for ef in (10, 30):
        view = graph.with_settings(ef=ef)
        truth = gp.query_recall(view, queries=QUERIES, samples=3000).value
        estimate = gp.query_recall(view, rng=0)
        assert (estimate.kind, estimate.method, estimate.drift) == ("query", "replay", False)
        assert estimate.low <= truth <= estimate.high
        assert estimate.estimated
        assert "estimated" in str(estimate)
        assert "%" not in str(estimate)
        assert ef > 10 or gp.graph_recall(view, rng=0).value > truth + 0.04


@pytest.mark.parametrize(
    ("data", "index"),
    [
        ("gaussian 8", "faiss HNSW8"),
        ("outliers 6", "hnswlib 6"),
        ("sorted clusters", "usearch 4"),
        ("10 near copies", "faiss IVF64,SQ8"),
    ],
)
def test_a_part_of_the_study_keeps_its_promise(data, index, tmp_path, monkeypatch):
    monkeypatch.setattr("benchmarks.data.CACHE", tmp_path)
    regime = Regime(data, index, "euclidean", 3000, TESTING_DATA[data])
    outcomes = [cell.outcome(seed) for seed, cell in enumerate(cells(regime))]
    assert all(one["held"] and not one["false pass"] for one in outcomes)
    assert np.median([one["error"] for one in outcomes]) <= 0.02


def test_sorted_insertion_is_noticed_and_still_covered():
    graph = index_of("hnswlib", POINTS[np.argsort(POINTS[:, 0])])
    estimate = gp.query_recall(graph, rng=0)
    assert estimate.drift
    assert (
        estimate.low <= gp.query_recall(graph, queries=QUERIES, samples=3000).value <= estimate.high
    )


def test_a_filter_is_honoured():
    graph = gp.as_graph(index_of("faiss").source, allowed=range(0, 6000, 30))
    estimate, truth = (
        gp.query_recall(graph, rng=0),
        gp.query_recall(graph, queries=QUERIES, samples=3000),
    )
    assert estimate.low <= truth.value <= estimate.high < 0.8


def test_an_index_without_links_leaves_each_point_out():
    graph = gp.build(POINTS, backend="faiss", factory="IVF32,Flat")
    estimate, truth = (
        gp.query_recall(graph, rng=0),
        gp.query_recall(graph, queries=QUERIES, samples=3000),
    )
    assert estimate.method == "leave-one-out"
    assert estimate.low <= truth.value <= estimate.high


@pytest.mark.parametrize("n", [2, 3, 12])
def test_tiny_indexes(n):
    assert gp.query_recall(hnswlib_index(POINTS[:n]), 1, rng=0).value > 0.9


def test_where_no_estimate_is_honest_it_asks_for_queries():
    points = POINTS[:300]
    for graph in (
        gp.as_graph(knn(points, 5), points),
        gp.as_graph(lambda q, k: np.zeros((len(q), k), int), points, metric="cosine"),
        gp.build(points, backend="faiss", factory="NSG16"),
    ):
        with pytest.raises(ValueError, match="needs `queries`"):
            gp.query_recall(graph)
