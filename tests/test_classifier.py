import pickle
from concurrent.futures import ThreadPoolExecutor

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import graphprop as gp
from graphprop.planning.search import preferring_walks
from reference import METRICS, distances, hnswlib_index, knn, normal

STRATEGIES = ["adaptive", "nsw", "hnsw"]


def problem(n=5000, dim=40, rank=6, seed=0):
    """Points near a subspace, in 5 classes with noisy borders; 500 more are queries."""
    latent = normal(seed, n + 500, rank)
    X = latent @ normal(1, rank, dim) + 0.05 * normal(seed + 2, n + 500, dim)
    y = (latent @ normal(3, rank, 5) + 0.7 * normal(4, n + 500, 5)).argmax(axis=1)
    return X[:n], y[:n], X[n:]


X, Y, Q = problem()


def exact_shares(X, y, queries, k=1, metric="euclidean", weights="uniform"):
    table = distances(queries, X, metric)
    nearest = np.argsort(table, kind="stable")[:, :k]
    votes = 1 / np.take_along_axis(table, nearest, 1) if weights == "distance" else 1
    shares = np.stack([((y[nearest] == one) * votes).sum(axis=1) for one in np.unique(y)], axis=1)
    return shares / shares.sum(axis=1, keepdims=True)


def agreement(model, X, y, queries):
    shares = exact_shares(X, y, queries, model.n_neighbors, model.metric, model.weights)
    return np.mean(model.predict(queries) == np.unique(y)[shares.argmax(axis=1)])


@pytest.fixture
def always_walk():
    """At the sizes that tests can afford, `fit` would rightly prefer exact search."""
    with preferring_walks(above=4096):
        yield


def fitted(X=X, y=Y, **params):
    return gp.CutClassifier(**{"random_state": 0, "n_jobs": 1, **params}).fit(X, y)


@parametrize_with_checks(
    [
        gp.CutClassifier(),
        gp.CutClassifier(3, weights="distance", metric="manhattan"),
        gp.CutClassifier(strategy="nsw", n_walks=3),
        gp.CutClassifier(strategy="hnsw", n_jobs=1),
        gp.CutClassifier(metric="hvdm"),
    ]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@parametrize_with_checks(
    [
        gp.CutClassifier(n_jobs=1),
        gp.CutClassifier(3, weights="distance", metric="manhattan", n_jobs=1),
    ]
)
def test_scikit_learns_checks_on_the_walk(estimator, check):
    with preferring_walks():
        check(estimator)


def test_the_planner_is_overridden_only_within_its_block():
    with pytest.raises(NotFittedError):
        _ = gp.CutClassifier().algorithm_
    with preferring_walks():
        assert fitted(X[:20, :2], Y[:20]).algorithm_ == "walk"
        assert fitted(X[:60, :2], Y[:60]).algorithm_ == "coded_walk"
    assert fitted(X[:600, :2], Y[:600]).algorithm_ == "kd_tree"
    assert fitted(X[:600], Y[:600]).algorithm_ == "scan"


def test_pipelines_searches_frames_and_text_labels():
    frame, names = pd.DataFrame(X[:600]).add_prefix("x"), np.array(list("vwxyz"), object)[Y[:600]]
    grid = {"cutclassifier__n_neighbors": [1, 9], "cutclassifier__strategy": STRATEGIES}
    search = GridSearchCV(make_pipeline(StandardScaler(), gp.CutClassifier()), grid, cv=2)
    assert set(search.fit(frame, names).predict(frame)) == set("vwxyz")
    assert search.best_params_["cutclassifier__n_neighbors"] == 9
    with pytest.raises(ValueError, match="feature names"):
        fitted(frame, names).predict(frame[frame.columns[::-1]])


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("dim", [2, 40])
def test_small_data_equals_scikit_learn(dim, weights):
    points, queries = X[:900, :dim], np.vstack([Q, X[:20]])[:, :dim]
    theirs = KNeighborsClassifier(4, weights=weights, algorithm="kd_tree").fit(points, Y[:900])
    ours = fitted(points, Y[:900], n_neighbors=4, weights=weights)
    np.testing.assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries))
    assert np.array_equal(ours.predict(queries), theirs.predict(queries))


def test_small_data_breaks_ties_by_row_in_any_batch():
    rng = np.random.default_rng(0)
    points, queries = rng.integers(9, size=(900, 2)), rng.integers(9, size=(400, 2))
    shares = fitted(points, Y[:900], n_neighbors=3).predict_proba(queries)
    np.testing.assert_allclose(shares, exact_shares(points, Y[:900], queries, 3))


@pytest.mark.usefixtures("always_walk")
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("k", "weights"), [(1, "uniform"), (5, "uniform"), (5, "distance")])
def test_the_adaptive_walk_agrees_with_exact_search(k, weights, metric):
    if (weights, metric) == ("distance", "inner_product"):
        with pytest.raises(ValueError, match="cannot be negative"):
            fitted(metric=metric, weights=weights)
        return
    model = fitted(n_neighbors=k, metric=metric, weights=weights)
    assert model.algorithm_ == ("coded_walk" if metric in ("euclidean", "cosine") else "walk")
    errors = np.abs(model.predict_proba(Q) - exact_shares(X, Y, Q, k, metric, weights)).max(axis=1)
    assert np.mean(errors < 0.02) >= 0.975


@pytest.mark.usefixtures("always_walk")
def test_projected_codes_at_each_simd_level(simd_level):
    points, y, queries = problem(dim=150)
    model = fitted(points, y)
    assert model._fitted.model.index.codes.coder.width == 64
    assert agreement(model, points, y, queries) >= 0.99


def hard_cases():
    rng = np.random.default_rng(5)
    points, y, queries = problem(dim=120)
    everything, n = np.vstack([points, queries]), len(points)
    random_labels = rng.integers(5, size=n)

    def scaled_rows(share, factor):
        return np.where(rng.random((n + 500, 1)) < share, factor, 1)

    cases = {
        "isotropic noise": (normal(6, n + 500, 120), random_labels),
        "columns of different scales": (everything * np.logspace(-4, 4, 120), y),
        "outliers": (everything * scaled_rows(0.03, 1e4), y),
        "heavy duplicates": (everything[rng.integers(150, size=n + 500)], random_labels),
        "one giant duplicate group": (everything * scaled_rows(0.5, 0), y),
        "far-apart clusters": (everything + 1e4 * everything[rng.integers(9, size=n + 500)], y),
        "one tight cluster": (everything * scaled_rows(0.3, 1e-4), y),
        "sorted by class": (np.vstack([points[np.argsort(y)], queries]), np.sort(y)),
        "queries out of range": (np.vstack([points, queries * 6 + 3]), y),
        "queries off the subspace": (np.vstack([points, 3 * normal(7, 500, 120)]), y),
        "offset 1e9": (everything.astype(np.float64) + 1e9, y),
        "scaled 1e-25": (everything * np.float32(1e-25), y),
        "scaled 1e25": (everything * np.float32(1e25), y),
        "a lattice": (rng.integers(3, size=(n + 500, 9)), random_labels),
        "one column": (everything[:, :1], y),
    }
    return {name: (data[:n], labels, data[n:]) for name, (data, labels) in cases.items()}


HARD = hard_cases()


@pytest.mark.usefixtures("always_walk")
@pytest.mark.parametrize("k", [1, 5])
@pytest.mark.parametrize("name", HARD)
def test_the_default_holds_where_compression_fails(name, k):
    points, y, queries = HARD[name]
    assert agreement(fitted(points, y, n_neighbors=k), points, y, queries) >= 0.97


@example(50, 50, 2, "adaptive")  # a neighbour more than half of the codes' range away
@settings(max_examples=25)
@given(st.integers(0, 999), st.integers(3, 60), st.integers(1, 3), st.sampled_from(STRATEGIES))
def test_enough_effort_is_exact_on_tiny_awkward_data(seed, n, k, strategy):
    rng = np.random.default_rng(seed)
    points, y = normal(seed, n, 3)[rng.integers(n, size=n)], rng.integers(2, size=n)
    if strategy != "adaptive":  # only that one breaks ties between duplicates by row
        points = normal(seed, n, 3)
    with preferring_walks():
        model = fitted(points, y, n_neighbors=k, strategy=strategy, effort=100)
    np.testing.assert_allclose(
        model.predict_proba(Q[:20, :3]), exact_shares(points, y, Q[:20, :3], k)
    )


@pytest.mark.usefixtures("always_walk")
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_effort_buys_agreement(strategy):
    model = fitted(strategy=strategy, build_options={"M": 5})
    low, high = (agreement(model.set_params(effort=e), X, Y, Q) for e in (0.05, 50))
    assert low < high >= 0.995


def test_walks_vote_and_higher_layers_are_coarser():
    model = fitted(strategy="nsw", build_options={"M": 3})
    assert agreement(model, X, Y, Q) + 0.05 < agreement(model.set_params(n_walks=9), X, Y, Q)
    model = fitted(strategy="hnsw")
    by_layer = [agreement(model.set_params(stop_layer=layer), X, Y, Q) for layer in (0, 1, 2, 99)]
    assert by_layer == sorted(by_layer, reverse=True)
    assert by_layer[0] > 0.85


def test_the_hnsw_strategy_is_hnswlibs_greedy_descent():
    index = hnswlib_index(X, ef=1)
    model = gp.CutClassifier.from_graph(index, np.arange(len(X)) % 1000, strategy="hnsw")
    assert np.array_equal(model.predict(Q), index.knn_query(Q, 1)[0][:, 0] % 1000)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_callable_metric(strategy):
    def chebyshev(a, b):
        return np.abs(a - b).max()

    model = fitted(X[:400, :3], Y[:400], metric=chebyshev, strategy=strategy, effort=8)
    truth = Y[distances(Q[:100, :3], X[:400, :3], "chebyshev").argmin(axis=1)]
    assert np.mean(model.predict(Q[:100, :3]) == truth) >= 0.98


def test_precomputed_distances_cross_validate():
    table = distances(X[:300], X[:300])
    ours = cross_val_score(gp.CutClassifier(3, metric="precomputed"), table, Y[:300])
    assert np.array_equal(ours, cross_val_score(KNeighborsClassifier(3), X[:300], Y[:300]))


@pytest.mark.usefixtures("always_walk")
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_an_answer_depends_on_neither_batch_nor_threads_nor_pickling(strategy):
    points, y, queries = problem(dim=150)
    model = fitted(points, y, n_neighbors=3, strategy=strategy, effort=0.1, n_walks=2)
    whole = model.predict_proba(queries)
    assert np.array_equal(model.predict_proba(queries[::-1])[::-1], whole)
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(
            np.vstack(list(pool.map(model.predict_proba, queries[:, None]))), whole
        )
    assert np.array_equal(model.set_params(n_jobs=3).predict_proba(queries), whole)
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict_proba(queries), whole)
    again = fitted(points, y, n_neighbors=3, strategy=strategy, effort=0.1, n_walks=2)
    assert np.array_equal(again.predict_proba(queries), whole)


@pytest.mark.usefixtures("always_walk")
@pytest.mark.parametrize("backend", ["hnswlib", "nsw", "pynndescent"])
def test_each_backend_builds_on_two_threads(backend):
    assert agreement(fitted(backend=backend, n_jobs=2), X, Y, Q) >= 0.98
    model = fitted(backend=backend, n_jobs=2, strategy="hnsw", effort=20)
    assert agreement(model, X, Y, Q) >= 0.97


@pytest.mark.usefixtures("always_walk")
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_from_graph_reuses_every_kind_of_source(strategy, tmp_path):
    order, rows = np.random.default_rng(0).permutation(len(X)), knn(X, 12)
    index = hnswlib_index(X[order], ids=order)
    index.save_index(str(tmp_path / "index"))
    network = nx.DiGraph()
    network.add_nodes_from((f"n{i}", {"pos": x}) for i, x in enumerate(X))
    network.add_edges_from((f"n{i}", f"n{j}") for i, row in enumerate(rows) for j in row)
    descent = gp.build(X, backend="pynndescent", n_neighbors=12, rng=0).source
    descent.compress_index()
    for graph, y in [
        (index, Y),
        (gp.as_graph(tmp_path / "index", metric="euclidean"), Y),
        (gp.as_graph(rows, X), Y),
        (network, {f"n{i}": Y[i] for i in order}),
        (descent, Y),
        (gp.build(X, backend="nsw", rng=0), Y),
    ]:
        effort = 1 if strategy == "adaptive" else 30
        model = gp.CutClassifier.from_graph(
            graph, y, strategy=strategy, effort=effort, random_state=0
        )
        assert agreement(model, X, Y, Q) >= 0.97


@pytest.mark.usefixtures("always_walk")
@pytest.mark.parametrize("n_live", [3, 4200])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_deleted_points_never_vote(strategy, n_live):
    index, labels = hnswlib_index(X, "cosine"), np.where(np.arange(len(X)) < n_live, Y, 99)
    for label in range(n_live, len(X)):
        index.mark_deleted(label)
    model = gp.CutClassifier.from_graph(index, labels, strategy=strategy, n_neighbors=3, effort=9)
    assert 99 not in model.classes_
    assert model.metric == "cosine"
    assert agreement(model, X[:n_live], Y[:n_live], Q) >= 0.97
    assert model.set_params(stop_layer=5).predict_proba(Q).sum() == pytest.approx(len(Q))


def test_a_walk_leaves_a_component_that_is_smaller_than_k():
    points = np.arange(8.0)[:, None]
    graph = gp.as_graph((np.arange(8) ^ 1)[:, None], points)
    model = gp.CutClassifier.from_graph(graph, np.arange(8) // 4, strategy="nsw", n_neighbors=8)
    assert model.predict_proba(points).tolist() == [[0.5, 0.5]] * 8


@pytest.mark.usefixtures("always_walk")
@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("n", [100, 5000])
def test_bad_queries(n, strategy):
    model = fitted(X[:n], Y[:n], strategy=strategy)
    for bad in (np.nan, np.inf):
        queries = Q.copy()
        queries[300, 7] = bad
        with pytest.raises(ValueError, match="NaN or infinity"):
            model.predict(queries)
    with pytest.raises(ValueError, match="3 features"):
        model.predict(Q[:, :3].copy())
    with pytest.raises(ValueError, match="0 sample"):
        model.predict(Q[:0])
    assert model.predict(Q * np.float32(1e30)).shape == (500,)
    with pytest.raises(ValueError, match=f"more than the {n} training rows"):
        model.set_params(n_neighbors=n + 1).predict(Q)


@pytest.mark.parametrize(
    "params",
    [
        {"n_neighbors": 0},
        {"strategy": "greedy"},
        {"effort": 0},
        {"effort": "high"},
        {"weights": "gaussian"},
        {"metric": "l2"},
        {"backend": "annoy"},
        {"n_walks": 0},
        {"stop_layer": -1},
    ],
)
def test_bad_parameters(params):
    with pytest.raises((ValueError, TypeError), match=next(iter(params))):
        fitted(X[:50], Y[:50], **params)


def test_bad_use():
    with pytest.raises(NotFittedError):
        gp.CutClassifier().predict(Q)
    with pytest.raises(ValueError, match="NaN"):
        fitted(X * np.nan)
    with pytest.raises(TypeError, match="unknown option 'm'"):
        fitted(build_options={"m": 3})
    index = hnswlib_index(X[:50])
    with pytest.raises(ValueError, match="has no row among the 49 labels"):
        gp.CutClassifier.from_graph(index, Y[:49])
    with pytest.raises(ValueError, match="50 vertices, but there are 51 labels"):
        gp.CutClassifier.from_graph(index, Y[:51])
    with pytest.raises(ValueError, match="inherits"):
        gp.CutClassifier.from_graph(index, Y[:50], metric="cosine")


@pytest.mark.parametrize(
    ("strategy", "dim", "metric"),
    [("exact", 30, "euclidean"), ("exact", 3, "inner_product"), ("adaptive", 3, "manhattan")],
)
def test_without_a_graph_the_answers_are_exact(strategy, dim, metric):
    X, queries = normal(0, 12_000, dim), normal(1, 300, dim)
    y = np.random.default_rng(0).integers(3, size=len(X))
    model = gp.CutClassifier(5, strategy=strategy, metric=metric).fit(X, y)
    votes = y[np.argsort(distances(queries, X, metric))[:, :5]]
    shares = np.stack([(votes == label).mean(axis=1) for label in range(3)], axis=1)
    assert model.algorithm_ == ("kd_tree" if metric == "manhattan" else "scan")
    np.testing.assert_allclose(model.predict_proba(queries), shares)
    np.testing.assert_allclose(model.predict_proba(queries[:1]), shares[:1])


def test_inner_products_are_walked_from_the_longest_vectors(tmp_path):
    X, queries = normal(0, 40_000, 6) @ normal(2, 6, 48), normal(1, 500, 6) @ normal(2, 6, 48)
    y = np.random.default_rng(0).integers(10, size=len(X))
    gp.CutClassifier(metric="inner_product", n_jobs=1, random_state=0).fit(X, y).save(
        tmp_path / "model"
    )
    model = gp.CutClassifier.load(tmp_path / "model")
    assert model.algorithm_ == "walk"
    exact = y[distances(queries, X, "inner_product").argmin(axis=1)]
    assert np.mean(model.predict(queries) == exact) >= 0.98
