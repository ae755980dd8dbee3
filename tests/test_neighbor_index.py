"""The label-free neighbour index, against brute force."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphprop._core.walk.layer import Layer
from graphprop.graph.spaces import make_space
from graphprop.neighbors.build import build_index
from graphprop.neighbors.builder import Builder
from graphprop.neighbors.index import Effort, NeighborIndex
from graphprop.neighbors.stored import index_of, state_of
from graphprop.neighbors.vertices import Members
from reference import METRICS, distances, normal


def built(points, metric):
    """Return the index, and the stored point of each row."""
    rng, maker = np.random.default_rng(0), partial(make_space, metric=metric)
    builder = Builder("auto", None, metric, rough=True)
    index = build_index(points, np.arange(len(points)), builder, maker, rng, 1)
    return index_of(state_of(index), maker), index.points[index.members.vertices()]


def whole_numbers(seed, count, dim):
    return np.rint(100 * normal(seed, count, 6) @ normal(1, 6, dim))


def chebyshev(a, b):
    return np.abs(a - b).max()


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("dim", [20, 150])
def test_it_finds_nearly_all_neighbours_with_their_true_distances(dim, metric):
    points = whole_numbers(0, 3000, dim)[np.random.default_rng(0).integers(3000, size=4000)]
    index, stored = built(points, metric)
    queries = np.vstack([whole_numbers(2, 200, dim), 500 * normal(3, 20, dim)])
    rows, found = index.nearest(queries, 10, Effort(32, 1.5, 2.5), 2)
    table = distances(queries, points, metric)
    assert np.array_equal(stored, points)
    np.testing.assert_allclose(found, np.take_along_axis(table, rows, 1), rtol=1e-9, atol=1e-12)
    assert (np.diff(found) >= 0).all()
    assert (np.diff(np.sort(rows)) > 0).all()
    assert np.mean(np.take_along_axis(table, rows, 1) <= np.sort(table)[:, 9:10]) >= 0.98


@settings(max_examples=30)
@given(
    st.integers(0, 999),
    st.integers(8, 80),
    st.integers(1, 8),
    st.sampled_from([*METRICS, chebyshev]),
    st.sampled_from([Effort(1000), Effort(1, 0, 0)]),
)
def test_a_wide_beam_or_no_trust_is_exact(seed, n, k, metric, effort):
    points = normal(seed, n, 4)[np.append([0, 1], np.random.default_rng(seed).integers(n, size=n))]
    index, stored = built(points, metric)
    queries = normal(seed + 1, 20, 4)
    table = distances(queries, stored, "chebyshev" if callable(metric) else metric)
    rows, found = index.nearest(queries, k, effort, 1)
    np.testing.assert_allclose(found, np.sort(table)[:, :k], rtol=1e-6, atol=1e-9)
    assert np.array_equal(rows, np.argsort(table, kind="stable")[:, :k])


def test_a_vertex_finds_only_live_others_that_its_links_lead_to():
    space = make_space(np.arange(6.0)[:, None] ** 2, "euclidean")
    links = np.array([[1], [2], [3], [0], [5], [-1]], np.int32)
    live = np.array([0, 2, 3, 4, 5])
    index = NeighborIndex(space, Layer(6, links), Members.of(live, 6))
    rows = index.nearest_to_vertices(space.as_queries(np.array([0, 3, 4, 5])), 2, 8, 1)
    assert np.append(live, -1)[rows].tolist() == [[2, 3], [2, 0], [5, -1], [-1, -1]]
