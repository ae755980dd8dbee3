"""A seed gives one result, and a saved model the same answers, on every SIMD level."""

import pickle

import numpy as np
import pytest

import graphprop as gp
from graphprop._core.kernels import simd
from graphprop.planning.search import preferring_walks
from reference import METRICS, damaged, normal

POINTS = normal(0, 1800, 6) @ normal(1, 6, 300) + 0.1 * normal(2, 1800, 300)
X, QUERIES, Y = POINTS[:1500], POINTS[1500:], POINTS[:1500, :5].argmax(axis=1)


def on_every_level(work):
    """Return the results by level. Only `baseline` rounds its sums of floats in its own way."""
    before, results = simd.level(), {}
    try:
        for level in simd.levels():
            simd.set_level(level)
            results[level] = work()
    finally:
        simd.set_level(before)
    return results


def assert_same(results, but_for=None):
    for level, result in results.items():
        if level != but_for:
            np.testing.assert_equal(result, results[simd.levels()[-1]], err_msg=level)


@pytest.mark.parametrize("metric", METRICS)
def test_neighbors_and_recall(metric):
    graph = gp.as_graph(damaged(X[:600], 5, 0.2, metric=metric), X[:600], metric=metric)
    found = on_every_level(lambda: gp.exact_neighbors(X, QUERIES, 5, metric=metric))
    assert_same(found, but_for="baseline")
    assert_same({level: ids for level, (ids, _) in found.items()})
    assert_same(on_every_level(lambda: gp.graph_recall(graph, samples=200, rng=0).value))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_classifier(metric):
    def fit():
        return gp.CutClassifier(3, metric=metric, random_state=0, n_jobs=1).fit(X, Y)

    with preferring_walks():
        models = on_every_level(fit)
    assert {model._fitted.model.kind for model in models.values()} == {"adaptive"}
    states = {level: pickle.dumps(model) for level, model in models.items()}
    assert_same(states, but_for="baseline")
    assert_same(
        on_every_level(lambda: models[simd.level()].predict_proba(QUERIES)), but_for="baseline"
    )
    saved = states[simd.levels()[-1]]
    assert_same(on_every_level(lambda: pickle.loads(saved).predict_proba(QUERIES)))
