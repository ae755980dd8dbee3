"""A source that changes after wrapping is measured as it now is, or refused."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.neighbors import kneighbors_graph

import graphprop as gp
from graphprop_backends import hnswlib_adapter
from libraries import library
from reference import hnswlib_index, knn, normal, row_recalls

faiss, nx, pd = map(library, ["faiss", "networkx", "pandas"])

POINTS, OTHERS, QUERIES = normal(0, 300, 6), normal(1, 300, 6), normal(2, 50, 6)


def recall(graph, k=5):
    return gp.graph_recall(graph, k, samples=1000, rng=0, n_jobs=1).value


def assert_current(graph, *fresh, **options):
    assert recall(graph) == recall(other := gp.as_graph(*fresh, **options))
    assert (len(graph), graph.settings) == (len(other), other.settings)


HNSWLIB_CHANGES = {
    "delete": lambda index: [index.mark_deleted(label) for label in range(1, 300, 9)],
    "undelete": lambda index: [index.unmark_deleted(label) for label in range(0, 300, 9)],
    "move": lambda index: index.add_items(OTHERS[1:9], range(1, 9), num_threads=1),
    "grow": lambda index: (index.resize_index(400), index.add_items(QUERIES, range(300, 350))),
    "ef": lambda index: index.set_ef(77),
}


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("change", HNSWLIB_CHANGES)
def test_a_live_hnswlib_index(change, large, monkeypatch):
    if large:
        monkeypatch.setattr(hnswlib_adapter, "MOST_BYTES_COMPARED", 0)
    index = hnswlib_index(POINTS, "cosine")
    for label in range(0, 300, 9):
        index.mark_deleted(label)
    graph = gp.as_graph(index)
    assert not graph._adapter.has_changed()
    HNSWLIB_CHANGES[change](index)
    assert_current(graph, index)
    assert not graph._adapter.has_changed()


def test_chosen_settings_and_filters_outlast_a_change():
    index = hnswlib_index(POINTS)
    graph = gp.as_graph(index, allowed=iter(range(100))).with_settings(ef=33)
    index.mark_deleted(7)
    index.set_ef(5)
    assert_current(graph, index, allowed=range(100), settings={"ef": 33})
    assert len(graph) == 99


@pytest.mark.parametrize("factory", ["Flat", "HNSW8", "IVF4,Flat", "IDMap,SQ8", "SQ4,RFlat"])
def test_a_faiss_index_that_is_filled_again(factory):
    index = faiss.index_factory(6, factory)
    index.train(POINTS)
    graph = None
    for points in (POINTS, OTHERS, OTHERS[:200]):
        index.reset()
        ids = np.arange(len(points))
        index.add_with_ids(points, ids) if "IDMap" in factory else index.add(points)
        assert_current(graph := graph or gp.as_graph(index), index)
    index.reset()
    with pytest.raises(gp.InputError, match=r"has changed.*empty"):
        recall(graph)


def test_a_usearch_key_that_gets_another_vector():
    index = gp.build(POINTS, backend="usearch", n_jobs=1).source
    graph = gp.as_graph(index)
    index.remove(np.arange(100))
    index.add(np.arange(100), OTHERS[:100], threads=1)
    assert_current(graph, index)


def test_an_nmslib_index_that_is_built_again():
    index = gp.build(POINTS, backend="nmslib", n_jobs=1).source
    graph = gp.as_graph(index)
    index.addDataPointBatch(OTHERS, np.arange(300, 600))
    index.createIndex({"indexThreadQty": 1})
    assert_current(graph, index)


@pytest.mark.parametrize("hold", [np.array, np.asfortranarray, pd.DataFrame, np.ndarray.tolist])
def test_arrays_and_lists_that_are_written_to(hold):
    rows, points = hold(knn(POINTS, 5)), hold(POINTS.copy())
    graph = gp.as_graph(rows, points)
    assert recall(graph) == 1
    getattr(points, "iloc", points)[:] = OTHERS.tolist()
    truth = row_recalls(OTHERS, knn(POINTS, 5), 5).mean()
    assert recall(graph) == pytest.approx(truth)
    getattr(rows, "iloc", rows)[:] = np.column_stack([range(300), knn(OTHERS, 4)]).tolist()
    assert recall(graph, None) == 1


def test_links_follow_rows_that_are_written_to():
    rows = np.roll(np.arange(300), 1)[:, None].copy()
    graph = gp.as_graph(rows, POINTS)
    assert gp.diagnose(graph, rng=0).components == gp.diagnose(gp.as_graph(rows, POINTS)).components
    rows[:, 0] = np.arange(300) ^ 1
    assert not gp.check_connected(graph, rng=0).accepted


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
def test_a_sparse_graph_that_loses_edges(form):
    matrix = kneighbors_graph(POINTS, 5).asformat(form)
    graph = gp.as_graph(matrix, POINTS)
    matrix.data[::2] = 0
    matrix.eliminate_zeros()
    assert recall(graph) == pytest.approx(0.5)


def test_a_networkx_graph_whose_nodes_move_or_go():
    network = nx.DiGraph(kneighbors_graph(POINTS, 5))
    nx.set_node_attributes(network, dict(enumerate(POINTS)), "pos")
    graph = gp.as_graph(network)
    nx.set_node_attributes(network, dict(enumerate(OTHERS)), "pos")
    assert_current(graph, network)
    network.remove_node(3)
    assert_current(graph, network)


def test_an_anndata_whose_graph_is_replaced_live_or_on_disk(tmp_path):
    data = library("anndata").AnnData(POINTS)
    data.uns["neighbors"] = {"params": {"n_neighbors": 6, "metric": "euclidean"}}
    data.obsp["distances"] = kneighbors_graph(POINTS, 5, mode="distance")
    data.write_h5ad(tmp_path / "a.h5ad")
    graphs = gp.as_graph(data), gp.as_graph(tmp_path / "a.h5ad")
    halved = kneighbors_graph(POINTS, 5, mode="distance")
    halved.data[::2] = 0
    halved.eliminate_zeros()
    data.obsp["distances"] = halved
    data.write_h5ad(tmp_path / "a.h5ad")
    assert [recall(graph) for graph in graphs] == pytest.approx([0.5, 0.5])


def test_a_relative_path_outlasts_a_change_of_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gp.build(POINTS, backend="usearch").source.save("index")
    graph = gp.as_graph("index")
    monkeypatch.chdir("..")
    assert recall(graph) > 0.95


def overwrite_mapped_files():
    """Reading any of these mappings as it was would end the process."""
    large = normal(3, 3000, 6)
    savers = {"hnswlib": "save_index", "usearch": "save", "nmslib": "saveIndex"}
    for backend, saver in savers.items():
        getattr(gp.build(large, backend=backend, n_jobs=1).source, saver)("index")
        graph = gp.as_graph("index", metric="euclidean")
        gp.query_recall(graph, queries=QUERIES)
        getattr(gp.build(POINTS, backend=backend, n_jobs=1).source, saver)("index")
        assert_current(graph, "index", metric="euclidean")
        os.truncate("index", 100)
        with pytest.raises(gp.InputError, match="has changed"):
            recall(graph)
    np.save("rows.npy", knn(large, 5))
    np.save("points.npy", large)
    named = gp.as_graph("rows.npy", "points.npy")
    mapped = gp.as_graph(knn(large, 5), np.load("points.npy", mmap_mode="r")[:, :4])
    mended = gp.repair(named, rng=0).graph
    np.save("rows.npy", knn(POINTS, 5))
    np.save("points.npy", POINTS)
    assert (recall(named), len(named)) == (1, 300)
    for graph, message in [(mapped, "cut short"), (mended, "has changed")]:
        with pytest.raises(gp.InputError, match=message):
            recall(graph)


def test_files_that_are_overwritten_while_mapped(tmp_path):
    start = f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r}); "
    code = start + "import test_changed_sources as t; t.overwrite_mapped_files()"
    run = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
