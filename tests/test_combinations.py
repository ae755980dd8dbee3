"""Diagnosis and repair give one answer, however the points are held."""

import anndata
import dask.array
import numpy as np
import pytest
import scipy.sparse
from click.testing import CliRunner
from sklearn.neighbors import kneighbors_graph

import graphprop as gp
from graphprop.cli import main
from reference import damaged, distances, hnswlib_index, normal, row_recalls

POINTS = normal(0, 400, 6)
POINTS[:3] = 0
ROWS = damaged(POINTS, 5, 0.3)
HOLDERS = {
    "sparse": {"points": scipy.sparse.csr_array(POINTS)},
    "dask": {"points": dask.array.from_array(POINTS, chunks=(150, 6))},
    "precomputed": {"points": distances(POINTS, POINTS), "metric": "precomputed"},
    "callable": {"points": POINTS, "metric": lambda a, b: np.linalg.norm(a - b)},
}


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.usefixtures("always_walk")
def test_stored_rows(holder):
    graph = gp.as_graph(ROWS, **HOLDERS[holder])
    found, plain = gp.diagnose(graph, rng=0), gp.diagnose(gp.as_graph(ROWS, POINTS), rng=0)
    assert found.recall.value == plain.recall.value
    assert [one.cause for one in found.findings] == [one.cause for one in plain.findings]
    if holder != "precomputed":
        assert found.duplicate_groups == (found.zero_vectors,) == ((0, 1, 2),)
    assert row_recalls(POINTS, gp.repair(graph, rng=0).repaired, 5).mean() >= 0.99


@pytest.mark.parametrize("holder", ["sparse", "dask"])
def test_an_index(holder):
    index = hnswlib_index(POINTS, M=2, ef_construction=4)
    graph = gp.as_graph(index, **HOLDERS[holder])
    assert gp.query_recall(graph, rng=0).value == pytest.approx(gp.query_recall(index, rng=0).value)
    assert gp.diagnose(graph, rng=0).unreachable == gp.diagnose(index, rng=0).unreachable != ()
    assert gp.repair(graph, rng=0).unreachable_after == 0


def test_anndata_is_mended_as_an_array_of_names():
    data = anndata.AnnData(POINTS)
    edges = kneighbors_graph(POINTS + normal(1, 400, 6) / 2, 5)
    data.obsp["distances"] = edges.multiply(
        np.linalg.norm(POINTS[:, None] - POINTS, axis=2)
    ).tocsr()
    data.uns["neighbors"] = {"params": {"n_neighbors": 6, "metric": "euclidean", "use_rep": "X"}}
    assert gp.diagnose(data).findings
    repaired = gp.as_graph(gp.repair(data).repaired, POINTS, ids=data.obs_names)
    assert gp.graph_recall(repaired).value == 1 > gp.graph_recall(data).value


def test_an_index_that_cannot_tell_its_setting():
    graph = gp.as_graph(gp.build(normal(0, 2000, 30), backend="nmslib", M=6, ef=10).source)
    assert "as it stands" in str(gp.diagnose(graph, rng=0).findings[0])
    assert gp.tune(graph, target=0.8, queries=normal(1, 300, 30), rng=0).settings["ef"] > 10


def test_the_repair_command_writes_what_it_can_read_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x", POINTS)
    np.savetxt("rows.csv", ROWS, "%d", ",")
    scipy.sparse.save_npz("rows.npz", kneighbors_graph(POINTS[::-1], 5))
    np.savetxt("rows.edgelist", [(i, j) for i, row in enumerate(ROWS) for j in row], "%d")
    for source, output in [("csv", "npy"), ("npz", "npz"), ("edgelist", "graphml")]:
        for line in (
            f"repair rows.{source} -o new.{output}",
            f"check new.{output} --min-recall .98",
        ):
            result = CliRunner().invoke(main, f"{line} --points x.npy -k 5".split())
            assert result.exit_code == 0, result.output
    assert row_recalls(POINTS, np.load("new.npy"), 5).min() == 1


def test_the_same_columns_in_another_order_are_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, header in [("x", "a,b,c,d,e,f"), ("q", "b,a,c,d,e,f")]:
        np.savetxt(f"{name}.csv", POINTS, delimiter=",", header=header, comments="")
    np.save("y", POINTS[:, 0] > 0)
    hnswlib_index(POINTS).save_index("index")
    CliRunner().invoke(main, ["fit", "x.csv", "y.npy", "-o", "model"])
    for line in ("predict model", "check index --metric euclidean --points x.csv --queries"):
        assert CliRunner().invoke(main, f"{line} x.csv".split()).exit_code == 0
        assert "another order" in CliRunner().invoke(main, f"{line} q.csv".split()).stderr
