"""The conformance suite fails faulty adapters, in the check that is meant to."""

import numpy as np
import pytest

import faulty_adapters
from faulty_adapters import FAULTS
from graphprop.graph import registry
from graphprop.testing import check_adapter
from libraries import library
from reference import distances, hnswlib_index, knn, normal

POINTS = normal(0, 400, 16)
IDS = np.random.default_rng(0).permutation(400) * 3 + 1000
LIVE = np.arange(400) % 4 > 0


@pytest.fixture
def installed(tmp_path, monkeypatch):
    metadata = tmp_path / "faulty-1.dist-info"
    metadata.mkdir()
    entries = [f"{name} = faulty_adapters:{name}" for name in FAULTS]
    entries.append("alias = graphprop_backends.hnswlib_adapter:HnswlibAdapter")
    (metadata / "entry_points.txt").write_text("\n".join(["[graphprop.backends]", *entries]))
    monkeypatch.syspath_prepend(tmp_path)
    registry.installed.cache_clear()
    yield
    registry.installed.cache_clear()


def check_index(backend, path=None):
    index = hnswlib_index(POINTS, ids=IDS, M=4)
    for label in IDS[~LIVE]:
        index.mark_deleted(label)
    if path is not None:
        index.save_index(str(path))
    return check_adapter(
        path or index,
        POINTS[LIVE],
        ids=IDS[LIVE],
        backend=backend,
        search=lambda queries, k: index.knn_query(queries, k)[0],
    )


def check_network(backend):
    rows = knn(POINTS, 6)
    graph = library("networkx").DiGraph()
    graph.add_nodes_from(range(400))
    graph.add_edges_from((i, j) for i, row in enumerate(rows.tolist()) for j in row)
    return check_adapter(
        graph, POINTS, backend=backend, neighbors=rows, fingerprint=lambda g: list(g.edges)
    )


def test_the_same_sources_pass_without_a_fault(tmp_path):
    assert "adjacent" in check_network("networkx").passed
    assert "truncation" in check_index("hnswlib", tmp_path / "index").passed
    assert str(check_index("hnswlib")).endswith("Not offered: neighbors, adjacent, truncation.")


@pytest.mark.usefixtures("installed")
@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_named(name, tmp_path):
    check, message = FAULTS[name]
    of_networks = getattr(faulty_adapters, name).library == "networkx"
    path = tmp_path / "index" if check == "truncation" else None
    with pytest.raises(AssertionError, match=f"- {check}: .*{message}"):
        check_network(name) if of_networks else check_index(name, path)


@pytest.mark.usefixtures("installed")
def test_the_name_must_be_the_entry_points():
    with pytest.raises(AssertionError, match="its name is 'hnswlib', but its entry point's"):
        check_index("alias")


def test_a_random_search_must_be_declared():
    rng = np.random.default_rng(0)

    def search(queries, k):
        found = distances(queries, POINTS).argsort(axis=1)[:, :k]
        found[rng.random(len(found)) < 0.1, -1] = -1
        return found

    with pytest.raises(AssertionError, match="other results"):
        check_adapter(search, POINTS, fingerprint=id)
    assert "threads" in check_adapter(search, POINTS, fingerprint=id, repeatable=False).passed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"points": POINTS[:20]}, "from 100 to 5,000 points"),
        ({"ids": IDS[:-1]}, "399 ids for 400 points"),
        ({"metric": "precomputed"}, "need coordinates"),
        ({"min_recall": 95}, "min_recall must be in"),
        ({"backend": "nothing"}, "backend must be one of"),
        ({"source": "no/such/file"}, "does not exist"),
        ({"source": lambda queries, k: []}, "pass `fingerprint`"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        check_adapter(**{"source": knn(POINTS, 5), "points": POINTS, **options})
