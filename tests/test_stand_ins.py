"""The ways in which stored points flatter an index, each against new queries and brute force."""

import faiss
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import graphprop as gp
from reference import hnswlib_index, knn, normal, row_recalls

CLOUD = normal(0, 5000, 14) @ normal(1, 14, 24)
POINTS, QUERIES = CLOUD[:3000], CLOUD[3000:]
SPACING = 9  # about the distance between neighbours


def true_recall(graph, points, queries, k):
    found = graph.ids.of(graph.search(queries, k, 1))
    return row_recalls(points, found, k, graph.metric, queries).mean()


def repeated(times, jitter=0.0, shuffle=True):
    rows = np.arange(len(POINTS)) // times
    rows = np.random.default_rng(0).permutation(rows) if shuffle else rows
    return POINTS[rows] + np.float32(jitter * SPACING / 24**0.5) * normal(2, len(rows), 24)


def index_of(kind, points, metric="euclidean"):
    if kind == "hnswlib":
        return gp.build(points, metric=metric, M=6, ef_construction=40, rng=0, n_jobs=1)
    return gp.build(points, backend="faiss", metric=metric, factory=kind, n_jobs=1)


def assert_never_flatters(graph, k, truth):
    estimate = gp.query_recall(graph, k, samples=1000, rng=0, n_jobs=1)
    assert estimate.low <= truth <= estimate.high
    assert not gp.query_recall(
        graph, k, threshold=min(truth + 0.02, 1), margin=0.03, rng=1, n_jobs=1
    )
    return estimate


@pytest.mark.parametrize(
    ("times", "jitter", "kind", "metric", "k"),
    [
        (2, 0, "hnswlib", "euclidean", 10),
        (3, 0, "hnswlib", "cosine", 1),
        (5, 0.01, "hnswlib", "inner_product", 10),
        (3, 0.3, "HNSW6", "euclidean", 1),
        (60, 0.01, "hnswlib", "euclidean", 10),
        (2, 0, "IVF32,Flat", "euclidean", 1),
        (4, 0.1, "IVF32,Flat", "cosine", 10),
    ],
)
def test_twins_are_hidden_with_their_stand_in(times, jitter, kind, metric, k):
    points = repeated(times, jitter)
    graph = index_of(kind, points, metric)
    truth = true_recall(graph, points, QUERIES, k)
    assert "twins" in assert_never_flatters(graph, k, truth).note
    assert gp.graph_recall(graph, k, rng=0).value > truth + 0.04


def test_the_range_also_holds_queries_from_the_same_tight_clusters():
    points = repeated(4, 0.1)
    queries = POINTS[np.arange(1500) // 2] + np.float32(0.1 * SPACING / 24**0.5) * normal(
        3, 1500, 24
    )
    graph = index_of("hnswlib", points)
    assert_never_flatters(graph, 1, true_recall(graph, points, queries, 1))


def test_one_point_with_very_many_copies_counts_once():
    points = np.vstack([POINTS[:1500], POINTS[[0] * 1500]])
    graph = index_of("IVF16,Flat", points)
    truth = true_recall(graph, points, QUERIES, 10)
    assert assert_never_flatters(graph, 10, truth).value == pytest.approx(truth, abs=0.06)


def test_a_few_points_with_very_many_near_copies_count_once():
    rows = np.concatenate([np.arange(1400) // 2, np.repeat([0, 1], 800)])
    jitter = np.float32(0.02 * SPACING / 24**0.5) * normal(2, len(rows), 24)
    points = np.random.default_rng(0).permutation(POINTS[rows] + jitter)
    graph = index_of("SQ4", points)
    truth = true_recall(graph, points, QUERIES, 10)
    assert assert_never_flatters(graph, 10, truth).value == pytest.approx(truth, abs=0.06)


def test_many_copies_of_a_few_points_are_no_more_evidence_than_those_points():
    estimate = gp.query_recall(index_of("Flat", repeated(200)), 1, threshold=0.95, rng=0)
    assert (estimate.value, estimate.passed) == (1, None)


def test_nothing_is_claimed_where_every_group_is_too_large_to_hide():
    estimate = gp.query_recall(index_of("IVF2,Flat", repeated(1000)), threshold=0.5, rng=0)
    assert (estimate.low, estimate.high, estimate.passed) == (0, 1, None)


def test_deleted_copies_are_hidden_too():
    index = hnswlib_index(np.vstack([POINTS, POINTS]), M=6)
    for label in range(len(POINTS), 2 * len(POINTS)):
        index.mark_deleted(label)
    graph = gp.as_graph(index)
    assert_never_flatters(graph, 1, true_recall(graph, POINTS, QUERIES, 1))


def test_frames_of_a_film_are_twins_although_no_gap_parts_them():
    steps = normal(2, 150, 20, 24) * np.float32(0.3 * SPACING / 24**0.5)
    points = (POINTS[:150, None] + steps.cumsum(axis=1)).reshape(-1, 24)
    graph = index_of("hnswlib", points)
    assert assert_never_flatters(graph, 10, true_recall(graph, points, QUERIES, 10)).drift


@pytest.mark.parametrize("metric", ["euclidean", "inner_product"])
def test_a_point_does_not_vouch_for_the_centroid_that_it_pulled(metric):
    points, queries = normal(0, 3000, 96), normal(1, 2000, 96)
    graph = index_of("IVF75,Flat", points, metric).with_settings(nprobe=2)
    truth = true_recall(graph, points, queries, 1)
    assert_never_flatters(graph, 1, truth)
    assert gp.graph_recall(graph, 1, rng=0).low > truth + 0.02


@pytest.mark.parametrize("inner", ["METRIC_INNER_PRODUCT", "METRIC_L2"])
def test_compressed_unit_vectors_are_ranked_as_faiss_ranks_them(inner):
    points, queries = 3 * (POINTS + 8), 3 * (QUERIES + 8)  # all directions are alike
    index = faiss.index_factory(24, "L2norm,HNSW16,SQ6", getattr(faiss, inner))
    index.train(points)
    index.add(points)
    graph = gp.as_graph(index, points, settings={"ef": 80})
    truth = true_recall(graph, points, queries, 10)
    assert assert_never_flatters(graph, 10, truth).value == pytest.approx(truth, abs=0.02)


def test_a_stand_in_that_is_no_candidate_leaves_no_room_for_another():
    points, queries = np.split(np.random.default_rng(0).random((5000, 6), np.float32), [3000])
    graph = index_of("PQ2x4,RFlat", points, "inner_product")
    assert_never_flatters(graph, 1, true_recall(graph, points, queries, 1))


def test_a_refiner_gets_no_more_candidates_than_a_new_query_would():
    graph = index_of("PQ4x4,RFlat", POINTS).with_settings(k_factor=8)
    truth = true_recall(graph, POINTS, QUERIES, 1)
    assert assert_never_flatters(graph, 1, truth).value == pytest.approx(truth, abs=0.06)


@pytest.mark.parametrize("factory", ["IMI2x5,Flat", "HNSW8,RFlat"])
def test_other_kinds_of_index_ask_for_queries(factory):
    with pytest.raises(ValueError, match="needs `queries`"):
        gp.query_recall(index_of(factory, POINTS))


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.integers(2, 300), st.integers(0, 40), st.booleans())
def test_a_hidden_point_is_never_returned(seed, n, n_twins, bridges):
    rng, points = np.random.default_rng(seed), normal(seed, n, 3)
    graph = gp.as_graph(hnswlib_index(points, M=3))
    probes, twins = graph.space.as_queries(np.arange(n)), rng.integers(-1, n, size=(n, n_twins))
    found = graph.layers.replay(
        graph.space,
        probes,
        5,
        graph.settings,
        None,
        2,
        mask_self=True,
        twins=twins,
        bridges=bridges,
    )
    hidden = np.column_stack([probes.slots, twins])
    assert not ((found[:, :, None] == hidden[:, None]) & (found[:, :, None] >= 0)).any()


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product"])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_queries_that_are_stored_rows_stand_in(metric, dtype):
    graph = index_of("hnswlib", POINTS, metric)
    truth = true_recall(graph, POINTS, QUERIES, 1)
    result = gp.query_recall(graph, 1, queries=POINTS[::3].astype(dtype), samples=900, rng=0)
    assert result.estimated
    assert result.low <= truth <= result.high
    assert "rows of the index" in str(result)


def test_stored_rows_are_noticed_where_longer_points_outscore_them():
    points = POINTS + 30
    graph = index_of("hnswlib", points, "inner_product")
    assert gp.query_recall(graph, queries=points[:200], rng=0).stored_queries == 200
    assert gp.query_recall(graph, queries=QUERIES + 30, rng=0).stored_queries == 0


def test_stored_rows_among_new_queries_are_set_aside():
    graph, queries = index_of("hnswlib", POINTS), np.vstack([POINTS[:300], QUERIES[:700]])
    result = gp.query_recall(graph, queries=queries, samples=1000, rng=0)
    assert not result.estimated
    assert 280 <= result.stored_queries == 1000 - result.samples <= 300
    assert set(range(300, 1000)) <= set(result.scores.ids)
    assert result.value == pytest.approx(true_recall(graph, POINTS, QUERIES[:700], 10), abs=0.01)


def test_queries_may_repeat_rows_as_often_as_the_rows_repeat_one_another():
    rows = CLOUD[np.random.default_rng(0).integers(len(CLOUD), size=2000)]
    result = gp.query_recall(index_of("hnswlib", rows[:1000]), queries=rows[1000:], rng=0)
    assert (result.estimated, result.stored_queries) == (False, 0)


def test_stored_rows_are_refused_where_they_cannot_stand_in():
    graph = gp.as_graph(
        lambda q, k: gp.exact_neighbors(POINTS, q, k)[0], POINTS, metric="euclidean"
    )
    with pytest.raises(ValueError, match="50 of the 50 given are rows of the index"):
        gp.query_recall(graph, queries=POINTS[:50])


def test_one_seed_gives_one_estimate_on_any_number_of_threads():
    graph = index_of("hnswlib", repeated(3, 0.05))
    one, two = (gp.query_recall(graph, samples=600, rng=0, n_jobs=n) for n in (1, 2))
    assert one == two


def test_scores_name_each_sampled_row():
    names, rows = np.array([f"p{i}" for i in range(300)]), knn(POINTS[:300], 8)[:, 3:]
    rows[::2] = knn(POINTS[:300], 5)[::2]
    result = gp.graph_recall(gp.as_graph(names[rows], POINTS[:300], ids=names), samples=300)
    expected = dict(zip(names, row_recalls(POINTS[:300], rows, 5), strict=True))
    assert dict(zip(result.scores.ids, result.scores.recall, strict=True)) == expected
    assert dict(result.to_frame()[["id", "recall"]].to_numpy()) == expected
    assert "scores" not in result.to_dict()


def test_a_recall_is_true_only_if_it_passed():
    graph = index_of("hnswlib", POINTS)
    value = gp.graph_recall(graph, samples=3000).value
    assert gp.graph_recall(graph, threshold=value - 0.2, rng=0)
    assert not gp.graph_recall(graph, threshold=value + 0.05, rng=0)
    assert not gp.graph_recall(graph, threshold=value, samples=50, rng=0)
    with pytest.raises(TypeError, match="without a threshold"):
        bool(gp.graph_recall(graph))
