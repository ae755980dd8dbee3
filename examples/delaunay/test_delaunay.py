import numpy as np
from scipy.spatial import Delaunay, KDTree

import graphprop as gp

points, queries = np.random.default_rng(0).random((2, 1000, 3))


def test_conformance():
    def fingerprint(mesh):  # its pickle, the default, grows as SciPy fills a cache
        return mesh.points.tobytes(), mesh.simplices.tobytes()

    gp.testing.check_adapter(Delaunay(points), points, backend="delaunay", fingerprint=fingerprint)


def test_the_tester_finds_its_search_exact():
    assert gp.check_knn(Delaunay(points), k=5, rng=0).accepted


def test_the_classifier_builds_with_it():
    labels = points.sum(axis=1) > 1.5
    model = gp.CutClassifier(backend="delaunay", strategy="nsw").fit(points, labels)
    # A greedy walk on a Delaunay graph always ends at the nearest point.
    assert np.array_equal(model.predict(queries), labels[KDTree(points).query(queries)[1]])
