"""Faults of the input to an index, where its recall goes, and how a diagnosis says so."""

import json

import anndata
import dask.array
import faiss
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.neighbors import kneighbors_graph
from usearch.index import Index

import graphprop as gp
from graphprop.report.parts import Table
from reference import distances, hnswlib_index, knn, normal, row_recalls

N = 1500
CLUSTER = np.random.default_rng(0).integers(20, size=N + 200)
CLOUD = 2 * normal(1, 20, 16)[CLUSTER] + normal(2, N + 200, 16)
POINTS, QUERIES = CLOUD[:N], CLOUD[N:]
ABOUT_INPUT = {
    "id_mismatch",
    "stale_points",
    "non_finite_vectors",
    "queries_unlike_data",
    "unbalanced_lists",
}


def built(factory, points=POINTS, training=None, metric=faiss.METRIC_L2, **settings):
    index = faiss.index_factory(points.shape[1], factory, metric)
    index.train(points if training is None else training)
    index.add(points)
    for name, value in settings.items():
        faiss.ParameterSpace().set_index_parameter(index, name, value)
    return index


def usearch(points, dtype):
    index = Index(ndim=points.shape[1], metric="l2sq", dtype=dtype)
    index.add(np.arange(len(points)), points, threads=1)
    return index


def as_function(index):
    return lambda queries, k: index.search(queries, k)[1]


def diagnose(source, points=None, queries=QUERIES, groups=None, **options):
    if callable(source):
        options.setdefault("metric", "euclidean")
    found = gp.diagnose(
        gp.as_graph(source, points, **options), queries=queries, groups=groups, rng=0, n_jobs=1
    )
    json.dumps(found.to_dict(), allow_nan=False)
    return found


def causes(found):
    return [finding.cause for finding in found.findings]


SOURCES = {
    "flat": lambda points: built("Flat", points),
    "compressed": lambda points: built("IVF8,SQ6", points, nprobe=8),
    "cosine": lambda points: hnswlib_index(points, "cosine", M=12, ef=60),
    "half": lambda points: usearch(points, "f16"),
    "function": lambda points: as_function(built("HNSW16", points, efSearch=40)),
}


@pytest.mark.parametrize("first", [0, 1100])
@pytest.mark.parametrize("source", SOURCES)
def test_shifted_ids_are_told_from_other_vectors(source, first):
    order = np.append(np.arange(first), np.roll(np.arange(first, N), 1))
    found = diagnose(SOURCES[source](POINTS[order]), POINTS)
    assert causes(found)[0] == "id_mismatch"
    assert "because the index's ids" in found.verdict()
    assert all(order[theirs] == ours for ours, theirs in found.findings[0].evidence["examples"])
    assert found.findings[0].evidence["share"] == pytest.approx(1 - first / N, abs=0.08)

    changed = np.vstack([POINTS[:first], 2 * normal(3, N - first, 16)])
    found = diagnose(SOURCES[source](changed), POINTS)
    assert causes(found)[0] == ("unexplained" if source == "function" else "stale_points")
    assert not {"id_mismatch", "storage_precision"} & set(causes(found))
    assert found.losses is None


@pytest.mark.parametrize("source", ["flat", "cosine", "half"])
def test_a_few_stale_points_are_counted_though_recall_is_good(source):
    points = POINTS.copy()
    points[5::300] += 0.2 * normal(3, 5, 16)
    found = diagnose(SOURCES[source](POINTS), points)
    assert found.verdict().startswith("Recall is good")
    assert causes(found)[0] == "stale_points"
    assert found.findings[0].evidence["examples"] == list(range(5, N, 300))


@pytest.mark.parametrize("factory", ["SQ8", "IVF4,SQ8", "HNSW8,SQ8"])
def test_points_that_have_all_drifted_are_not_blamed_on_compression(factory):
    found = causes(diagnose(built(factory), POINTS + 0.2 * normal(3, N, 16)))
    assert found[0] == "stale_points"
    assert "storage_precision" not in found


def test_changed_points_are_found_where_no_vectors_are_shown():
    changed, rows, flat = np.vstack([QUERIES, POINTS[200:]]), knn(POINTS, 10), built("Flat")
    for source in (rows, as_function(flat)):
        first = diagnose(source, changed, None).findings[0]
        assert first.cause == "stale_points"
        assert max(first.evidence["examples"]) < 200
    strangers = np.random.default_rng(3).integers(N, size=(N, 10))

    def half_random(queries, k):
        return np.hstack([flat.search(queries, k - 5)[1], strangers[: len(queries), :5]])

    some_entries, some_rows = np.arange(10) < 3, np.arange(N)[:, None] < 500
    for source in (half_random, *(np.where(m, strangers, rows) for m in (some_entries, some_rows))):
        assert not ABOUT_INPUT & set(causes(diagnose(source, POINTS, None)))


@pytest.mark.parametrize("factory", ["PQ4x4np", "IVF8,PQ4x4np"])
def test_coarse_codes_tell_changed_points_from_shifted_ids(factory):
    index, order = built(factory), np.append(np.arange(1100), np.roll(np.arange(1100, N), 1))
    rounded = POINTS.astype("f2").astype("f4")
    changed = np.vstack([POINTS[:200] + normal(3, 200, 16), POINTS[200:]])
    for points, expected in (
        (rounded, []),
        (changed, ["stale_points"]),
        (POINTS[order], ["id_mismatch"]),
    ):
        assert list(ABOUT_INPUT.intersection(causes(diagnose(index, points, None)))) == expected


@settings(max_examples=10)
@given(
    st.sets(st.integers(0, N - 1), min_size=1, max_size=40),
    st.sampled_from([np.nan, np.inf, -np.inf]),
    st.sampled_from(["both", "index", "points"]),
    st.sampled_from(["Flat", "IVF8,Flat", "HNSW8"]),
)
def test_non_finite_vectors_are_counted_and_set_aside(rows, value, where, factory):
    rows, spoiled = sorted(rows), POINTS.copy()
    spoiled[rows, 3] = value
    index = built(factory, POINTS if where == "points" else spoiled, POINTS)
    found = diagnose(index, {"both": None, "index": POINTS, "points": spoiled}[where])
    first = found.findings[0]
    assert (first.cause, sorted(first.evidence["ids"])) == ("non_finite_vectors", rows)
    assert first.evidence["only_in_index"] == len(rows) * (where == "index")
    assert (found.points, found.deleted_share) == (N - len(rows), 0)
    assert not found.duplicate_groups
    assert "stale_points" not in causes(found)
    table = distances(QUERIES, POINTS)
    table[:, rows] = np.inf
    pairs = zip(np.argsort(table)[:, :10], index.search(QUERIES, 10)[1], strict=True)
    assert found.recall.value == pytest.approx(np.mean([np.isin(*pair) for pair in pairs]))


@pytest.mark.parametrize(
    "hold", [np.asarray, scipy.sparse.csr_array, lambda x: dask.array.from_array(x, (400, -1))]
)
def test_non_finite_points_however_they_are_held(hold):
    points = POINTS.copy()
    points[[4, 900], 0] = np.nan
    for source in (knn(POINTS, 5), built("Flat"), built("HNSW8")):
        found = diagnose(source, hold(points), None)
        assert found.findings[0].evidence["ids"] == [4, 900]
        assert found.recall.value > 0.9


def test_values_that_overflow_only_the_indexes_type():
    points = POINTS.copy()
    points[::5, 0] = 1e5
    for index in (usearch(points, "f16"), built("SQfp16", points)):
        queries = np.vstack([QUERIES, QUERIES + np.eye(16, dtype="f4")[0] * 1e5])
        first = diagnose(index, points, queries).findings[0]
        assert (first.cause, first.evidence["only_in_index"]) == ("non_finite_vectors", N // 5)
        assert "float32" in first.advice
    points[::5] = np.nan
    with pytest.raises(gp.InputError, match=r"every vector inside .* 300 of your points"):
        diagnose(built("SQ8", points), points)
    with pytest.raises(gp.InputError, match="holds NaN or infinity; `diagnose` lists all"):
        gp.query_recall(built("Flat", points), queries=QUERIES)
    with pytest.raises(gp.InputError, match="every point holds NaN"):
        diagnose(built("Flat"), points * np.nan)


@pytest.mark.parametrize("metric", [faiss.METRIC_L2, faiss.METRIC_INNER_PRODUCT])
def test_queries_unlike_the_data(metric):
    points, usual = np.split(CLOUD @ normal(3, 16, 48), [N])  # embeddings fill few directions
    index, rotation = built("Flat", points, metric=metric), np.linalg.qr(normal(4, 48, 48))[0]
    half = np.vstack([usual[:100], usual[100:] @ rotation])
    assert not causes(diagnose(index, queries=usual))
    for queries in (usual @ rotation, usual[:20, ::-1], half):
        found = diagnose(index, queries=queries)
        assert causes(found) == ["queries_unlike_data"]
        assert "the queries are unlike the indexed data" in found.verdict()
    assert causes(diagnose(index, queries=10 * usual)) == ["queries_unlike_data"] * metric


@pytest.mark.parametrize("nprobe", [1, 32])
def test_lists_trained_on_a_corner_of_the_data(nprobe):
    index = built("IVF32,Flat", training=POINTS[CLUSTER[:N] == 0] / 2 + 3, nprobe=nprobe)
    first = diagnose(index).findings[0]
    assert first.cause == "unbalanced_lists"
    assert first.evidence["imbalance"] == pytest.approx(index.invlists.imbalance_factor())


def awkward_data():
    lump, remote = normal(3, N, 16), normal(4, N, 16)
    lump[:600] = lump[0] + 1e-4 * normal(5, 600, 16)
    remote[:40] = 30 + 5 * normal(6, 40, 16)
    outliers = CLOUD * np.random.default_rng(7).lognormal(0, 1, (N + 200, 1)).astype("f4")
    yield np.repeat(normal(8, N // 15, 16), 15, axis=0), normal(9, 200, 16)
    yield lump, normal(9, 200, 16)
    yield remote, 30 + 5 * normal(9, 200, 16)
    yield outliers[:N], outliers[N:]
    yield POINTS, QUERIES[CLUSTER[N:] == 0]


@pytest.mark.parametrize(("points", "queries"), list(awkward_data()))
def test_awkward_data_is_no_fault_of_the_input(points, queries):
    for source in (
        built("IVF32,Flat", points),
        built("L2norm,PQ2x4np", points, metric=faiss.METRIC_INNER_PRODUCT),
        as_function(built("IVF8,PQ4x4np", points)),
        usearch(points, "bf16"),
    ):
        assert not ABOUT_INPUT & set(causes(diagnose(source, points, queries)))


@pytest.mark.parametrize("stored", [7, 8, 12])
def test_rows_longer_than_recorded(stored):
    data = anndata.AnnData(POINTS[:300])
    data.obsp["distances"] = kneighbors_graph(POINTS[:300], stored, mode="distance")
    data.uns["neighbors"] = {"params": {"n_neighbors": 8, "metric": "euclidean"}}
    found = [one for one in diagnose(data, queries=None).findings if one.severity]
    expected = [("extra_neighbors", stored)] * (stored > 7)
    assert [(one.cause, one.evidence["stored"]) for one in found] == expected
    assert set(np.diff(gp.repair(data, k=7, rng=0).repaired.indptr)) == {7}
    data.X = np.where(np.arange(300)[:, None] % 10, data.X, np.nan)
    assert diagnose(data, queries=None).findings[0].evidence["count"] == 30


def test_an_exact_index_that_was_probably_not_meant_gets_a_note():
    lengths = np.random.default_rng(3).lognormal(0, 0.5, (N, 1)).astype("f4")
    mixed = faiss.IndexIVFFlat(faiss.IndexFlatIP(16), 16, 4)
    mixed.train(POINTS)
    mixed.add(POINTS)
    mixed.nprobe = 4
    unequal = built("Flat", POINTS * lengths, metric=faiss.METRIC_INNER_PRODUCT)
    for index, cause in ((unequal, "unequal_norms"), (mixed, "mixed_metrics")):
        found = diagnose(index)
        assert [(one.cause, one.severity) for one in found.findings] == [(cause, 0)]
        assert found.verdict().startswith("Recall is good (1.00), and no fault was found. Note")


@pytest.mark.parametrize(
    "factory", ["IVF32,Flat", "IVF32,PQ8x4np", "PQ8x4np", "HNSW4,SQ4", "IVF64_HNSW6,SQ4"]
)
def test_the_loss_is_split_as_brute_force_splits_it(factory):
    index = built(factory)
    quantizer, lists = getattr(index, "quantizer", None), getattr(index, "nlist", 0)
    if "_HNSW" in factory:
        index.nprobe, faiss.downcast_index(quantizer).hnsw.efSearch = 2, 1
    found, table = diagnose(index, POINTS), distances(QUERIES, index.reconstruct_n(0, N))

    def recall(rows):
        return row_recalls(POINTS, rows, 10, queries=QUERIES).mean()

    exhaustive = probed = recall(np.argsort(table, kind="stable")[:, :10])
    if lists:
        nearest = np.argsort(distances(QUERIES, quantizer.reconstruct_n(0, lists)))
        for number in range(lists):
            size = index.invlists.list_size(number)
            members = faiss.rev_swig_ptr(index.invlists.get_ids(number), size) if size else []
            table[np.ix_((nearest[:, : index.nprobe] != number).all(axis=1), members)] = np.inf
        rows = np.argsort(table)[:, :10]
        probed = recall(np.where(np.isfinite(np.sort(table)[:, :10]), rows, -1))
    now, losses = recall(index.search(QUERIES, 10)[1]), found.losses
    parts = losses.compression, losses.lists, losses.walk
    assert parts == pytest.approx((1 - exhaustive, exhaustive - probed, probed - now), abs=0.004)
    assert sum(parts) == pytest.approx(1 - found.recall.value)
    assert f"{100 * max(parts):.1f} to " in str(found)
    assert losses.table() in [part for part in found.describe() if isinstance(part, Table)]


def test_the_verdict_says_why_and_its_line_can_be_pasted():
    for index, setting in (
        (hnswlib_index(normal(3, N, 16), M=6, ef=10), "ef=10"),
        (built("IVF32,Flat", normal(3, N, 16)), "nprobe=1"),
        (built("IVF4,PQ8x4np,RFlat", normal(3, N, 16), nprobe=4), "k_factor=1"),
    ):
        found = diagnose(index, queries=normal(4, 200, 16))
        assert str(found).startswith(
            f"Recall is low ({found.recall.value:.2f}) because {setting} is too small. Raise "
        )
        _, line, promise = found.verdict().split("`")
        exec(line, {"index": index, "faiss": faiss})
        after = diagnose(index, queries=normal(4, 200, 16)).recall.value
        assert promise == f" gives {after:.2f}."
        assert after > 0.95


def test_a_function_with_settings_is_sent_to_tune():
    def search(queries, k, nprobe):
        return built("IVF64,Flat", nprobe=nprobe).search(queries, k)[1]

    found = diagnose(search, POINTS, settings={"nprobe": 1})
    assert "Give `tune` a `grid` of other settings, as only nprobe=1 was tried" in found.verdict()


def test_lists_that_are_between_two_and_three_times_too_long():
    points = normal(3, N, 4)
    index = built("IVF16,Flat", points, points + 0.75, nprobe=16)
    assert 2 < index.invlists.imbalance_factor() < 3
    assert causes(diagnose(index, queries=normal(4, 200, 4))) == ["unbalanced_lists"]


def test_a_weak_group_is_a_fault_though_the_mean_is_good():
    index = built("IVF20,Flat", nprobe=2)
    queries = np.vstack([np.tile(QUERIES, (5, 1)) + 0.1 * normal(3, 1000, 16), normal(4, 60, 16)])
    labels = ["usual"] * 1000 + ["central"] * 60
    found = diagnose(index, queries=queries, groups=labels)
    truth = row_recalls(POINTS, index.search(queries[1000:], 10)[1], 10, queries=queries[1000:])
    assert list(found.recall.groups) == ["central", "usual"]
    assert found.recall.groups["central"].value == pytest.approx(truth.mean())
    assert causes(found) == ["weak_groups"]
    assert "), but group 'central' gets only" in found.verdict()
    assert "index.nprobe = " in found.verdict()
    assert found.losses.lists == pytest.approx(1 - found.recall.value)
    assert not diagnose(index, queries=queries[:1000], groups=np.arange(1000) % 150).findings
