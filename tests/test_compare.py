"""Comparisons of two sources and with saved runs, against brute force."""

import json
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import graphprop as gp
from graphprop.audit.comparing.interval import paired_estimate
from libraries import library
from reference import damaged, distances, hnswlib_index, knn, normal, row_recalls

POINTS, QUERIES = normal(0, 1500, 12), normal(1, 1000, 12)
INDEX = hnswlib_index(POINTS)


def at(ef, index=INDEX):
    return gp.as_graph(index, settings={"ef": ef})


def true_recalls(index, ef, points=POINTS, queries=QUERIES):
    index.set_ef(ef)
    return row_recalls(points, index.knn_query(queries, 10)[0], 10, queries=queries)


def exact_search(points, spoil=None):
    """A search function. Where `spoil(queries)` is true, it loses half of the neighbours."""

    def search(queries, k):
        dense = queries.toarray() if scipy.sparse.issparse(queries) else queries
        found = np.argsort(distances(dense, points), kind="stable")[:, :k]
        if spoil is not None:
            found[spoil(dense), k // 2 :] = -1
        return found

    return gp.as_graph(search, points, metric="euclidean")


def saved(tmp_path, graph, **options):
    gp.Baseline.measure(graph, rng=0, **options).save(tmp_path / "run")
    return gp.Baseline.load(tmp_path / "run")


@pytest.mark.parametrize("population", [None, 1500])
@pytest.mark.parametrize(
    "shares", [(0.004, 0, 0.996, 0), (0, 0.3, 0.6, 0.1), (0.3, 0, 0.4, 0.3)], ids=str
)
def test_the_interval_holds_at_every_stop(shares, population):
    rng = np.random.default_rng(0)
    values, missed = rng.choice([-1, -0.1, 0, 0.5], 1500, p=shares), 0
    for _ in range(60):
        drawn = rng.choice(values, 900, replace=population is None)
        stops = (paired_estimate(drawn[:size], 0.8, population) for size in (30, 200, 900))
        missed += not all(one.low <= values.mean() <= one.high for one in stops)
    assert missed <= 0.2 * 60


def test_a_drop_of_a_point_and_a_half_is_told_from_none():
    pool = normal(2, 4000, 12)
    true = (true_recalls(INDEX, 24, queries=pool) - true_recalls(INDEX, 32, queries=pool)).mean()
    assert -0.018 < true < -0.013
    drops = []
    for seed in range(10):
        queries = pool[np.random.default_rng(seed).integers(len(pool), size=1000)]
        drops.append(gp.compare(at(32), at(24), queries=queries, rng=seed))
    assert sum(one.passed is False for one in drops) >= 9
    assert sum(one.low <= true <= one.high for one in drops) >= 9
    assert str(drops[0]).startswith("Worse: query recall@10 went from")
    assert "Keep ef=32." in str(drops[0])
    assert not drops[0]
    assert gp.compare(at(32), at(32), queries=QUERIES, rng=0)
    assert gp.compare(at(24), at(32), queries=QUERIES, rng=0).headline().startswith("Better")


def test_two_builds_share_one_ground_truth(monkeypatch):
    order = np.random.default_rng(0).permutation(len(POINTS))
    other = hnswlib_index(POINTS[order], ids=order, M=4)
    scanned, scan = [], gp.exact.Scanner.nearest

    def counting(self, queries, *args, **options):
        scanned.append(len(queries))
        return scan(self, queries, *args, **options)

    monkeypatch.setattr(gp.exact.Scanner, "nearest", counting)
    result = gp.compare(at(20), at(20, other), queries=QUERIES, rng=0)
    differences = true_recalls(other, 20) - true_recalls(INDEX, 20)
    assert sum(scanned) == len(QUERIES)
    assert result.difference == pytest.approx(differences.mean())
    assert (result.worse, result.better) == ((differences < 0).sum(), (differences > 0).sum())
    assert result == gp.compare(at(20), at(20, other), queries=QUERIES, rng=0, n_jobs=1)
    assert json.loads(json.dumps(result.to_dict()))["after"]["settings"] == {"ef": 20}


@pytest.mark.parametrize("from_file", [False, True])
@pytest.mark.parametrize(
    "points",
    [POINTS[:900], np.vstack([POINTS, normal(3, 700, 12)]), POINTS + normal(3, 1500, 12)],
    ids=["removed", "added", "moved"],
)
def test_each_side_is_judged_on_its_own_points(points, from_file, tmp_path):
    before = saved(tmp_path, at(20), queries=QUERIES) if from_file else at(20)
    other = hnswlib_index(points)
    result = gp.compare(before, at(20, other), queries=None if from_file else QUERIES, rng=0)
    assert result.before.value == pytest.approx(true_recalls(INDEX, 20).mean())
    assert result.after.value == pytest.approx(true_recalls(other, 20, points).mean())


@pytest.mark.parametrize("count", [10, 600])
def test_queries_that_have_become_rows_are_set_aside(count, tmp_path):
    points = np.vstack([POINTS, QUERIES[:count]])
    other = hnswlib_index(points)
    true = (true_recalls(other, 10, points) - true_recalls(INDEX, 10))[count:].mean()
    for before in (at(10), saved(tmp_path, at(10), queries=QUERIES)):
        result = gp.compare(before, at(10, other), queries=QUERIES, rng=0)
        assert (result.stored_queries, result.samples) == (count, len(QUERIES) - count)
        assert result.difference == pytest.approx(true)
    with pytest.raises(gp.InputError, match="have become rows"):
        gp.compare(saved(tmp_path, at(10), queries=QUERIES[:count]), at(10, other))


def test_queries_that_were_embedded_anew_replace_the_saved_ones(tmp_path):
    before, turned = saved(tmp_path, at(20), queries=QUERIES), -POINTS
    result = gp.compare(before, at(20, hnswlib_index(turned)), queries=-QUERIES, rng=0)
    assert (result.passed, result.difference) == (True, 0)
    assert "row by row" in str(result)
    assert "own queries were used" in str(gp.compare(before, at(20), queries=QUERIES[:5]))


def test_stored_graphs_are_paired_by_id(tmp_path):
    rows, order = damaged(POINTS[:800], 5, 0.1), np.random.default_rng(0).permutation(800)
    exact = knn(POINTS[:800], 8)
    before, names = gp.as_graph(exact, POINTS[:800]), np.array([str(one) for one in order], object)
    after = gp.as_graph(rows[order].astype(str).astype(object), POINTS[order], ids=names)
    for reference in (before, saved(tmp_path, before, k=5)):
        result = gp.compare(reference, after, rng=0)
        assert (result.exact, result.k, result.kind, result.passed) == (True, 5, "graph", False)
        assert result.difference == pytest.approx(row_recalls(POINTS[:800], rows, 5).mean() - 1)


def test_bad_rows_of_new_points_count(tmp_path):
    rows = knn(POINTS, 5)
    before = gp.as_graph(knn(POINTS[:1200], 5), POINTS[:1200])
    grown = gp.compare(before, gp.as_graph(rows, POINTS), groups=np.arange(1500) // 600, rng=0)
    assert (grown.passed, sorted(grown.groups)) == (True, [0, 1])
    assert grown.note == "Nothing could be paired in 1 of the groups."
    rows[1200:] = np.arange(5)
    for reference in (before, saved(tmp_path, before)):
        result = gp.compare(reference, gp.as_graph(rows, POINTS), rng=0)
        assert result.passed is False
        assert result.low <= row_recalls(POINTS, rows, 5).mean() - 1 <= result.high


def test_stand_ins_decide_only_what_they_can(tmp_path):
    true = (true_recalls(INDEX, 12) - true_recalls(INDEX, 30)).mean()
    for before in (at(30), saved(tmp_path, at(30))):
        result = gp.compare(before, at(12), rng=0)
        assert (result.estimated, result.passed) == (True, False)
        assert result.low <= true <= result.high
        assert gp.compare(before, at(30), rng=0)
    assert gp.compare(at(30), at(12), queries=POINTS[:300], rng=0).estimated
    other = hnswlib_index(POINTS[::-1], ids=np.arange(len(POINTS))[::-1])
    result = gp.compare(at(10), at(10, other), rng=0)
    assert result.passed is None
    assert "real `queries`" in str(result)
    with pytest.raises(gp.InputError, match="needs `queries`"):
        gp.compare(exact_search(POINTS), exact_search(POINTS))


def test_a_group_that_got_worse_fails_though_the_mean_holds(tmp_path):
    def is_rare(queries):
        return queries[:, 0] > 2

    labels = np.where(is_rare(QUERIES), "rare", "usual")
    before, after = exact_search(POINTS), exact_search(POINTS, is_rare)
    options = {"tolerance": 0.05, "rng": 0}
    assert gp.compare(before, after, queries=QUERIES, **options)
    for result in (
        gp.compare(before, after, queries=QUERIES, groups=labels, **options),
        gp.compare(saved(tmp_path, before, queries=QUERIES, groups=labels), after, **options),
    ):
        assert result.passed is False
        assert result.difference == pytest.approx(-0.5 * is_rare(QUERIES).mean())
        verdicts = [(name, one.difference, one.passed) for name, one in result.groups.items()]
        assert verdicts == [("rare", -0.5, False), ("usual", 0, True)]
        assert "'rare' by 0.500" in result.headline()
        assert "Change in each group" in result._repr_html_()


def test_small_groups_of_points_are_compared_in_full():
    rows, labels = knn(POINTS, 5), np.arange(len(POINTS)) < 8
    before = gp.as_graph(rows.copy(), POINTS)
    rows[:8, 0] = -1
    result = gp.compare(before, gp.as_graph(rows, POINTS), groups=labels, rng=0)
    assert (result.passed, result.groups[True].exact) == (False, True)
    assert result.groups[True].difference == pytest.approx(-0.2)


def test_each_side_keeps_to_its_own_partition(tmp_path):
    tenants, asking = np.arange(len(POINTS)) % 3, np.arange(200) % 3
    options = {"queries": QUERIES[:200], "groups": asking}
    before = gp.as_graph(INDEX, settings={"ef": 10}, partition=tenants)
    for labels in (tenants, np.sort(tenants)):
        after = gp.as_graph(hnswlib_index(POINTS, M=3), partition=labels)
        true = gp.query_recall(after, **options).value - gp.query_recall(before, **options).value
        assert gp.compare(before, after, **options).difference == pytest.approx(true)
        assert gp.compare(saved(tmp_path, before, **options), after).difference == pytest.approx(
            true
        )


def test_a_leak_fails_unless_it_has_been_mended():
    def search(queries, k):
        return np.argsort(distances(queries, POINTS))[:, :k]

    leaky = gp.as_graph(search, POINTS, metric="euclidean", allowed=range(1490))
    sound = exact_search(POINTS[:1490])
    result = gp.compare(leaky, leaky, queries=QUERIES, rng=0)
    assert (result.passed, result.difference) == (False, 0)
    assert "filter forbids" in str(result)
    assert gp.compare(leaky, sound, queries=QUERIES, rng=0)


def test_a_compressed_index_passes_nothing_without_its_points():
    index = library("faiss").index_factory(12, "SQ4")
    index.train(POINTS)
    index.add(POINTS)
    for before, after in [(at(10), index), (index, at(10)), (index, index)]:
        result = gp.compare(before, after, queries=QUERIES, rng=0)
        assert result.passed is None
        assert "--points" in str(result)
    assert gp.compare(at(40), gp.as_graph(index, POINTS), queries=QUERIES, rng=0).passed is False
    with pytest.raises(gp.InputError, match="--points"):
        gp.Baseline.measure(index, queries=QUERIES)


def test_sampling_goes_on_until_it_is_decided():
    many = normal(2, 20_000, 12)
    assert gp.compare(at(32), at(10), queries=many, rng=0).samples == 1000
    assert gp.compare(at(32), at(10), queries=many, samples=1234, rng=0).samples == 1234
    close = gp.compare(at(32), at(31), queries=many, tolerance=0.003, rng=0)
    assert close.passed
    assert 1000 < close.samples < len(many)
    assert "queries should decide it" in str(gp.compare(at(32), at(32), queries=many[:100]))


def test_mismatches_are_refused(tmp_path):
    baseline = saved(tmp_path, at(10), queries=QUERIES[:50])
    for before in (at(10), baseline):
        with pytest.raises(gp.InputError, match="metric was euclidean before and is cosine"):
            gp.compare(before, hnswlib_index(POINTS[:50], "cosine"))
        with pytest.raises(gp.InputError, match="dimension was 12 before and is 5"):
            gp.compare(before, hnswlib_index(POINTS[:50, :5]))
    with pytest.raises(gp.InputError, match="measured at k=10"):
        gp.compare(baseline, at(10), 5)
    with pytest.raises(gp.InputError, match="no id in common"):
        gp.compare(at(10), hnswlib_index(POINTS[:99], ids=np.arange(99) + 5000))
    for options in ({"tolerance": -1}, {"tolerance": np.nan}, {"samples": 0}, {"confidence": 1}):
        with pytest.raises(gp.InputError, match=next(iter(options))):
            gp.compare(at(10), at(10), **options)


def test_sparse_queries_are_saved_sparse(tmp_path):
    graph, queries = exact_search(POINTS), scipy.sparse.csr_array(QUERIES[:50].clip(0))
    before = saved(tmp_path, graph, queries=queries)
    assert (before.queries != queries).nnz == 0
    assert gp.compare(before, graph, queries=queries).difference == 0


def test_version_1_stays_readable():
    """The files hold an exact search and an exact 3-NN graph of these points."""
    points, folder = np.arange(40.0)[:, None] ** [1, 2], Path(__file__).parent / "baselines"
    after = exact_search(points, lambda queries: queries[:, 0] < 10)
    result = gp.compare(gp.Baseline.load(folder / "queries-1.npz"), after)
    assert (result.k, result.samples, result.before.value) == (4, 20, 1)
    assert {name: one.difference for name, one in result.groups.items()} == {"é": -0.5, "b": 0}
    rows = knn(points, 3)
    rows[:4] = -1
    result = gp.compare(gp.Baseline.load(folder / "graph-1.npz"), gp.as_graph(rows, points))
    assert (result.exact, result.difference) == (True, -0.1)


def test_other_files_are_refused(tmp_path):
    saved(tmp_path, at(10), queries=QUERIES[:20])
    with np.load(tmp_path / "run") as archive:
        arrays = dict(archive)

    def header(**changed):
        text = json.dumps(json.loads(arrays["header"].tobytes()) | changed)
        return {"header": np.frombuffer(text.encode(), np.uint8)}

    for changed, message in [
        (header(version=2), "format version 2"),
        (header(k="ten"), "damaged"),
        (header(size=3), "damaged"),
        ({"scores": arrays["scores"] * np.nan}, "damaged"),
        ({"queries": arrays["queries"][1:]}, "damaged"),
        ({"queries": arrays["queries"].astype(object)}, "allow_pickle"),
    ]:
        np.savez(tmp_path / "other.npz", **arrays | changed)
        with pytest.raises(gp.InputError, match=message):
            gp.Baseline.load(tmp_path / "other.npz")
