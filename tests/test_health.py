import json

import faiss
import networkx as nx
import numpy as np
import pytest
from sklearn.neighbors import kneighbors_graph
from usearch.index import Index

import faults
import graphprop as gp
from reference import damaged, distances, hnswlib_index, knn, normal, row_recalls

CAUSES = [
    "low_search_effort",
    "unreachable",
    "duplicates",
    "deletions",
    "unequal_norms",
    "storage_precision",
    "cancellation",
    "filter",
    "short_rows",
    "metric_mismatch",
    "disconnected",
]
SIDE_EFFECTS = {"low_search_effort", "unreachable", "short_rows", "disconnected"}


def causes(*args, **options):
    return [finding.cause for finding in gp.diagnose(*args, rng=0, **options).findings]


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("cause", CAUSES)
def test_each_fault_comes_first_and_no_other_is_blamed(cause, seed):
    found = gp.diagnose(getattr(faults, cause)(seed), 10, rng=seed)
    named = [finding.cause for finding in found.findings]
    assert named[0] == cause
    assert set(named[1:]) <= SIDE_EFFECTS | ({"duplicates"} if cause == "short_rows" else set())
    assert all(finding.evidence and finding.advice for finding in found.findings)
    assert cause in str(found)
    json.dumps(found.to_dict(), allow_nan=False)


@pytest.mark.parametrize("seed", range(3))
def test_healthy_graphs_get_no_finding(seed, tmp_path):
    points = normal(seed, 2000, 8)
    repeated = np.vstack([points, points[:100]])
    faults.healthy(seed).save_index(str(tmp_path / "index"))
    for graph in (
        faults.healthy(seed),
        gp.as_graph(tmp_path / "index", metric="euclidean", settings={"ef": 60}),
        hnswlib_index(repeated + 1000, M=16, ef_construction=100, ef=60),
        hnswlib_index(points, "cosine", M=16, ef_construction=100, ef=60),
        gp.as_graph(faults.faiss_hnsw(points, ef=64), points),
        gp.build(points, backend="faiss", factory="SQ8"),
        gp.as_graph(knn(repeated, 10), repeated),
    ):
        found = gp.diagnose(graph, rng=0)
        if found.unreachable:  # even a good build can strand a point, and then that is all it says
            lost, view = found.unreachable[0], gp.as_graph(graph, settings={"ef": 3000})
            assert lost not in view.search(view.space.vectors(np.array([lost])), 50, 1)
        assert [one.cause for one in found.findings] == ["unreachable"][: len(found.unreachable)]


def test_exact_clusters_have_nothing_to_repair():
    points = (9 * normal(0, 5, 8))[np.arange(1000) % 5] + normal(1, 1000, 8)
    found = gp.diagnose(gp.as_graph(kneighbors_graph(points, 10), points))
    assert (found.components, found.component_sizes, found.recall.value) == (5, (200,) * 5, 1)
    assert [finding.cause for finding in found.findings] == ["disconnected"]
    assert "nothing to repair" in found.findings[0].advice


def test_unreachable_ids_are_those_that_no_search_returns():
    index = faults.duplicates(0)
    found = gp.diagnose(index, rng=0)
    returned = gp.as_graph(index, settings={"ef": 2500}).search(normal(0, 20, 28), 2500, 1)
    assert set(found.unreachable) == set(range(2500)) - set(returned.ravel().tolist()) != set()
    assert found.duplicate_groups == (found.zero_vectors,)
    assert len(found.zero_vectors) == 140


def test_structure_is_exact_and_needs_no_coordinates():
    network = nx.gnm_random_graph(300, 330, seed=0, directed=True)
    network = nx.relabel_nodes(network, lambda node: f"n{node}")
    found = gp.diagnose(network)
    sizes = sorted(map(len, nx.weakly_connected_components(network)), reverse=True)
    assert (found.recall, found.components, found.component_sizes) == (
        None,
        len(sizes),
        tuple(sizes),
    )
    assert found.out_degrees.counts == tuple(np.bincount([d for _, d in network.out_degree]))
    assert found.in_degrees.maximum == found.hubs[0][1] == network.in_degree[found.hubs[0][0]]


def test_faults_behind_a_callable_and_a_file(tmp_path):
    index = faults.cancellation(0)
    points = index.reconstruct_n(0, index.ntotal)
    graph = gp.as_graph(lambda q, k: index.search(q, k)[1], points, metric="euclidean")
    assert causes(graph)[0] == "cancellation"
    hnswlib_index(normal(0, 2000, 8) + 2).save_index(str(tmp_path / "index"))
    assert causes(gp.as_graph(tmp_path / "index", metric="inner_product"))[0] == "metric_mismatch"


def test_a_carelessly_built_graph_is_not_called_healthy_nor_blamed_on_a_search():
    points = normal(0, 1000, 6)
    (finding,) = gp.diagnose(gp.as_graph(damaged(points, 10, 0.3), points), rng=0).findings
    assert finding.cause == "unexplained"
    assert "duplicates" in finding.evidence["ruled_out"]
    assert "cosine" in finding.summary
    assert "repair" in finding.advice
    assert "effort" not in str(finding)


def brute_force(points, first=0):
    return lambda queries, k: np.argsort(distances(queries, points))[:, first : first + k]


def test_effort_is_blamed_only_if_more_of_it_helps():
    points, queries = normal(0, 1000, 6), normal(1, 300, 6)
    warped = points * [1, 1, 1, 1, 1, 3]
    lists = gp.build(warped, backend="faiss", factory="IVF4,Flat").with_settings(nprobe=4)
    assert "low_search_effort" not in causes(
        gp.as_graph(lists.source, points, settings={"nprobe": 4}), queries=queries
    )
    graph = gp.as_graph(brute_force(points, 3), points, metric="euclidean")
    (finding,) = gp.diagnose(graph, queries=queries, rng=0).findings
    assert finding.cause == "unexplained"
    assert not any(word in finding.advice for word in ("links", "repair", "Raise"))


@pytest.mark.parametrize("queries", [None, normal(1, 400, 6)])
@pytest.mark.parametrize("forbidden", [10, 700])
def test_a_leak_is_the_only_finding_however_small(forbidden, queries):
    points = normal(0, 1000, 6)
    options = {"metric": "euclidean", "allowed": range(forbidden, 1000)}
    found = gp.diagnose(gp.as_graph(brute_force(points), points, **options), queries=queries, rng=0)
    assert [finding.cause for finding in found.findings] == ["filter_leak"]
    assert found.findings[0].evidence["leaked"] == found.recall.leaked > 0


def test_what_was_not_measured_is_not_called_healthy():
    points, queries = normal(0, 1000, 6), normal(1, 400, 6)
    exact = gp.as_graph(brute_force(points), points, metric="euclidean")
    rounded = gp.build(points, backend="faiss", factory="SQ4").source
    good = "Recall is good (1.00), and no fault was found."
    assert gp.diagnose(exact, queries=queries).verdict() == good
    for found, remedy in [
        (gp.diagnose(exact), "give `queries`"),
        (gp.diagnose(exact, queries=queries[:9]), "give more queries"),
        (gp.diagnose(rounded, queries=queries), "original `points`"),
    ]:
        assert found.verdict().startswith("Undecided")
        assert remedy in found.undecided


def test_a_wide_estimate_is_no_evidence_of_low_recall():
    points = normal(0, 100, 16)[np.arange(3400) % 100] + 0.005 * normal(1, 3400, 16)
    index = hnswlib_index(points[:3000], M=8, ef=20)
    found = index.knn_query(points[3000:], 10)[0]
    assert row_recalls(points[:3000], found, 10, queries=points[3000:]).mean() > 0.95
    diagnosis = gp.diagnose(index, rng=0)
    assert diagnosis.recall.value < 0.9
    assert {finding.cause for finding in diagnosis.findings} <= {"unreachable"}
    assert "undecided: recall could be as low as" in diagnosis.verdict().lower()


def test_repair_is_advised_only_where_it_works():
    index = Index(ndim=28, metric="l2sq", dtype="f32", connectivity=3)
    index.add(np.arange(1500), normal(0, 1500, 28), threads=1)
    found = gp.diagnose(index, queries=normal(1, 100, 28), rng=0)
    assert found.unreachable
    assert "repair" not in str(found)


CLOUD = normal(0, 7000, 20)
POINTS, QUERIES = CLOUD[:4000], CLOUD[4000:]


@pytest.mark.parametrize("given", [True, False])
@pytest.mark.parametrize(("factory", "name"), [("HNSW16", "ef"), ("IVF64,Flat", "nprobe")])
def test_tune_finds_nearly_the_cheapest_setting(factory, name, given):
    graph = gp.build(POINTS, backend="faiss", factory=factory)
    tuned = gp.tune(graph, target=0.9, queries=QUERIES[:2000] if given else None, rng=0)
    value = tuned.settings[name]

    def recall(value):
        found = graph.with_settings(**{name: value}).search(QUERIES[2000:], 10, 1)
        return row_recalls(POINTS, graph.ids.of(found), 10, queries=QUERIES[2000:]).mean()

    assert recall(int(value / 1.5)) < 0.9 <= min(recall(value), tuned.recall.low)
    assert value in [point.setting for point in tuned.curve]
    assert tuned
    assert f"{name}={value}" in str(tuned)
    assert ("95% confidence" in str(tuned), "estimated" in str(tuned)) == (given, not given)
    failed = [point.setting for point in tuned.curve if point.setting < value]
    assert not failed or value <= max(1.1 * max(failed), max(failed) + 1)


def test_tune_pynndescents_epsilon():
    graph = gp.build(POINTS, backend="pynndescent", n_neighbors=15, rng=0)
    tuned = gp.tune(graph, target=0.95, queries=QUERIES[:600], rng=0)
    assert 0 < tuned.settings["epsilon"] < 0.5
    assert tuned.recall.low >= 0.95


def test_tune_says_why_no_setting_will_do():
    index = faiss.index_factory(20, "IVF8,PQ4x4")
    index.train(POINTS)
    index.add(POINTS)
    tuned = gp.tune(gp.as_graph(index, POINTS), rng=0)
    assert (tuned.settings, tuned.reached, bool(tuned)) == (None, False, False)
    assert "storage_precision" in tuned.reason
    assert "give more queries" in gp.tune(faults.healthy(0), queries=normal(5, 9, 8)).reason
    with pytest.raises(ValueError, match="no search to tune"):
        gp.tune(faults.disconnected(0))
    for fixed in (
        faults.cancellation(0),
        gp.as_graph(brute_force(POINTS), POINTS, metric="euclidean"),
    ):
        with pytest.raises(ValueError, match="nothing to vary"):
            gp.tune(fixed)


def test_tune_asks_for_queries_if_an_estimate_cannot_show_the_target():
    tuned = gp.tune(hnswlib_index(normal(0, 300, 8)), target=0.999, rng=0)
    assert not tuned
    assert "give `queries`" in tuned.reason
    assert "confidence" not in str(tuned)


def test_assert_recall_explains_itself():
    assert gp.testing.assert_recall(faults.healthy(0)).kind == "query"
    with pytest.raises(AssertionError, match=r"(?s)below 0.95.*low_search_effort.*Raise ef.*lacks"):
        gp.testing.assert_recall(faults.low_search_effort(0))
    with pytest.raises(AssertionError, match="undecided"):
        gp.testing.assert_recall(faults.healthy(0), queries=normal(5, 9, 8))
