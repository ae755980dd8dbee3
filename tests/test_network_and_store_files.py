"""Edge lists, GraphML and HDF5 are read as what they hold, with nothing invented."""

import numpy as np
import pytest
from click.testing import CliRunner

import graphprop as gp
from graphprop.cli import main
from libraries import library
from reference import knn, normal

h5py, nx = library("h5py"), library("networkx")

POINTS = normal(0, 60, 3)
ROWS = knn(POINTS, 4)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def recall(*args, **options):
    return gp.graph_recall(gp.as_graph(*args, **options), 4, samples=60).value


def edge_list(numbers, rows=ROWS):
    edges = np.column_stack([np.repeat(numbers, rows.shape[1]), numbers[rows].ravel()])
    np.savetxt("g.edgelist", np.random.default_rng(0).permutation(edges), "%d")
    return "g.edgelist"


@pytest.mark.parametrize("numbers", [range(60), range(1, 61), range(0, 120, 2), range(9, 69)])
def test_an_edge_list_has_only_the_nodes_that_it_names(numbers):
    ring = edge_list(np.array(numbers), np.roll(np.arange(60), 1)[:, None])
    assert len(gp.as_graph(ring)) == 60
    assert gp.check_connected(ring, rng=0).accepted
    assert recall(edge_list(np.array(numbers)), POINTS, ids=numbers) == 1


def test_node_numbers_are_matched_to_rows_or_refused():
    assert recall(edge_list(np.arange(1, 61)), POINTS) == 1
    lonely = np.vstack([[[50, 50, 50]], POINTS])  # numbered from 0, and node 0 has no edge
    assert recall(edge_list(np.arange(1, 61)), lonely) == pytest.approx(60 / 61, abs=0.02)
    assert len(gp.as_graph("g.edgelist", lonely)) == 61
    with pytest.raises(gp.InputError, match="number them from 0"):
        recall(edge_list(np.arange(2, 62)), POINTS)


def test_a_mended_graphml_file_keeps_its_attributes_and_gains_none():
    network = nx.cycle_graph(60, nx.DiGraph)
    for node, (x, y, z) in enumerate(POINTS.tolist()):
        network.add_node(node, x=x, y=y, z=z, pos="noun")
    nx.write_graphml(network, "in.graphml")
    line = "repair in.graphml --key x,y,z -k 4 --target 1 -o out.graphml"
    assert CliRunner().invoke(main, line.split()).exit_code == 0
    before, after = nx.read_graphml("in.graphml"), nx.read_graphml("out.graphml")
    assert (dict(after.nodes), after.graph) == (dict(before.nodes), before.graph)
    assert recall("out.graphml", key="x,y,z") == 1


@pytest.mark.parametrize("fault", [None, "file", "dataset", "unwritten", "unmapped", "short"])
def test_a_virtual_dataset_needs_all_of_its_sources(fault, tmp_path):
    (folder := tmp_path / "parts").mkdir()
    layout = h5py.VirtualLayout(POINTS.shape, "f4")
    for name, rows in [("a.h5", slice(30)), ("b.h5", slice(30, 60))]:
        wrong = fault if name == "b.h5" else None
        with h5py.File(folder / ("other.h5" if wrong == "file" else name), "w") as file:
            data = POINTS[rows][: 20 if wrong == "short" else 30]
            part = file.create_dataset("y" if wrong == "dataset" else "x", data.shape, "f4")
            if wrong != "unwritten":
                part[:] = data
        if wrong != "unmapped":
            layout[rows] = h5py.VirtualSource(name, "x", shape=(30, 3))
    with h5py.File(folder / "all.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
    with h5py.File(folder / "all.h5") as file:
        for points in (folder / "all.h5", file["x"]):
            if fault is None:
                assert recall(ROWS, points) == 1
                continue
            with pytest.raises(gp.InputError, match="lacks data"):
                recall(ROWS, points)


@pytest.mark.parametrize(
    ("distance", "metric"), [("cosine",) * 2, ("normalized", "cosine"), ("ip", "inner_product")]
)
def test_the_metrics_of_vibe_sets(distance, metric):
    with h5py.File("set.hdf5", "w") as file:
        file["train"], file["test"], file.attrs["distance"] = POINTS, POINTS[:2], distance
    assert gp.as_graph(ROWS, "set.hdf5").metric == metric
