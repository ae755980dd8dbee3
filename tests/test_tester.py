import json
import math

import numpy as np
import pytest
from scipy.stats import binom

import graphprop as gp
from reference import METRICS, awkward_points, damaged, distances, hnswlib_index, knn, normal

AWKWARD = awkward_points()
POINTS = normal(0, 2000, 6)
EXACT = knn(POINTS, 5)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("name", AWKWARD)
def test_no_false_alarm_on_exact_graphs(name, metric, simd_level):
    points = AWKWARD[name]
    # Numbering the points backwards breaks every tie the other way.
    other_ties = len(points) - 1 - knn(points[::-1], 6, metric)[::-1]
    longer = np.random.default_rng(0).permuted(knn(points, 15, metric), axis=1)
    with_self = np.column_stack([np.arange(len(points)), knn(points, 6, metric)])
    displaced_self = knn(points, 7, metric, include_self=True)
    for rows, k in [(other_ties, None), (longer, 6), (with_self, None), (displaced_self, 6)]:
        graph = gp.as_graph(rows, points, metric=metric)
        for method in ("auto", "paper"):
            result = gp.check_knn(graph, k, method=method, rng=0)
            assert (result.accepted, result.witness, result.k) == (True, None, 6)
        assert gp.graph_recall(graph, k, samples=len(points), rng=0).value == 1


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("method", ["auto", "paper"])
def test_the_witness_is_a_proof(method, metric):
    rows = damaged(POINTS, 5, 0.02, metric=metric)
    for seed in range(5):
        result = gp.check_knn(gp.as_graph(rows, POINTS, metric=metric), method=method, rng=seed)
        witness = result.witness
        line = distances(POINTS[[witness.vertex]], POINTS, metric)[0]
        assert result.accepted is False
        assert witness.closer not in [witness.vertex, *rows[witness.vertex]]
        assert witness.closer_distance == pytest.approx(line[witness.closer])
        assert witness.neighbor_distance == pytest.approx(line[rows[witness.vertex]].max())
        assert witness.closer_distance < witness.neighbor_distance


@pytest.mark.parametrize("filler", [-1, "self", "repeat"])
def test_a_short_row_is_its_own_proof(filler):
    rows = EXACT.copy()
    rows[7, 4] = {"self": 7, "repeat": rows[7, 0]}.get(filler, filler)
    result = gp.check_knn(gp.as_graph(rows, POINTS), 5, epsilon=1e-6)
    assert (result.accepted, result.witness.vertex, result.witness.closer) == (False, 7, None)
    assert "too few neighbours" in str(result)
    json.dumps(result.to_dict(), allow_nan=False)


def hidden_damage(epsilon):
    """The damaged vertices form cliques among themselves, so local search finds nothing new."""
    rows = EXACT.copy()
    count = math.ceil(epsilon * len(rows) / 6) * 6
    for clique in np.random.default_rng(1).choice(len(rows), (count // 6, 6), replace=False):
        rows[clique] = [np.setdiff1d(clique, vertex) for vertex in clique]
    return gp.as_graph(rows, POINTS)


@pytest.mark.parametrize("confidence", [0.7, 0.99])
@pytest.mark.parametrize("spread", [False, True])
def test_far_graphs_are_rejected_at_the_stated_rate(spread, confidence):
    graph = gp.as_graph(damaged(POINTS, 5, 0.014), POINTS) if spread else hidden_damage(0.012)
    assert 1 - gp.graph_recall(graph, samples=2000).value >= 0.0118
    options = {"epsilon": 0.0118, "confidence": confidence}
    rejected = sum(not gp.check_knn(graph, **options, rng=seed).accepted for seed in range(400))
    assert rejected >= binom.ppf(0.001, 400, confidence)


def test_the_papers_sample_sizes():
    graph, root = gp.as_graph(EXACT, POINTS), math.sqrt(2000)
    result = gp.check_knn(graph, method="paper", c1=0.01, c2=0.5, rng=0)
    subjects, draws = math.ceil(0.01 * 8 * 5 * root), math.ceil(0.5 * 5 * root * math.log(10))
    assert (result.accepted, result.samples, result.confidence) == (True, subjects, None)
    assert 0.85 * draws < result.cost.queries - subjects * 12 <= draws
    assert gp.check_knn(graph, method="paper").samples == 2000


def test_the_paper_repeats_while_its_samples_are_sublinear():
    points = np.arange(30_000.0)[:, None] ** 1.1
    graph = gp.as_graph(np.abs(np.arange(-1, 29_999))[:, None], points)
    result = gp.check_knn(graph, method="paper", epsilon=1, confidence=0.99, rng=0)
    assert result.accepted
    assert result.samples == 5 * math.ceil(100 * math.sqrt(30_000))


def test_neighbours_of_neighbours_spare_the_scan():
    points = normal(0, 50_000, 2)
    ranked = gp.exact_neighbors(points, None, 6)[0]
    ranked[::3, 0] = ranked[::3, 5]
    result = gp.check_knn(gp.as_graph(ranked[:, :5], points), rng=0)
    assert result.accepted is False
    assert result.cost.distances < 10_000


@pytest.mark.parametrize("method", ["auto", "paper"])
@pytest.mark.parametrize("budget", [0, 1, 11, 12, 30, 500, 3000])
def test_max_queries_is_never_exceeded(budget, method):
    for graph in (gp.as_graph(EXACT, POINTS), gp.as_graph(hnswlib_index(POINTS, M=32, ef=500))):
        result = gp.check_knn(graph, 5, method=method, max_queries=budget, rng=0)
        assert result.accepted is None
        assert result.cost.queries <= budget


def test_a_budget_that_suffices_changes_nothing():
    graph = gp.as_graph(EXACT, POINTS)
    needed = gp.check_knn(graph, rng=0).cost.queries
    assert gp.check_knn(graph, max_queries=needed, rng=0).accepted is True
    bad = gp.as_graph(damaged(POINTS, 5, 0.5), POINTS)
    assert gp.check_knn(bad, max_queries=600, rng=0).accepted is False


@pytest.mark.parametrize("method", ["auto", "paper"])
def test_a_separate_query_set(method):
    queries = normal(1, 461, 6)

    def searcher(first):
        def search(vectors, k):
            return np.argsort(distances(vectors, POINTS))[:, first : first + k]

        return gp.as_graph(search, POINTS, metric="euclidean")

    assert gp.check_knn(searcher(0), queries=queries, method=method)
    too_few = gp.check_knn(searcher(0), queries=queries[1:], method=method)
    assert (too_few.accepted, bool(too_few)) == (None, False)
    assert "needs 461 queries, and there are 460" in str(too_few)
    assert gp.check_knn(searcher(0), queries=queries[:50], method=method, epsilon=0.1)
    assert gp.check_knn(searcher(1), queries=queries[:1], method=method).accepted is False
    witness = gp.check_knn(searcher(1), queries=queries, method=method).witness
    assert witness.closer == distances(queries[[witness.vertex]], POINTS).argmin()


@pytest.mark.parametrize("method", ["auto", "paper"])
@pytest.mark.parametrize("queries", [None, normal(1, 500, 6)])
def test_a_search_that_ignores_its_filter_is_rejected(queries, method):
    def search(vectors, k):
        return np.argsort(distances(vectors, POINTS))[:, :k]

    graph = gp.as_graph(search, POINTS, metric="euclidean", allowed=range(100, 2000))
    result = gp.check_knn(graph, queries=queries, method=method, rng=0)
    assert (result.accepted, bool(result)) == (False, False)
    assert f"returned {result.witness.leaked} ids that the filter forbids" in str(result)


@pytest.mark.parametrize("method", ["auto", "paper"])
def test_stored_rows_as_queries_cannot_vouch_for_an_index(method):
    def search(vectors, k):
        """Right for a stored row, and wrong for one new query in twenty."""
        table = distances(vectors, POINTS)
        wrong = (table.min(axis=1) > 0) & (vectors[:, 0] > 1.65)
        return np.where(wrong, table.argmax(axis=1), table.argmin(axis=1))[:, None]

    graph, new = gp.as_graph(search, POINTS, metric="euclidean"), normal(1, 600, 6)
    stored = gp.check_knn(graph, 1, queries=POINTS, method=method, rng=0)
    assert stored.accepted is None
    assert "does not hold, and there are 0" in stored.reason
    for queries, verdict in ((new, False), (new[new[:, 0] < 1.6], True)):
        mixed = np.vstack([POINTS, queries])
        assert gp.check_knn(graph, 1, queries=mixed, method=method, rng=0).accepted is verdict


def test_one_seed_gives_one_result_on_any_number_of_threads():
    graph = hidden_damage(0.01)
    for check in (gp.check_knn, gp.graph_recall):
        assert len({repr(check(graph, rng=3, n_jobs=n_jobs)) for n_jobs in (1, 2, 7, -1)}) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epsilon": 0}, "epsilon"),
        ({"epsilon": np.nan}, "epsilon"),
        ({"confidence": 1}, "confidence"),
        ({"method": "fast"}, "method"),
        ({"c1": 1, "c2": 1}, "c1 and c2"),
        ({"method": "paper", "c1": 1}, "c1 and c2"),
        ({"max_queries": -1}, "max_queries"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"k": 6}, "largest valid k is 5"),
        ({"queries": POINTS}, "need an index"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        gp.check_knn(gp.as_graph(EXACT, POINTS), **options)
