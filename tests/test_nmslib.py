import gc
import struct
import tempfile

import numpy as np
import pytest

import graphprop as gp
from libraries import library
from reference import normal

nmslib = library("nmslib")

POINTS = normal(0, 400, 12)
QUERIES = normal(1, 100, 12)
FORMS = {
    "optimised": ("hnsw", {"M": 4}),
    "plain": ("hnsw", {"M": 4, "skip_optimized_index": 1}),
    "sw-graph": ("sw-graph", {"NN": 4}),
}
each_form = pytest.mark.parametrize("form", FORMS)


def make(form, points=POINTS, space="l2", ids=None, **options):
    method, defaults = FORMS[form]
    index = nmslib.init(space, method=method)
    index.addDataPointBatch(points, ids)
    index.createIndex({"efConstruction": 30, "indexThreadQty": 1, **defaults, **options})
    return index


def saved(index, folder):
    index.saveIndex(str(folder / "index"), save_data=True)
    return folder / "index"


def loaded(path, form, space="l2"):
    index = nmslib.init(space, method=FORMS[form][0])
    index.loadIndex(str(path), load_data=True)
    return index


@each_form
def test_the_largest_ef_takes_no_more_memory_than_the_index(form):
    graph = gp.as_graph(make(form), settings={"ef": 2**31 - 1})
    assert gp.query_recall(graph, queries=QUERIES).value > 0.99


@each_form
def test_only_hnsw_has_a_hierarchy(form):
    layers = gp.as_graph(make(form, **({} if form == "sw-graph" else {"post": 2}))).layers
    assert (len(layers.layers) > 1) == (layers.entry is not None) == (form != "sw-graph")


@pytest.mark.parametrize("method", ["hnsw", "sw-graph"])
@pytest.mark.parametrize("n", [2, 400])
def test_build(method, n):
    graph = gp.build(POINTS[:n].astype(np.float64), backend="nmslib", method=method, ef=400)
    assert f"method='{method}'" in repr(graph.source)
    assert gp.graph_recall(graph, 1, samples=n).value > 0.99


def test_the_private_copy_is_removed(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    graph = gp.as_graph(make("plain"))
    assert len(list(tmp_path.iterdir())) == 1
    del graph
    gc.collect()
    assert not list(tmp_path.iterdir())


@each_form
def test_damaged_files_are_refused_or_safe(form, tmp_path):
    path = saved(make(form, POINTS[:30]), tmp_path)
    rng, refused = np.random.default_rng(0), 0
    for target in [path] if form == "optimised" else [path, tmp_path / "index.dat"]:
        good = target.read_bytes()
        for data in (*(good[:size] for size in range(1, len(good), 123)), good + bytes(4)):
            target.write_bytes(data)
            with pytest.raises(gp.InputError, match=r"truncated|corrupt"):
                gp.as_graph(path, metric="euclidean")
        for at in [*range(80), *rng.integers(len(good), size=40)]:
            target.write_bytes(
                good[:at] + bytes([good[at] ^ 1 << rng.integers(8)]) + good[at + 1 :]
            )
            try:
                assert gp.as_graph(path, metric="euclidean").search(QUERIES, 5, 1).max() < 30
            except gp.InputError:
                refused += 1
        target.write_bytes(good)
    assert refused > 50


def test_claims_beyond_the_file_are_refused(tmp_path):
    path = saved(make("optimised"), tmp_path)
    good, huge = path.read_bytes(), struct.pack("<I", 2**32 - 1)
    count_at = 68 + 16 + 4 * 12
    cases = {
        4: "do not fit",
        36: "entry point",
        count_at: "more links",
        count_at + 4: "out of range",
    }
    for at, message in cases.items():
        path.write_bytes(good[:at] + huge + good[at + 4 :])
        with pytest.raises(gp.InputError, match=message):
            gp.as_graph(path)


def test_what_cannot_be_read_says_why(tmp_path):
    def refused(message, source, **options):
        with pytest.raises(gp.InputError, match=message):
            gp.check_knn(gp.as_graph(source, **options))

    refused("not built yet", nmslib.init("l2"))
    refused("method must be one of", nmslib.init("l2", method="vptree"))
    refused(
        "space must be one of", nmslib.init("l2_sparse", data_type=nmslib.DataType.SPARSE_VECTOR)
    )
    refused("ids must differ", make("optimised", ids=np.arange(400) // 2))
    refused("filter", make("optimised"), allowed=range(100))
    refused("pass the file", loaded(saved(make("optimised"), tmp_path), "optimised"))
    path = saved(make("sw-graph"), tmp_path)
    refused("records no metric", path)
    (tmp_path / "index.dat").unlink()
    refused("save_data=True", path, metric="euclidean")
    with pytest.raises(gp.InputError, match="queries have 3 columns"):
        gp.query_recall(make("plain"), queries=QUERIES[:, :3])
