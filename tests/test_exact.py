from functools import partial
from itertools import cycle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.sparse import csr_array

import graphprop as gp
from graphprop._core.kernels import simd
from graphprop._core.points.space import DenseSpace
from graphprop._core.scan.projection import to_panels
from graphprop._core.scan.scan import Scan
from graphprop._utils.validation import as_points
from graphprop.exact import Scanner, frame, trees
from graphprop.planning.scan import forcing_route, plan_scan, tries_tree
from reference import METRICS, awkward_points, distances, knn, normal

AWKWARD = awkward_points()


ROUTES = ("plain", "sieve", "tree")


def on_every_route(search):
    """Return the result, which no route may change by a bit."""
    results = []
    for route in ROUTES:
        with forcing_route(route):
            results.append(search())
    for ids, found in results[1:]:
        assert np.array_equal(ids, results[0][0])
        assert np.array_equal(found, results[0][1])
    return results[0]


def assert_is_brute_force(points, queries, k, metric):
    ids, found = on_every_route(lambda: gp.exact_neighbors(points, queries, k, metric=metric))
    table = distances(queries, points, metric)
    # Float64 sums in another order differ by this much.
    slack = {"cosine": 1e-14}.get(metric, 0) + 1e-13 * np.abs(found)
    if metric == "inner_product":
        sizes = np.abs(queries.astype(float)) @ np.abs(points.astype(float)).T
        slack = 1e-14 * np.take_along_axis(sizes, ids, axis=1).max(axis=1, keepdims=True)
    assert (np.abs(found - np.sort(table)[:, :k]) <= slack).all()
    assert (np.abs(found - np.take_along_axis(table, ids, axis=1)) <= slack).all()
    assert (np.diff(np.sort(ids)) > 0).all()


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("name", AWKWARD)
def test_equals_brute_force_on_awkward_data(name, metric, simd_level):
    points = AWKWARD[name]
    assert_is_brute_force(points, points[::3], 7, metric)
    assert_is_brute_force(points, points[:2], 7, metric)


@pytest.mark.parametrize("dtype", ["f4", "f8", "f2", "u1", "i1"])
@pytest.mark.parametrize("metric", METRICS)
def test_every_kernel_at_every_tail_length(metric, dtype, simd_level):
    rng = np.random.default_rng(1)
    for dim in [*range(1, 42), 143, 144, 145, 300, 1100]:
        points = rng.uniform(0 if dtype == "u1" else -120, 120, (53, dim)).astype(dtype)
        assert_is_brute_force(points, rng.uniform(-120, 120, (19, dim)), 3, metric)


@given(data=st.data(), metric=st.sampled_from(METRICS), level=st.sampled_from(simd.levels()))
def test_equals_brute_force_on_any_finite_float32(data, metric, level):
    dim, n = data.draw(st.integers(1, 20)), data.draw(st.integers(1, 40))
    values = st.floats(width=32, allow_nan=False, allow_infinity=False)
    points = data.draw(arrays(np.float32, (n, dim), elements=values))
    queries = data.draw(arrays(np.float32, (5, dim), elements=values))
    simd.set_level(level)
    try:
        assert_is_brute_force(points, queries, data.draw(st.integers(1, n)), metric)
    finally:
        simd.set_level(simd.levels()[-1])


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("noise", [0, 0.05])
def test_projection_keeps_the_scan_exact(metric, noise, simd_level, monkeypatch):
    points = normal(0, 20_000, 12) @ normal(1, 12, 200) + noise * normal(2, 20_000, 200) + 3
    points[::997] *= 1e12
    points[5::997] = 0
    bases, choose = [], frame.choose_basis
    monkeypatch.setattr(frame, "choose_basis", lambda *a: bases.append(choose(*a)) or bases[-1])
    ids, found = gp.exact_neighbors(points, points[:2000], 5, metric=metric)
    assert bases[0] is not None
    table = distances(points[:2000:10], points, metric)
    np.testing.assert_allclose(found[::10], np.sort(table)[:, :5], rtol=1e-12, atol=1e-14)
    np.testing.assert_allclose(found[::10], np.take_along_axis(table, ids[::10], 1), 1e-12, 1e-14)


@pytest.mark.parametrize("n_jobs", [1, 2, 5])
def test_ties_break_by_id_on_any_number_of_threads(n_jobs):
    points = np.random.default_rng(0).integers(4, size=(3000, 3)).astype(np.float32)
    truth = knn(points, 60)
    for k in (1, 10, 60):
        ids, _ = on_every_route(lambda k=k: gp.exact_neighbors(points, None, k, n_jobs=n_jobs))
        assert np.array_equal(ids, truth[:, :k])


@given(
    seed=st.integers(0, 999),
    dim=st.sampled_from([1, 2, 3, 7, 20, 64]),
    levels=st.sampled_from([2, 5, 1000]),
    scale=st.sampled_from([1e-170, 1e-30, 1, 1e30, 1e140]),
    k=st.sampled_from([1, 5, 33, 70]),
    metric=st.sampled_from(METRICS),
    bounded=st.booleans(),
)
def test_routes_agree_with_ties_radii_and_targets(seed, dim, levels, scale, k, metric, bounded):
    rng = np.random.default_rng(seed)
    space = DenseSpace(scale * rng.integers(-levels, levels, (1200, dim)).astype(float), metric)
    targets, probes = np.flatnonzero(rng.random(1200) < 0.8), space.as_queries(np.arange(70))
    radii = Scanner(space, None, 1).nearest(probes, 9)[1][:, -1] if bounded else None

    ids, _ = on_every_route(lambda: Scanner(space, targets, 2).nearest(probes, k, radii))
    assert np.isin(ids, [-1, *targets]).all()


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product"])
@pytest.mark.parametrize(
    ("name", "simd_level"), list(zip(AWKWARD, cycle(simd.levels()[::-1]))), indirect=["simd_level"]
)
def test_estimates_for_long_rows_change_nothing(name, metric, simd_level):
    """From 512 dimensions on, codes bound distances from above too, and measuring is put off."""
    rng, short = np.random.default_rng(0), AWKWARD[name]
    points = short[rng.integers(len(short), size=900)][:, rng.integers(short.shape[1], size=520)]
    space = DenseSpace(as_points(points, "points"), metric)
    queries = space.as_queries(np.arange(40))
    placed = frame.centre_and_scale(np.asarray(queries.vectors))
    basis = to_panels(np.linalg.qr(rng.standard_normal((520, 16)))[0])
    frames = [(*placed, None), (*placed, None if metric == "inner_product" else basis)]

    def search(k, radii, frame, n_threads):
        scan = Scan(space, None, queries, k, radii, frame, n_threads)
        scan.feed(0, 700)
        scan.feed(700, 900)
        return scan.nearest()

    loose = search(60, None, None, 1)[1][:, -1]
    for k, radii in [(1, loose), (7, loose), (7, np.full(40, np.inf))]:
        truth = search(k, radii, None, 1)
        for one, n_threads in zip(frames, rng.permutation([1, 3]), strict=True):
            np.testing.assert_equal(search(k, radii, one, n_threads), truth)


@given(
    seed=st.integers(0, 999),
    rank=st.sampled_from([1, 3, 30]),
    noise=st.sampled_from([0, 1e-7, 1e-3, 1]),
    offset=st.sampled_from([0, 1e4]),
    k=st.sampled_from([1, 10, 150]),
    metric=st.sampled_from(["euclidean", "cosine", "inner_product"]),
    n_jobs=st.sampled_from([1, 2]),
)
@settings(max_examples=25)
def test_routes_agree_on_long_rows(seed, rank, noise, offset, k, metric, n_jobs):
    rng = np.random.default_rng(seed)
    points = rng.integers(-2, 3, (5200, rank)).astype("f4") @ normal(seed, rank, 515) + offset
    points += noise * rng.random(points.shape, "f4")
    search = partial(gp.exact_neighbors, points, points[:40], k, metric=metric, n_jobs=n_jobs)
    with forcing_route("plain"):
        truth = search()
    for route in ("sieve", "projection"):
        with forcing_route(route):
            np.testing.assert_equal(search(), truth)


@pytest.mark.parametrize("size", [1e-200, 1e-162, 1e200])
def test_inner_products_with_a_query_whose_length_leaves_float64(size):
    points = normal(0, 1200, 9).astype(float)
    assert_is_brute_force(points, size * points[:40], 5, "inner_product")


@pytest.mark.parametrize("dim", [3, 40])
@pytest.mark.parametrize("powers", [[-1070], [-565], [-530], [520], [1019], range(-1070, 1020)])
def test_cosine_ignores_the_length_of_any_float64_row(powers, dim, simd_level):
    rng = np.random.default_rng(0)
    points = rng.integers(-15, 16, (1200, dim)) * (rng.random((1200, 1)) > 0.02)
    scaled = np.ldexp(points.astype(float), rng.choice(powers, (1200, 1)))
    table = distances(points[:70], points, "cosine")
    for stored, queries in [(scaled, scaled), (scaled, points), (points, scaled)]:
        search = partial(gp.exact_neighbors, stored, queries[:70], 5, metric="cosine")
        ids, found = on_every_route(search)
        np.testing.assert_allclose(found, np.sort(table)[:, :5], rtol=0, atol=1e-14)
        np.testing.assert_allclose(found, np.take_along_axis(table, ids, 1), rtol=0, atol=1e-14)
        found = gp.exact_neighbors(csr_array(stored), csr_array(queries[:70]), 5, metric="cosine")[
            1
        ]
        np.testing.assert_allclose(found, np.sort(table)[:, :5], rtol=0, atol=1e-14)


def test_the_plan_follows_from_sizes_and_can_be_overruled():
    flat, wide = (DenseSpace(normal(0, 9, dim), "euclidean") for dim in (2, 128))
    sizes = [(1, 10**6), (50, 100), (50, 10**6), (1000, 10**6)]
    assert [plan_scan(wide, *one) for one in sizes] == ["plain", "plain", "sieve", "projection"]
    assert [tries_tree(flat, *one) for one in sizes] == [False, False, False, True]
    with forcing_route("projection"):
        assert [plan_scan(space, 1, 10**6) for space in (flat, wide)] == ["sieve", "projection"]
    with forcing_route("tree"):
        assert [tries_tree(space, 1, 9) for space in (flat, wide)] == [True, False]
    assert plan_scan(wide, 1, 10**6) == "plain"


@pytest.mark.parametrize(("dim", "wanted"), [(2, True), (40, False)])
def test_a_tree_is_kept_only_where_it_prunes(dim, wanted):
    tree, _ = trees.tried_tree(DenseSpace(normal(0, 20_000, dim), "euclidean"), None, None, 10)
    assert (tree is not None) == wanted


@pytest.mark.parametrize(
    "points",
    [np.zeros((30_000, 2)), np.resize(2.0 ** np.arange(-500, 500), (30_000, 1))],
    ids=["copies", "powers"],
)
def test_degenerate_points_do_not_defeat_the_tree(points):
    space = DenseSpace(points, "euclidean")
    tree, _ = trees.tried_tree(space, None, None, 3)
    _, found, measured = tree.nearest(space.as_queries(np.arange(500)), 3, None, 1)
    assert not found.any()
    assert measured < 500 * 100


@pytest.mark.parametrize(
    "arrange",
    [
        np.asfortranarray,
        lambda x: x[::-1].copy()[::-1],
        lambda x: x.astype(">f4"),
        np.ndarray.tolist,
    ],
)
def test_any_memory_layout(arrange):
    points = normal(0, 100, 9)
    assert np.array_equal(gp.exact_neighbors(arrange(points), None, 4)[0], knn(points, 4))


def test_callable_and_precomputed_metrics():
    points, queries = normal(0, 80, 4), normal(1, 6, 4)
    table = distances(queries, points, "chebyshev")
    ids, _ = gp.exact_neighbors(points, queries, 3, metric=lambda a, b: np.abs(a - b).max())
    assert np.array_equal(ids, np.argsort(table)[:, :3])
    square = distances(points, points, "chebyshev")
    assert np.array_equal(gp.exact_neighbors(square, table, 3, metric="precomputed")[0], ids)
    own = gp.exact_neighbors(square, None, 3, metric="precomputed")[0]
    assert np.array_equal(own, knn(points, 3, "chebyshev"))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_non_finite_point_is_named(bad, metric, dtype, simd_level):
    points = normal(0, 2000, 11).astype(dtype)
    points[1234, 3] = bad
    for count, route in [(1, "plain"), (20, "sieve"), (20, "tree")]:
        with (
            forcing_route(route),
            pytest.raises(ValueError, match="point 1234 holds NaN or infinity"),
        ):
            gp.exact_neighbors(points, points[:count], 3, metric=metric)


@pytest.mark.parametrize(
    ("points", "queries", "k", "message"),
    [
        (np.ones((5, 2)), np.ones((1, 3)), 1, "3 columns"),
        (np.ones((5, 2)), np.ones((1, 2)), 6, "too large"),
        (np.ones((5, 2)), None, 5, "largest is 4"),
        (np.ones((5, 2)), np.ones((1, 2)), 0, "at least 1"),
        (np.ones((5, 2)), np.ones((1, 2)), 1.5, "integer"),
        (np.ones((0, 2)), np.ones((1, 2)), 1, "empty"),
        (np.ones(5), np.ones((1, 2)), 1, "2-D"),
        (np.ones((5, 2)), [[0, np.nan]], 1, "row 0 of the queries"),
        (np.ones((5, 2), complex), np.ones((1, 2)), 1, "real numbers"),
        ([[1, 2], [3]], np.ones((1, 2)), 1, "one length"),
        (np.eye(5) * 1e300, None, 1, "overflows"),
    ],
)
def test_bad_input(points, queries, k, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gp.exact_neighbors(points, queries, k)
