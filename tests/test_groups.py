"""Recall by group, and recall within partitions, against float64 brute force."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

import graphprop as gp
from graphprop._core.points.space import DenseSpace
from graphprop.audit.choosing import best_source
from graphprop.audit.groups import Strata
from graphprop.audit.trial import FixedSample
from graphprop.errors import InputError, InputTypeError
from graphprop.exact import partitioned
from graphprop.graph.labels import Labels
from graphprop.planning.scan import forcing_route
from graphprop.testing import assert_recall
from libraries import library
from reference import METRICS, damaged, distances, knn, normal, row_recalls

K = 5
SIZES = [1200, 500, 150, 100, 40, 6, 3, 1]
X = normal(0, sum(SIZES), 8)
LABELS = np.random.default_rng(0).permutation(np.repeat(np.arange(len(SIZES)), SIZES))
QUERIES, QUERY_LABELS = normal(1, 400, 8), np.arange(400) % len(SIZES)


@pytest.fixture(scope="module")
def uneven():
    """A graph that is good in all but group 3, and in which a few rows are entirely wrong."""
    wholly_wrong = np.random.default_rng(1).random(len(X)) < 0.03
    rows = np.where(LABELS[:, None] == 3, damaged(X, K, 0.6), damaged(X, K, 0.01))
    rows[wholly_wrong] = damaged(X, K, 1)[wholly_wrong]
    return gp.as_graph(rows, X), row_recalls(X, rows, K)


def nearest_within(queries, homes, k, metric="euclidean", own=False, live=None):
    """Each query's true neighbours in its partition, padded with -1."""
    table = distances(queries, X, metric)
    table[homes[:, None] != LABELS] = np.inf
    if own:
        np.fill_diagonal(table, np.inf)
    if live is not None:
        table[:, ~live] = np.inf
    rows = np.argsort(table, kind="stable")[:, :k]
    return np.where(np.isfinite(np.take_along_axis(table, rows, 1)), rows, -1)


def shares(rows, truth):
    wanted = [set(row) - {-1} for row in truth.tolist()]
    pairs = zip(wanted, rows.tolist(), strict=True)
    return np.array([len(true & set(row)) / len(true) if true else 1 for true, row in pairs])


def search_within(queries, k, partition):
    return nearest_within(queries, np.full(len(queries), partition), k)


def test_groups_match_brute_force(uneven):
    graph, truth = uneven
    result = gp.graph_recall(graph, groups=LABELS, margin=0.02, rng=0)
    assert result.samples == len(result.scores.ids) == len(set(result.scores.ids)) < len(X)
    np.testing.assert_allclose(result.scores.recall, truth[result.scores.ids])
    assert result.scores.group.tolist() == LABELS[result.scores.ids].tolist()
    values = [one.value for one in result.groups.values()]
    assert values == sorted(values)
    assert result.low <= truth.mean() <= result.high
    assert result.value == pytest.approx(
        sum(one.value * SIZES[label] for label, one in result.groups.items()) / len(X)
    )
    for label, one in result.groups.items():
        assert (LABELS[one.scores.ids] == label).all()
        assert all(LABELS[row.id] == label and row.recall == truth[row.id] for row in one.worst)
        if SIZES[label] <= 100:
            assert one.exact
            assert one.value == pytest.approx(truth[label == LABELS].mean())
    assert "poor (under 0.9) in 1 of 8 groups. The worst is 3, at 0.4" in str(result)
    assert not result.filtered
    assert [part.rows[0][0] for part in result.describe() if "group" in part.title] == [3]
    assert next(iter(json.loads(json.dumps(result.to_dict()))["groups"])) == "3"


def test_intervals_and_the_joint_gate_hold_over_many_seeds(uneven):
    graph, truth = uneven
    labels = np.minimum(LABELS, 3) + 4 * (LABELS == 0) * (np.arange(len(X)) % 4)
    means = {label: truth[labels == label].mean() for label in set(labels.tolist())}
    overall = singly = jointly = 0
    for seed in range(60):
        options = {"groups": labels, "confidence": 0.7, "rng": seed, "n_jobs": 1}
        plain = gp.graph_recall(graph, samples=300, **options)
        overall += not plain.low <= truth.mean() <= plain.high
        singly += sum(not one.low <= means[name] <= one.high for name, one in plain.groups.items())
        gated = gp.graph_recall(graph, threshold=0.92, **options)
        jointly += any(
            not one.low - 1e-9 <= means[name] <= one.high + 1e-9
            for name, one in gated.groups.items()
        )
        assert gated.passed is False
    assert max(overall, singly / len(means), jointly) <= 0.3 * 60


def test_the_overall_value_does_not_lean_to_small_groups(uneven):
    graph, truth = uneven
    results = [gp.graph_recall(graph, groups=LABELS, samples=200, rng=seed) for seed in range(40)]
    assert {one.samples for one in results} == {200}
    assert np.mean([one.value for one in results]) == pytest.approx(truth.mean(), abs=0.01)
    assert np.mean([one.scores.recall.mean() for one in results]) < truth.mean() - 0.03


def test_a_threshold_applies_to_every_group(uneven):
    graph, _ = uneven
    assert gp.graph_recall(graph, threshold=0.85, rng=0)
    result = gp.graph_recall(graph, threshold=0.85, groups=LABELS, rng=0)
    assert [label for label, one in result.groups.items() if not one] == [3]
    assert result.groups[3].confidence == pytest.approx(1 - 0.05 / 9)
    with pytest.raises(AssertionError, match=r"below 0\.85 in 1 of 8 groups\. The worst is 3"):
        assert_recall(graph, at_least=0.85, groups=LABELS)
    assert "reaches 0.3 in each of 8" in str(assert_recall(graph, at_least=0.3, groups=LABELS))


def test_groups_too_small_to_judge_can_still_fail_together():
    graph = gp.as_graph(lambda queries, k: np.zeros((len(queries), 1), int), X, metric="euclidean")
    result = gp.query_recall(graph, queries=QUERIES, groups=range(400), threshold=0.9, rng=0)
    assert {one.passed for one in result.groups.values()} == {None}
    assert result.passed is False
    assert "below 0.9 overall" in str(result)


@settings(max_examples=40)
@given(st.lists(st.integers(1, 60), min_size=1, max_size=12), st.integers(1, 400))
def test_a_stratified_sample_is_a_prefix_of_one_order_in_every_group(sizes, total):
    groups = Labels(list(range(len(sizes))), np.repeat(np.arange(len(sizes)), sizes))
    strata, order = (Strata(groups, np.random.default_rng(0)) for _ in range(2))
    order.draw(sum(sizes), 0)
    for wanted in [strata.sharing(total), (total, 7)]:
        before = strata.sample
        fresh, merging = strata.draw(*wanted)
        assert np.array_equal(np.append(before, fresh)[merging], strata.sample)
        if not len(before) and total >= 2 * len(sizes):
            assert len(fresh) == min(total, sum(sizes))
        assert strata.n_uniform >= min(wanted[0], sum(sizes))
        assert np.array_equal(strata.sample[: strata.n_uniform], order.sample[: strata.n_uniform])
        for code in range(len(sizes)):
            drawn, whole = (one.sample[groups.codes[one.sample] == code] for one in (strata, order))
            assert len(drawn)
            assert np.array_equal(drawn, whole[: len(drawn)])


@pytest.mark.parametrize("wanted", [(70_000, 0), (0, 60_000), (10**6, 0)])
def test_a_sample_can_outgrow_the_part_that_was_shuffled_first(wanted):
    groups = Labels([0, 1, 2], np.repeat([0, 2], [80_000, 120_000]))
    strata, whole = (Strata(groups, np.random.default_rng(0)) for _ in range(2))
    whole.draw(200_000, 0)
    assert np.array_equal(np.sort(whole.sample), np.arange(200_000))
    # Every stretch of the order is a plain random sample, to within five standard errors.
    assert np.abs(whole.sample.reshape(20, -1).mean(axis=1) - 100_000).max() < 2900
    for n_uniform, each in [(500, 300), wanted]:
        strata.draw(n_uniform, each)
        assert strata.n_uniform >= min(n_uniform, 200_000)
        for code in (0, 2):
            drawn, order = (one.sample[groups.codes[one.sample] == code] for one in (strata, whole))
            assert len(drawn) >= each
            assert np.array_equal(drawn, order[: len(drawn)])


def test_labels_of_every_kind_give_one_result(uneven):
    pandas, (graph, _) = library("pandas"), uneven
    text = [None if label == 4 else f"t{label}" for label in LABELS]
    numbers = np.where(LABELS == 4, np.nan, LABELS)
    kinds = [
        text,
        dict(reversed(list(enumerate(text)))),
        np.array(text, object),
        pandas.Categorical(text, categories=["unused", *sorted(set(text) - {None})]),
        pandas.Series(text, dtype="category", index=np.arange(len(X))[::-1]),
        pandas.Series(text, dtype="string"),
        pandas.Series(numbers).astype("Int64"),
        pandas.to_datetime(pandas.Series(numbers), unit="D"),
        numbers,
        list(numbers),
        np.ma.masked_equal(LABELS, 4),
    ]
    expected = gp.graph_recall(graph, groups=LABELS - 2**40, samples=300, rng=0)
    for labels in kinds:
        result = gp.graph_recall(graph, groups=labels, samples=300, rng=0)
        assert np.array_equal(result.scores.ids, expected.scores.ids)
        assert len(result.groups) == len(SIZES)
        assert set(LABELS[result.groups[None].scores.ids]) == {4}
    frame = gp.graph_recall(graph, groups=text, samples=300, rng=0).to_frame()
    assert set(LABELS[frame.id[frame.group == "t3"]]) == {3}


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (LABELS[1:], "2000 vertices, but there are 1999 labels"),
        ([], "there are 0 labels"),
        (LABELS[:, None], "one label each"),
        ([[1]] * len(X), "text or numbers"),
        ({0: "a"}, "id 1 has no row among the 1 labels"),
        ("tenant", "has no columns"),
        (7, "sequence of labels"),
    ],
)
def test_bad_labels_are_refused(uneven, labels, message):
    graph, _ = uneven
    with pytest.raises((InputError, InputTypeError), match=message):
        gp.graph_recall(graph, groups=labels)
    with pytest.raises((InputError, InputTypeError), match=message):
        gp.as_graph(graph.source, X, partition=labels)


def test_columns_name_groups_and_partitions():
    networkx, anndata = library("networkx"), library("anndata")
    rows = nearest_within(X, LABELS, K, own=True)
    starts, ends = np.nonzero(rows >= 0)[0], rows[rows >= 0]
    network = networkx.DiGraph()
    network.add_nodes_from((i, {"pos": X[i], "batch": f"b{LABELS[i]}"}) for i in range(len(X)))
    network.add_edges_from(zip(starts.tolist(), ends.tolist(), strict=True))
    cells = anndata.AnnData(X)
    cells.obs["batch"] = [f"b{label}" for label in LABELS]
    lengths = np.linalg.norm(X[starts] - X[ends], axis=1)
    cells.obsp["distances"] = csr_array((lengths, (starts, ends)), shape=(len(X), len(X)))
    cells.uns["neighbors"] = {"params": {"n_neighbors": K + 1, "metric": "euclidean"}}
    for source in (network, cells):
        result = gp.graph_recall(gp.as_graph(source, partition="batch"), groups="batch", rng=0)
        assert (result.k, result.value, result.groups["b4"].samples) == (K, 1, 40)
        with pytest.raises(InputError, match="'tenant'"):
            gp.graph_recall(source, K, groups="tenant")


@pytest.fixture(scope="module")
def index():
    """Its ids are neither its slots nor the rows of the points."""
    hnswlib, ids = library("hnswlib"), 7 * np.arange(len(X))[::-1]
    built, order = hnswlib.Index("l2", 8), np.random.default_rng(0).permutation(len(X))
    built.init_index(len(X), M=3, ef_construction=10, random_seed=0)
    built.add_items(X[order], ids[order], num_threads=1)
    built.set_ef(K)
    return built, ids


def test_groups_of_queries_and_of_stand_ins(index):
    built, ids = index
    graph = gp.as_graph(built, X, ids=ids)
    truth = row_recalls(X, len(X) - 1 - built.knn_query(QUERIES, K)[0] // 7, K, queries=QUERIES)
    result = gp.query_recall(graph, K, queries=QUERIES, groups=QUERY_LABELS, rng=0)
    for label, one in result.groups.items():
        assert one.value == pytest.approx(truth[label == QUERY_LABELS].mean())
        assert one.low < one.value < one.high  # given queries remain a sample
    for queries in (None, X):
        result = gp.query_recall(graph, K, queries=queries, groups=LABELS, samples=500, rng=0)
        assert result.estimated
        assert result.low < truth.mean() < result.high
        assert result.scores.group.tolist() == LABELS[len(X) - 1 - result.scores.ids // 7].tolist()
    with pytest.raises(InputError, match="400 queries, but groups has 2,000"):
        gp.query_recall(graph, K, queries=QUERIES, groups=LABELS)


@pytest.mark.parametrize("count", [10, 1000])
def test_a_group_of_stored_rows_does_not_pass_unmeasured(index, count):
    queries, labels = np.vstack([normal(3, 4000, 8), X[:count]]), ["new"] * 4000 + ["old"] * count
    graph = gp.as_graph(index[0], settings={"ef": 50})
    result = gp.query_recall(graph, K, queries=queries, groups=labels, threshold=0.1, rng=0)
    assert (list(result.groups), result.unmeasured_groups) == (["new"], ("old",))
    assert result.passed is None
    assert "not measured: old" in str(result)


def test_a_fixed_sample_keeps_its_plain_sample_apart(uneven):
    (graph, truth), rng = uneven, np.random.default_rng(0)
    fixed = FixedSample(best_source(graph, K, None, rng, 1, LABELS), 200, rng)
    np.testing.assert_allclose(fixed.measure().recalls, truth[fixed.sample])
    measured = fixed.measure_groups()
    assert np.array_equal(fixed.strata.sample[:200], fixed.sample)
    np.testing.assert_allclose(measured.recalls, truth[fixed.strata.sample])
    assert measured.result.groups[3].value == pytest.approx(truth[LABELS == 3].mean())


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("own_plans", [False, True])
def test_a_stored_graph_is_judged_within_partitions(metric, own_plans, monkeypatch):
    if own_plans:
        monkeypatch.setattr(partitioned, "TERMS_FOR_OWN_PLAN", 0)
    truth = nearest_within(X, LABELS, K, metric, own=True)
    graph = gp.as_graph(truth, X, metric=metric, partition=LABELS)
    assert gp.graph_recall(graph, samples=len(X), threshold=1).k == K
    assert gp.graph_recall(graph, samples=len(X), threshold=1)
    rows = np.where(np.random.default_rng(0).random(truth.shape) < 0.3, knn(X, K, metric), truth)
    result = gp.graph_recall(gp.as_graph(rows, X, metric=metric, partition=LABELS), K, samples=9999)
    np.testing.assert_allclose(result.scores.recall, shares(rows, truth)[result.scores.ids])
    assert result.leaked == ((rows >= 0) & (LABELS[rows] != LABELS[:, None])).sum() > 0
    assert (result.filtered, result.partitions) == (True, len(SIZES))
    assert "filtered recall" in str(result)


@pytest.mark.parametrize("store", ["sparse", "dask"])
def test_partitions_of_other_stores_under_a_filter(store):
    points = csr_array(X) if store == "sparse" else library("dask.array").from_array(X, (700, 8))
    live, rows = np.arange(len(X)) % 3 > 0, nearest_within(X, LABELS, K, own=True)
    graph = gp.as_graph(rows, points, partition=LABELS, allowed=np.flatnonzero(live))
    result = gp.graph_recall(graph, groups=LABELS, samples=400, rng=0)
    truth = shares(rows, nearest_within(X, LABELS, K, own=True, live=live))
    np.testing.assert_allclose(result.scores.recall, truth[result.scores.ids])


@pytest.mark.parametrize("route", ["plain", "sieve"])
def test_partitions_far_apart_share_a_frame_on_any_threads(route):
    labels = np.arange(3000) % 20
    points = normal(2, 3000, 8) * 10.0 ** (labels % 5 - 2)[:, None] + 1e3 * labels[:, None]
    table = np.where(labels[:, None] == labels, distances(points, points), np.inf)
    rows = np.argsort(table)[:, 2 : K + 2]  # all but the nearest
    for n_jobs in (1, 3):
        with forcing_route(route):
            graph = gp.as_graph(rows, points, partition=labels)
            assert gp.graph_recall(graph, samples=3000, n_jobs=n_jobs).histogram[K - 1] == 3000


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("dim", [20, 520])
def test_small_partitions_share_a_scan_but_no_points(metric, dim, simd_level):
    rng = np.random.default_rng(dim)
    codes = rng.permutation(np.repeat(np.arange(7), [900, 200, 3, 90, 1, 40, 0]))
    homes = rng.permutation(np.repeat(np.arange(7), [5, 37, 9, 1, 2, 20, 3]))
    points, queries = rng.integers(3, size=(len(codes), dim)) + 1.0, normal(3, len(homes), dim)
    points[::3] = points[0]  # copies tie across partitions
    space = DenseSpace(points, metric)
    scanner = partitioned.PartitionScanner(space, None, Labels(list(range(7)), codes), 1)
    table = np.where(homes[:, None] == codes, distances(queries, points, metric), np.inf)
    truth = np.sort(table)[:, :K]
    for radii in (None, np.minimum(truth[:, -1] + 1e-3, 1e9)):
        found = []
        for route in ("plain", "sieve"):
            with forcing_route(route):
                found.append(scanner.nearest(space.query_probes(queries), homes, K, radii))
        np.testing.assert_array_equal(*found)
        slots, apart = found[0]
        np.testing.assert_allclose(apart, truth, atol=1e-9)
        assert (codes[slots] == homes[:, None])[slots >= 0].all()


@pytest.mark.parametrize("n_names", [1, 255, 256, 70_000])
def test_labels_list_their_members_in_order(n_names):
    codes = np.random.default_rng(0).integers(n_names, size=3000)
    labels = Labels(list(range(n_names)), codes)
    assert np.array_equal(labels.sizes, np.bincount(codes, minlength=n_names))
    assert np.array_equal(np.concatenate(labels.members), np.argsort(codes, kind="stable"))


def test_a_callable_is_told_the_partition():
    def search(queries, k, partition):
        asked.append(partition)
        return search_within(queries, k, int(partition[1:]))

    asked, names = [], np.char.add("t", LABELS.astype(str))
    graph = gp.as_graph(search, X, metric="euclidean", partition=names)
    result = gp.graph_recall(graph, K, groups=names, samples=1000)
    assert (result.value, result.leaked, sorted(asked)) == (1, 0, sorted(set(names)))
    groups = [f"t{label}" for label in QUERY_LABELS]
    assert gp.query_recall(graph, K, queries=QUERIES, groups=groups).value == 1


def test_a_search_that_fills_small_partitions_from_others_leaks():
    def search(queries, k, partition):
        found = search_within(queries, k, partition)
        return np.where(found < 0, np.flatnonzero(LABELS == 0)[:k], found)

    graph = gp.as_graph(search, X, metric="euclidean", partition=LABELS)
    result = gp.query_recall(graph, K, queries=QUERIES, groups=QUERY_LABELS, threshold=0.5, rng=0)
    leaks = {label: one.leaked for label, one in result.groups.items() if one.leaked}
    assert (result.value, result.passed, leaks) == (1, False, {6: 50 * 2, 7: 50 * 4})
    with pytest.raises(AssertionError, match="300 ids from other partitions"):
        assert_recall(graph, K, at_least=0.5, queries=QUERIES, groups=QUERY_LABELS)


@pytest.mark.parametrize("kind", ["hnswlib", "IVF16,Flat"])
def test_an_index_is_searched_with_each_partition_as_its_filter(kind):
    homes = QUERY_LABELS % 3
    found = np.empty((len(QUERIES), K), np.int64)
    if kind == "hnswlib":
        library(kind)
        built = gp.build(X, M=3, ef_construction=10, ef=K, rng=0, n_jobs=1).source
    else:
        faiss = library("faiss")
        built = faiss.index_factory(8, kind)
        built.train(X)
        built.add(X)
    for label in range(3):
        asked, members = QUERIES[homes == label], np.flatnonzero(label == LABELS)
        if kind == "hnswlib":
            rows = built.knn_query(asked, K, 1, set(members.tolist()).__contains__)[0]
        else:
            selector = faiss.IDSelectorBatch(members)
            rows = built.search(asked, K, params=faiss.SearchParametersIVF(sel=selector))[1]
        found[homes == label] = rows
    graph = gp.as_graph(built, partition=LABELS)
    result = gp.query_recall(graph, K, queries=QUERIES, groups=homes, samples=400)
    truth = shares(found, nearest_within(QUERIES, homes, K))
    np.testing.assert_allclose(result.scores.recall, truth[result.scores.ids])
    assert not result.leaked
    estimate = gp.query_recall(graph, K, groups=LABELS, samples=600, rng=0)
    for label in range(3):
        one = estimate.groups[label]
        assert one.low <= truth[homes == label].mean() <= one.high


def test_what_cannot_keep_to_a_partition_refuses():
    graph = gp.as_graph(search_within, X, metric="euclidean", partition=LABELS)
    for task in (gp.check_knn, gp.check_connected, gp.repair):
        with pytest.raises(InputError, match=f"{task.__name__} cannot keep to a partition"):
            task(graph)
    with pytest.raises(InputError, match="cannot keep to a partition"):
        gp.CutClassifier.from_graph(gp.as_graph(knn(X, K), X, partition=LABELS), LABELS)
    with pytest.raises(InputError, match="pass those as `groups`"):
        gp.query_recall(graph, queries=QUERIES)
    with pytest.raises(InputError, match="group '0', but no point is in that partition"):
        gp.query_recall(graph, queries=QUERIES, groups=QUERY_LABELS.astype(str))
    with pytest.raises(InputError, match=r"must take search\(queries, k, partition=label\)"):
        gp.as_graph(lambda queries, k: None, X, metric="euclidean", partition=LABELS)
    with pytest.raises(InputError, match="no label for id 1999"):
        gp.as_graph(knn(X, K), X, partition=[*LABELS[1:], None])
    library("usearch")
    with pytest.raises(InputError, match="usearch cannot search with a filter"):
        gp.as_graph(gp.build(X[:50], backend="usearch").source, partition=LABELS[:50])
