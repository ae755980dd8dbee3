import dataclasses
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphprop as gp
from graphprop.audit.interval import StoppingRule, draw_more, sample_in_rounds
from graphprop.graph import metrics
from reference import METRICS, damaged, distances, hnswlib_index, knn, normal, row_recalls

POINTS = normal(0, 3000, 5)


@given(
    seed=st.integers(0, 10**6),
    k=st.integers(1, 6),
    extra=st.integers(0, 3),
    metric=st.sampled_from(["euclidean", "inner_product", "manhattan"]),
)
def test_equals_the_definition_with_ties_repeats_and_padding(seed, k, extra, metric):
    rng = np.random.default_rng(seed)
    points = rng.integers(-2, 3, (40, 2))
    rows = knn(points, k + extra, metric)
    rows = np.where(rng.random(rows.shape) < 0.4, rng.integers(-1, 40, rows.shape), rows)
    result = gp.graph_recall(gp.as_graph(rows, points, metric=metric), k, rng=seed)
    truth = row_recalls(points, rows, k, metric)
    assert result.exact
    assert result.low == result.value == result.high == pytest.approx(truth.mean())
    assert [row.recall for row in result.worst] == sorted(truth[truth < 1])[:10]
    assert all(row.recall == truth[row.id] for row in result.worst)
    assert result.histogram == tuple(np.bincount(np.rint(truth * k).astype(int), minlength=k + 1))


@pytest.mark.parametrize("metric", METRICS)
def test_equals_brute_force_under_each_metric(metric, simd_level):
    rows = damaged(POINTS, 10, 0.1, metric=metric)
    result = gp.graph_recall(gp.as_graph(rows, POINTS, metric=metric), samples=10**6)
    assert result.value == pytest.approx(row_recalls(POINTS, rows, 10, metric).mean(), abs=1e-4)


def test_distance_ratio_and_missing_neighbours():
    points = np.array([[0.0], [1], [3], [10]])
    result = gp.graph_recall(gp.as_graph([[2], [0], [1], [2]], points))
    assert (result.value, result.distance_ratio) == (0.75, 3)
    assert [(row.id, row.recall, row.missing) for row in result.worst] == [(0, 0, (1,))]
    assert gp.graph_recall(gp.as_graph(knn(points, 1), points)).distance_ratio is None


def populations():
    rng = np.random.default_rng(0)
    return {
        "independent": rng.binomial(10, 0.95, 20_000) / 10,
        "a few rows entirely wrong": (rng.random(20_000) > 0.004).astype(float),
        "a few rows right": (rng.random(20_000) < 0.01).astype(float),
        "small": rng.binomial(1, 0.8, 900).astype(float),
    }


def sample_mean(values, rule, rng, population):
    drawn = []

    def measure(fresh):
        drawn.extend(fresh)
        return values[drawn], rule.estimate(values[drawn], population)

    return sample_in_rounds(measure, len(values), population, rule, rng)


@pytest.mark.parametrize("stop", ["margin", "samples", "threshold"])
@pytest.mark.parametrize(("name", "values"), populations().items())
def test_intervals_cover_the_truth(name, values, stop):
    truth = values.mean()
    rule = StoppingRule(
        100 if stop == "samples" else None, 0.03, truth if stop == "threshold" else None, 0.95
    )
    estimates = [
        sample_mean(values, rule, rng, len(values))
        for rng in map(np.random.default_rng, range(300))
    ]
    assert np.mean([one.low - 1e-9 <= truth <= one.high + 1e-9 for one in estimates]) >= 0.95


def test_intervals_cover_the_truth_end_to_end_under_skew_and_early_stopping():
    rows = knn(POINTS, 10)
    rows[::50] = knn(POINTS, 20)[::50, 10:]
    graph = gp.as_graph(rows, POINTS)
    results = [gp.graph_recall(graph, threshold=0.97, margin=0.02, rng=seed) for seed in range(200)]
    assert np.mean([one.low <= 0.98 <= one.high for one in results]) >= 0.95
    assert np.mean([one.passed is False for one in results]) <= 0.05


def test_a_margin_of_one_point_takes_at_most_1000_samples():
    values, rule = populations()["independent"], StoppingRule(None, 0.01, None, 0.95)
    for rng in map(np.random.default_rng, range(100)):
        found = sample_mean(values, rule, rng, None)
        assert found.samples <= 1000
        assert found.value - 0.01 <= found.low <= found.high <= found.value + 0.01


@given(st.integers(1, 50), st.data())
def test_later_rounds_draw_only_new_subjects(total, data):
    rng, first = np.random.default_rng(total), data.draw(st.integers(0, total))
    drawn = rng.choice(total, first, replace=False)
    assert sorted([*drawn, *draw_more(rng, total, drawn, total - first)]) == list(range(total))


def test_threshold_stops_early_or_stays_undecided():
    rows = damaged(POINTS, 10, 0.1)
    graph, truth = gp.as_graph(rows, POINTS), row_recalls(POINTS, rows, 10).mean()
    above, below, close = (gp.graph_recall(graph, threshold=t, rng=0) for t in (0.7, 0.99, truth))
    assert (above.passed, below.passed, close.passed) == (True, False, None)
    assert max(above.samples, below.samples) < 100 < close.samples
    assert gp.graph_recall(graph, samples=123, margin=0.5).samples == 123


def test_query_recall_is_a_sample_even_of_all_queries():
    index, queries = hnswlib_index(POINTS, M=3), normal(1, 300, 5)
    truth = row_recalls(POINTS, index.knn_query(queries, 10)[0], 10, queries=queries)
    result = gp.query_recall(index, queries=queries, rng=0)
    assert (result.kind, result.samples, result.exact) == ("query", 300, False)
    assert result.low < result.value == pytest.approx(truth.mean())
    worst = result.worst[0]
    assert worst.recall == truth.min() == truth[worst.id]
    assert set(worst.missing) <= set(np.argsort(distances(queries[[worst.id]], POINTS)[0])[:10])


def test_a_metric_is_added_by_one_entry(monkeypatch):
    chebyshev = metrics.Distance("chebyshev", lambda a, b: np.abs(a - b).max())
    monkeypatch.setitem(metrics.DISTANCES, "chebyshev", chebyshev)
    points = POINTS[:120]
    rows = knn(points, 4)
    result = gp.graph_recall(gp.as_graph(rows, points, metric="chebyshev"), samples=120)
    assert result.metric == "chebyshev"
    assert result.value == pytest.approx(row_recalls(points, rows, 4, "chebyshev").mean())
    assert result.value < 0.9


def test_results_are_frozen_readable_and_serialisable():
    result = gp.graph_recall(hnswlib_index(POINTS, ef=12), samples=50, rng=0)
    assert str(result).startswith("Graph recall@10 is ")
    assert "euclidean, ef=12" in str(result)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["settings"] == {"ef": 12}
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.value = 1


@pytest.mark.parametrize(
    "options", [{"samples": 0}, {"margin": 0}, {"threshold": 95}, {"confidence": 95}, {"k": 0}]
)
def test_bad_options(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        gp.graph_recall(gp.as_graph(knn(POINTS[:50], 3), POINTS[:50]), **options)
