"""A source that streams its vectors, filters for itself and has settings that are not numbers."""

import tracemalloc
from types import MappingProxyType

import numpy as np
import pytest

import graphprop as gp
from graphprop.adapter import Adapter, Setting
from graphprop.testing import check_adapter
from reference import distances, hnswlib_index, knn, normal, row_recalls

POINTS, QUERIES = normal(0, 1500, 12), normal(1, 700, 12)
KEYS = np.array([f"doc-{row}" for row in range(len(POINTS))])
IN_STOCK = np.arange(len(POINTS)) % 3 > 0


class Table:
    """Like a database, it lists its rows in a new order each time, and counts them."""

    def __init__(self):
        self.rows_read, self.rng, self.present = 0, np.random.default_rng(0), np.ones(1500, bool)

    def export(self, where=True):
        order = self.rng.permutation(np.flatnonzero(self.present & where))
        for rows in np.array_split(order, 7):
            self.rows_read += len(rows)
            yield KEYS[rows].tolist(), POINTS[rows]

    def nearest(self, queries, k, where=True, candidates=40, filtering="before"):
        """Shortlist by eight of the coordinates, and rank the shortlist by all."""
        rough, exact = distances(queries[:, :8], POINTS[:, :8]), distances(queries, POINTS)
        admitted, found = self.present & where, []
        for by_rough, by_exact in zip(rough, exact, strict=True):
            rows = np.argsort(by_rough)
            rows = (rows[admitted[rows]] if filtering == "before" else rows)[:candidates]
            rows = rows[admitted[rows]] if filtering == "after" else rows
            found.append(rows[np.argsort(by_exact[rows])[:k]])
        return found


class TableAdapter(Adapter):
    name, metric, filters = "table", "euclidean", False
    tunable = MappingProxyType(
        {"filtering": Setting(choices=("before", "after", "never")), "candidates": Setting(1)}
    )
    settings = MappingProxyType({"filtering": "before", "candidates": 40})

    def __init__(self, source, metric, *, in_stock=False):
        self.source, self.has_own_filter = source, in_stock
        self.where, self.count = IN_STOCK if in_stock else True, source.present.sum()

    def has_changed(self):
        return self.count != self.source.present.sum()

    def blocks(self):
        return self.source.export(self.where)

    def search(self, queries, k, *, settings, allowed, n_threads):
        found = self.source.nearest(queries, k, self.where, **settings)
        return self.slots_of([KEYS[rows].tolist() for rows in found], k)


def true_recalls(found, where, queries=None):
    """Brute force in float64, among the rows that `where` admits."""
    table = distances(POINTS[where] if queries is None else queries, POINTS)
    table[:, ~where] = np.inf
    if queries is None:
        table[np.arange(len(table)), np.flatnonzero(where)] = np.inf
    truth = np.argsort(table)[:, :10]
    return np.array([np.isin(true, row).mean() for true, row in zip(truth, found, strict=True)])


@pytest.mark.parametrize("filtering", ["before", "after", "never"])
def test_query_recall_is_brute_force_after_one_pass(filtering):
    table, settings = Table(), {"filtering": filtering, "candidates": 14}
    graph = gp.as_graph(table, backend=TableAdapter, in_stock=True, settings=settings)
    result = gp.query_recall(graph, queries=QUERIES, margin=0.025, rng=0)
    found = table.nearest(QUERIES, 10, IN_STOCK, **settings)
    truth = true_recalls(found, IN_STOCK, QUERIES)
    np.testing.assert_allclose(result.scores.recall, truth[result.scores.ids])
    assert result.leaked == sum((~IN_STOCK[found[row]]).sum() for row in result.scores.ids)
    assert (result.leaked > 0) == (filtering == "never")
    assert result.samples > 250  # several rounds
    assert table.rows_read == len(graph) == IN_STOCK.sum()
    assert result.to_dict()["settings"] == settings
    assert (
        repr(graph)
        == f"<Graph: table, 1,000 x 12, euclidean, filtering={filtering}, candidates=14>"
    )
    assert f"filtering={filtering}" in str(result)
    assert f"filtering={filtering}" in result._repr_html_()


def test_graph_recall_is_brute_force_after_one_pass():
    table = Table()
    result = gp.graph_recall(TableAdapter(table, None, in_stock=True), samples=1000)
    truth = true_recalls(table.nearest(POINTS[IN_STOCK], 11, IN_STOCK), IN_STOCK)
    expected = dict(zip(KEYS[IN_STOCK], truth, strict=True))
    assert dict(zip(result.scores.ids, result.scores.recall, strict=True)) == pytest.approx(
        expected
    )
    assert table.rows_read == 1000


def test_tune_raises_the_number_and_keeps_the_word():
    table = Table()
    graph = gp.as_graph(TableAdapter(table, None, in_stock=True), settings={"filtering": "after"})
    tuned = gp.tune(graph, target=0.9, queries=QUERIES, rng=0)
    truth = true_recalls(table.nearest(QUERIES, 10, IN_STOCK, **tuned.settings), IN_STOCK, QUERIES)
    assert tuned.settings["filtering"] == "after"
    assert 0.9 < tuned.recall.value == pytest.approx(truth.mean())
    assert truth.mean() < 0.94
    causes = [one.cause for one in gp.diagnose(graph, queries=QUERIES, rng=0).findings]
    assert causes[0] == "low_search_effort"
    assert table.rows_read == 1000


def test_tune_tries_each_word_that_is_not_set_and_never_picks_a_leak():
    graph = gp.as_graph(TableAdapter(Table(), None, in_stock=True))
    tuned = gp.tune(graph, target=0.8, queries=QUERIES[:200], rng=0)
    passed = {one.settings["filtering"] for one in tuned.tried if one.passed}
    assert tuned.settings["filtering"] in passed == {"before", "after"}
    assert "never" in [one.settings["filtering"] for one in tuned.tried]


def test_a_filter_of_the_sources_own_is_blamed_if_it_leaves_results_short():
    adapter = TableAdapter(Table(), None, in_stock=True)
    for filtering, first in (("after", "filter"), ("before", "low_search_effort")):
        graph = gp.as_graph(adapter, settings={"filtering": filtering, "candidates": 12})
        assert gp.diagnose(graph, queries=QUERIES, rng=0).findings[0].cause == first


def test_each_graph_of_one_adapter_has_its_own_rows_and_sees_changes():
    table = Table()
    adapter = TableAdapter(table, None)
    graphs = [gp.as_graph(adapter, settings={"candidates": 1500}) for _ in range(2)]
    assert [gp.query_recall(one, queries=QUERIES[:50]).value for one in graphs] == [1, 1]
    table.present[:500] = False
    assert gp.query_recall(graphs[0], queries=QUERIES[:50]).value == 1
    assert len(graphs[0]) == 1000


def test_it_passes_the_conformance_suite():
    checks = check_adapter(
        Table(),
        POINTS,
        ids=KEYS,
        backend=TableAdapter,
        fingerprint=lambda table: table.present.tobytes(),
    )
    assert {"ids", "points", "search", "settings", "recall"} <= set(checks.passed)


def test_bad_settings_and_a_class_as_the_source():
    with pytest.raises(gp.InputError, match=r"filtering must be one of .*'after'"):
        gp.as_graph(Table(), backend=TableAdapter, settings={"filtering": "later"})
    assert Setting(choices=(False, True)).check("rescore", np.True_) is True
    with pytest.raises(gp.InputError, match="rescore must be one of"):
        Setting(choices=(False, True)).check("rescore", 1)
    with pytest.raises(TypeError, match="as `backend`"):
        gp.as_graph(TableAdapter)


def test_a_callable_gets_its_settings_and_a_stream_is_read_once():
    table = Table()

    def search(queries, k, *, candidates, exact=False):
        found = table.nearest(queries, k, candidates=1500 if exact else candidates)
        return [KEYS[rows] for rows in found]

    stream = table.export()
    graph = gp.as_graph(search, stream, metric="euclidean", settings={"candidates": 20})
    truth = true_recalls(table.nearest(QUERIES, 10, candidates=20), table.present, QUERIES)
    assert gp.query_recall(graph, queries=QUERIES, samples=700).value == pytest.approx(truth.mean())
    exact = gp.query_recall(graph.with_settings(exact=True), queries=QUERIES, rng=0)
    assert (exact.value, table.rows_read) == (1, 1500)
    assert "candidates=20, exact=True" in str(exact)
    with pytest.raises(gp.InputError, match="no search setting 'ef'"):
        graph.with_settings(ef=3)
    with pytest.raises(gp.InputError, match="only once"):
        gp.as_graph(search, stream, metric="euclidean")


def test_a_setting_stays_text_in_a_report():
    search = lambda queries, k, mode: np.tile(np.arange(k), (len(queries), 1))  # noqa: E731
    graph = gp.as_graph(search, POINTS, metric="euclidean", settings={"mode": "<b>"})
    assert "mode=&lt;b&gt;" in gp.query_recall(graph, queries=QUERIES[:9])._repr_html_()


def blocks_of(points):
    ids = np.empty(100, np.int64)  # one buffer, filled again for each block
    for start in range(len(points) - 100, -1, -100):
        ids[:] = np.arange(start, start + 100)
        yield ids, points[start : start + 100]


def test_a_spent_iterator_never_describes_a_changed_index():
    index, moved = hnswlib_index(POINTS, ef=300), POINTS.copy()
    once = gp.as_graph(index, blocks_of(moved))
    again = gp.as_graph(
        index, [(range(900), moved[:900]), ([], []), (range(900, 1500), moved[900:])]
    )
    moved[:300] += 5
    index.add_items(moved[:300], np.arange(300))
    assert gp.query_recall(again, queries=QUERIES, rng=0) == gp.query_recall(
        gp.as_graph(index, moved), queries=QUERIES, rng=0
    )
    with pytest.raises(gp.InputError, match=r"has changed.*only once"):
        gp.query_recall(once, queries=QUERIES)


def test_rows_that_are_read_again_keep_the_points_of_an_iterator():
    rows = knn(POINTS[:, :10], 5)
    graph = gp.as_graph(rows.tolist(), iter([(range(1500), POINTS)]))
    truth = row_recalls(POINTS, rows, 5).mean()
    with pytest.raises(gp.InputError, match="0 to n - 1 in order"):
        gp.as_graph(rows, blocks_of(POINTS))
    assert [gp.graph_recall(graph, samples=1500).value for _ in "ab"] == pytest.approx([truth] * 2)


def test_exact_neighbors_answers_in_the_ids_of_a_stream():
    table = Table()
    ids, found = gp.exact_neighbors(table.export(), QUERIES, 4)
    assert np.array_equal(ids, KEYS[np.argsort(distances(QUERIES, POINTS))[:, :4]])
    np.testing.assert_allclose(found, np.sort(distances(QUERIES, POINTS))[:, :4])
    assert table.rows_read == 1500
    mixed = [(np.array([2**63 + 1], np.uint64), [[0.0]]), ([-5], [[1.0]])]
    assert gp.exact_neighbors(mixed, [[0.0]], 2)[0].tolist() == [[2**63 + 1, -5]]


def test_a_stream_is_not_held_in_memory():
    block = normal(0, 2000, 256)
    tracemalloc.start()
    gp.exact_neighbors(
        ((np.arange(2000) + 2000 * at, block + at) for at in range(40)), block[:5], 3
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40 * block.nbytes / 5


@pytest.mark.parametrize(
    ("blocks", "message"),
    [
        ([([1, 2], POINTS[:2]), ([2], POINTS[:1])], "2 repeats"),
        ([([1, 2], POINTS[:3])], r"2 ids .* shape \(3, 12\)"),
        ([([1], POINTS[:1]), ([2], POINTS[:1, :5])], r"1 x 12 .* shape \(1, 5\)"),
        ([([1], POINTS[:1].astype("u1")), ([2], POINTS[:1])], "uint8 values, like the first"),
        ([POINTS], "must be a pair"),
        ([], "holds no rows"),
    ],
)
def test_bad_blocks(blocks, message):
    with pytest.raises((gp.InputError, TypeError), match=message):
        gp.as_graph(lambda queries, k: [], iter(blocks), metric="euclidean")
