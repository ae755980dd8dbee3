"""Arrays, sparse matrices, callables and oracles."""

import numpy as np
import pytest
import scipy.sparse
from sklearn.neighbors import KNeighborsTransformer, NearestNeighbors, kneighbors_graph

import graphprop as gp
from graphprop.adapter import Oracle
from reference import damaged, distances, knn, normal, row_recalls

POINTS = normal(0, 300, 4)
ROWS = damaged(POINTS, 5, 0.2)
TRUTH = pytest.approx(row_recalls(POINTS, ROWS, 5).mean())
NAMES = np.array([f"doc{i}" for i in range(300)])


def recall(*args, k=None, **options):
    return gp.graph_recall(gp.as_graph(*args, **options), k, rng=0).value


@pytest.mark.parametrize("dtype", ["i2", "i4", "i8", "u2", "u4", "u8", ">i8", object])
def test_id_arrays_of_any_integer_type(dtype):
    assert recall(ROWS.astype(dtype), POINTS) == TRUTH
    assert recall(np.asfortranarray(ROWS.astype(dtype)), POINTS) == TRUTH


def test_wrapping_views_arrays():
    wide = np.column_stack([np.arange(300), ROWS])
    graph = gp.as_graph(wide[:, 1:], POINTS)
    assert np.shares_memory(graph.oracle.entries, wide)
    assert graph.space.points is POINTS


@pytest.mark.parametrize(
    "ids", [NAMES, np.arange(300) * 7 - 900, np.arange(300, dtype=np.uint64) + np.uint64(2**63)]
)
def test_results_speak_in_the_users_ids(ids):
    result = gp.graph_recall(gp.as_graph(ids[ROWS], POINTS, ids=ids))
    row = ids.tolist().index(result.worst[0].id)
    assert result.value == TRUTH
    assert set(result.worst[0].missing) == set(ids[np.setdiff1d(knn(POINTS, 5)[row], ROWS[row])])
    mapping = {one: row for row, one in reversed(list(enumerate(ids.tolist())))}
    assert recall(ids[ROWS].tolist(), POINTS, ids=mapping) == TRUTH


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil"])
def test_stored_zeros_are_edges(layout):
    points = np.random.default_rng(0).poisson(0.4, (500, 4)).astype(float)
    matrix = kneighbors_graph(points, 8, mode="distance").asformat(layout)
    assert recall(matrix, points) == 1
    pruned = matrix.tocsr().copy()
    pruned.eliminate_zeros()
    rows = np.split(pruned.indices, pruned.indptr[1:-1])
    assert recall(pruned, points, k=8) == pytest.approx(row_recalls(points, rows, 8).mean())


def test_default_k_is_the_stored_width_less_self():
    repeated = POINTS[np.arange(300) % 10]
    exact = kneighbors_graph(POINTS, 6)
    for source, points in [
        (KNeighborsTransformer(n_neighbors=6).fit_transform(POINTS), POINTS),
        (NearestNeighbors().fit(repeated).kneighbors(repeated, 7)[1], repeated),
        (exact + exact.T, POINTS),
    ]:
        result = gp.check_knn(gp.as_graph(source, points))
        assert (result.k, result.accepted) == (6, True)


def test_a_search_callable_may_return_ragged_rows_of_any_ids():
    def search(queries, k):
        ranked = np.argsort(distances(queries, POINTS))
        return [list(NAMES[row[: k - (row[0] % 2)]]) for row in ranked]

    assert recall(search, POINTS, metric="euclidean", ids=NAMES) == pytest.approx(0.95)


def test_allowed_restricts_the_ground_truth():
    allowed = np.arange(0, 300, 3)

    def search(queries, k):
        return allowed[np.argsort(distances(queries, POINTS[allowed]))[:, :k]]

    assert recall(search, POINTS, metric="euclidean") < 0.5
    assert recall(search, POINTS, metric="euclidean", allowed=set(allowed.tolist())) == 1


def test_distances_without_a_built_in_metric():
    table = distances(POINTS, POINTS)
    assert recall(ROWS, table, metric="precomputed") == TRUTH
    assert recall(ROWS, distance=lambda a, b: table[a, b]) == TRUTH
    assert recall(ROWS, POINTS, metric=lambda a, b: np.linalg.norm(a - b)) == TRUTH
    assert recall(knn(POINTS, 5), table - 100, metric="precomputed") == 1


def test_a_python_oracle_is_asked_only_what_is_counted():
    asked = []

    class Table(Oracle):
        def neighbors(self, vertices):
            asked.extend(vertices)
            return ROWS[vertices]

    graph = gp.as_graph(Table(300), POINTS)
    result = gp.graph_recall(graph, 5, samples=20)
    assert len(asked) == 20
    assert result.cost.queries == 20 * (1 + 5 + 5) + 300
    assert gp.graph_recall(graph).value == TRUTH


def with_entry(value):
    rows = ROWS.copy()
    rows[299, 4] = value
    return rows


def corrupt_csr():
    matrix = kneighbors_graph(POINTS, 3)
    matrix.indptr[5] = 10**6
    return matrix


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (with_entry(300), {}, "id 300 is out of range"),
        (with_entry(-2), {}, "id -2 is out of range"),
        (ROWS[:-1] % 299, {}, "299 vertices, but there are 300 points"),
        (ROWS[:0], {}, "empty"),
        ([], {}, "empty"),
        (ROWS[:, 0], {}, r"shape \(n, k\)"),
        (POINTS, {}, "integer ids"),
        ((ROWS, ROWS * 0.5), {}, "ids alone"),
        (scipy.sparse.eye(300, 200), {}, "square"),
        (corrupt_csr(), {}, "corrupt"),
        (ROWS, {"points": None}, "no coordinates"),
        (ROWS, {"metric": "l2"}, "metric must be one of"),
        (ROWS, {"metric": "precomputed"}, "square"),
        (ROWS, {"metric": lambda a, b: np.nan}, "NaN"),
        (ROWS, {"ids": [0] * 300}, "repeats"),
        (ROWS, {"ids": range(299)}, "299 ids for 300 rows"),
        (ROWS, {"ids": NAMES}, "out of range"),
        (ROWS, {"allowed": []}, "empty"),
        (ROWS, {"allowed": np.ones(300, bool)}, "not a mask"),
        (ROWS, {"settings": {"ef": 3}}, "no search setting 'ef'"),
        (ROWS, {"colour": 3}, "unknown option 'colour'"),
        (ROWS, {"backend": "nothing"}, "backend must be one of"),
        (np.zeros((3, 5), int), {"points": POINTS[:3]}, "largest valid k is 2"),
        (lambda q, k: None, {}, "pass metric"),
        (lambda q, k: ROWS[:1], {"metric": "cosine"}, "1 rows for"),
        (lambda q, k: np.full((len(q), k), 999), {"metric": "cosine"}, "999 is out of range"),
        (object(), {}, "cannot read a graph from"),
        ("no/such/file", {}, "does not exist"),
    ],
)
def test_bad_input(source, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        recall(source, **{"points": POINTS, **options})


def test_a_bad_point_is_named_by_its_id():
    points = POINTS.copy()
    points[17, 0] = np.nan
    with pytest.raises(ValueError, match="point 'doc17' holds NaN"):
        recall(NAMES[ROWS], points, ids=NAMES)


def test_a_stray_self_loop_does_not_lower_k():
    points = normal(0, 600, 5)
    rows = knn(points, 10)
    rows[:, -1] = np.arange(600)[::-1]
    rows[7, -1] = 7
    result = gp.graph_recall(gp.as_graph(rows, points), samples=600)
    assert result.k == 10
    assert result.value == pytest.approx(0.9, abs=0.003)


def test_points_in_the_place_of_k_are_explained():
    points = normal(0, 50, 5)
    with pytest.raises(TypeError, match=r"as_graph\(source, points\)"):
        gp.graph_recall(knn(points, 3), points)
