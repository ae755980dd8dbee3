"""Every class keeps its recall: a quick version of the benchmark `class_recall`."""

import tracemalloc

import numpy as np
import pytest
from benchmarks.class_recall import METRICS, accuracy_lost_on_blends, fit, worst_gap
from benchmarks.regimes import REGIMES, shifts
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import dijkstra

import graphprop as gp
from graphprop.graph.links import layer_matrix
from graphprop.planning.search import preferring_walks
from reference import distances, normal


@pytest.fixture(autouse=True)
def always_walk():
    with preferring_walks(above=100):
        yield


def exact_classes(X, y, queries, k, metric):
    votes = y[np.argpartition(distances(queries, X, metric), k - 1)[:, :k]]
    return np.array([np.bincount(row).argmax() for row in votes])


@pytest.mark.parametrize(("number", "regime"), list(enumerate(REGIMES)))
def test_no_class_loses_two_points(number, regime):
    rng = np.random.default_rng([500, number])
    X, y, queries, truth = REGIMES[regime](rng, 5000)
    k, metric = (1, 5)[(number + number // 4) % 2], METRICS[number % 4]
    model = fit(X, y, k, metric, "graph" if number % 3 == 0 else "fit")
    assert model.algorithm_.endswith("walk")
    tested = np.concatenate([np.flatnonzero(truth == one)[:200] for one in np.unique(truth)])
    for name, shifted in shifts(queries[tested], rng):
        exact = exact_classes(X, y, shifted, k, metric)
        assert worst_gap(truth[tested], exact, model.predict(shifted)) <= 2, name


@pytest.mark.parametrize(("seed", "k"), [(0, 1), (3, 5)])
def test_queries_between_two_classes_lose_under_two_points(seed, k):
    assert accuracy_lost_on_blends(seed, 12_000, k) <= 2


@settings(max_examples=16)
@given(
    st.integers(0, 999),
    st.sampled_from(METRICS),
    st.sampled_from([5, 130]),
    st.sampled_from([1e-3, 1, 30, 1e20]),
)
def test_the_exact_search_is_exact_for_few_queries_and_for_many(seed, metric, dim, noise):
    rng = np.random.default_rng(seed)
    distinct = np.rint(9 * normal(seed, 500, 4) @ normal(1, 4, dim)).clip(-127, 127)
    X = distinct[rng.integers(500, size=700)]
    with preferring_walks(above=100):
        model = fit(X, (X[:, 0] > 0) * 1, 3, metric, "fit")._fitted.model
    queries = X[:40] + noise * normal(seed + 1, 40, dim)
    table = distances(queries, X, metric)
    poor = np.argsort(table)[:, 5:8]
    many, few = (model.index.exactly(queries[:count], poor[:count], 1) for count in (40, 20))
    np.testing.assert_allclose(many[1], np.sort(table)[:, :3], rtol=1e-5, atol=1e-9)
    assert np.array_equal(few[0], many[0][:20])


@pytest.fixture(scope="module")
def islands():
    """100 classes, of which no two are linked, and queries that lie well outside them."""
    centres, y = normal(0, 100, 30), np.arange(3000) % 100
    X, queries = centres[y] + 0.02 * normal(1, 3000, 30), centres + normal(2, 100, 30)
    with preferring_walks(above=100):
        return fit(X, y, 1, "euclidean", "graph"), X, y, queries


def test_every_vertex_can_be_reached_from_the_starts(islands):
    index = islands[0]._fitted.model.index
    starts = index.cluster_starts
    assert np.isfinite(dijkstra(layer_matrix(index.layer), indices=starts, min_only=True)).all()


def test_remote_queries_are_exact_alone_together_and_after_saving(islands, tmp_path):
    model, X, y, queries = islands
    exact = exact_classes(X, y, queries, 1, "euclidean")
    model.save(tmp_path / "model")
    loaded = gp.CutClassifier.load(tmp_path / "model", mmap=True)
    assert np.array_equal(loaded.predict(queries), exact)
    assert [model.predict([query])[0] for query in queries] == exact.tolist()
    assert [model.path(query).labels[-1] for query in queries] == exact.tolist()


def test_more_neighbours_than_a_cluster_holds(islands, tmp_path):
    model, X, y, _ = islands
    model.save(tmp_path / "model")
    shares = (
        gp.CutClassifier.load(tmp_path / "model").set_params(n_neighbors=45).predict_proba(X[:50])
    )
    votes = y[np.argsort(distances(X[:50], X))[:, :45]]
    np.testing.assert_allclose(shares, [np.bincount(row, minlength=100) / 45 for row in votes])


@pytest.mark.parametrize("metric", ["hvdm", lambda a, b: np.abs(a - b).max()])
def test_remote_queries_under_other_metrics(metric):
    centres, y = normal(0, 12, 6), np.arange(360) % 12
    X, queries = centres[y] + 0.01 * normal(1, 360, 6), normal(2, 60, 6)
    model, exact = (
        gp.CutClassifier(metric=metric, strategy=strategy, random_state=0, n_jobs=1).fit(X, y)
        for strategy in ("adaptive", "exact")
    )
    assert model.algorithm_.endswith("walk")
    assert np.array_equal(model.predict(queries), exact.predict(queries))


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_the_cut_of_many_classes_is_as_small_as_its_edges():
    model = gp.CutClassifier(strategy="nsw", n_jobs=1).fit(normal(0, 4000, 3), np.arange(4000) // 2)
    tracemalloc.start()
    cut = model.cut()
    str(cut), cut.touching, cut.to_dict()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 2000**2 / 2
    assert np.array_equal(cut.contacts, cut.contacts.T)
    assert np.triu(cut.contacts, 1).sum() == len(cut.edges) == sum(n for *_, n in cut.touching)
