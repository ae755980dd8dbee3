import numpy as np
from graphprop_grid import GridOracle

import graphprop as gp

points = np.indices((30, 40)).reshape(2, -1).T
graph = gp.as_graph(GridOracle(30, 40), points)


def test_conformance():
    gp.testing.check_adapter(GridOracle(30, 40), points)


def test_the_tester_finds_that_the_border_has_too_few_neighbours():
    assert gp.check_knn(graph, k=2, rng=0).accepted
    row, column = points[gp.check_knn(graph, k=4, rng=0).witness.vertex]
    assert row in (0, 29) or column in (0, 39)


def test_the_classifier_walks_it():
    queries = np.random.default_rng(0).uniform(0, (29, 39), (500, 2))
    model = gp.CutClassifier.from_graph(graph, points[:, 0] > points[:, 1], strategy="nsw")
    assert np.array_equal(model.predict(queries), queries[:, 0].round() > queries[:, 1].round())
