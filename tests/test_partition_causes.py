"""The diagnosis of a source whose searches each keep to one tenant."""

import numpy as np
import pytest
from test_causes import POINTS, QUERIES, N, built, causes, diagnose

import graphprop as gp
from reference import distances, hnswlib_index, knn

TENANTS = np.array(["one", *["few"] * 3, *np.random.default_rng(5).choice(list("abcdef"), N - 4)])
ASKING = np.resize(np.unique(TENANTS), len(QUERIES))


def exact_search(metric="euclidean"):
    def search(queries, k, partition):
        members = np.flatnonzero(partition == TENANTS)
        return members[np.argsort(distances(queries, POINTS[members], metric))[:, :k]].tolist()

    return search


def exact_rows():
    table = np.where(TENANTS[:, None] == TENANTS, distances(POINTS, POINTS), np.inf)
    np.fill_diagonal(table, np.inf)
    return np.where(np.isfinite(np.sort(table)[:, :10]), np.argsort(table)[:, :10], -1)


def filtered_afterwards(queries, k, partition):
    rows = np.argsort(distances(queries, POINTS))[:, : 2 * k]
    return [row[TENANTS[row] == partition][:k].tolist() for row in rows]


def by_tenant(source, asked=True):
    queries, groups = (QUERIES, ASKING) if asked else (None, None)
    return diagnose(source, POINTS, queries, groups, partition=TENANTS)


def test_small_tenants_and_separate_parts_are_no_fault():
    index = hnswlib_index(POINTS, M=12, ef=60)
    for deleted in range(10, 100):
        index.mark_deleted(deleted)
    for source in (exact_search(), built("Flat"), index):
        assert not by_tenant(source).findings
    for source in (exact_rows(), built("Flat")):
        found = by_tenant(source, asked=False)
        assert not found.findings
        assert set(found.recall.groups) == set(TENANTS)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: exact_search("cosine"), "metric_mismatch"),
        (lambda: filtered_afterwards, "filter"),
        (lambda: lambda queries, k, partition: built("Flat").search(queries, k)[1], "filter_leak"),
        (lambda: built("IVF4,PQ4x4np", nprobe=4), "storage_precision"),
        (lambda: built("IVF4,PQ4x4np,RFlat", nprobe=4), "low_search_effort"),
        (lambda: built("Flat", np.roll(POINTS, 1, axis=0)), "id_mismatch"),
    ],
)
def test_the_cause_is_found_within_partitions(make, cause):
    assert causes(by_tenant(make()))[0] == cause


def test_each_tenants_recall_is_that_of_brute_force_and_the_remedy_works():
    index = built("IVF32,Flat", nprobe=2)
    found = by_tenant(index)
    probed = index.quantizer.search(QUERIES, 2)[1]
    lists = index.quantizer.search(POINTS, 1)[1][:, 0]
    for tenant, result in found.recall.groups.items():
        truth = exact_search()(QUERIES[tenant == ASKING], 10, tenant)
        pairs = zip(truth, probed[tenant == ASKING], strict=True)
        assert result.value == pytest.approx(np.mean([np.isin(lists[a], b) for a, b in pairs]))
    assert "belong to other partitions" in found.verdict()
    exec(found.verdict().split("`")[1], {"index": index})
    assert by_tenant(index).recall.value > 0.95


def test_stored_rows_are_not_sent_to_repair_which_refuses_them():
    rows = exact_rows()
    rows[TENANTS == "c", 5:] = -1
    found = by_tenant(rows, asked=False)
    assert causes(found)[:2] == ["weak_groups", "short_rows"]
    assert found.findings[1].evidence["count"] == (TENANTS == "c").sum()
    assert "repair" not in str(found)
    assert "ids from other partitions" in by_tenant(knn(POINTS, 10), asked=False).verdict()


def test_tune_says_why_within_partitions():
    graph = gp.as_graph(built("IVF4,PQ4x4np"), POINTS, partition=TENANTS)
    assert "storage_precision" in gp.tune(graph, queries=QUERIES, groups=ASKING, rng=0).reason
