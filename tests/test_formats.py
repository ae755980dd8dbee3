"""Every format gives the array that was saved, or a message that names the cause."""

import json
import tracemalloc
import zipfile
from io import BytesIO

import h5py
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import writers
import zarr
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.neighbors import kneighbors_graph

import graphprop as gp
from graphprop._core.points.paging import is_mapped
from graphprop.cli import main
from graphprop.formats import npy, read_labels, read_neighbors, read_vectors
from reference import damaged, hnswlib_index, knn, normal, row_recalls

POINTS = normal(0, 200, 6)
ROWS = damaged(POINTS, 5, 0.2).astype(np.int32)
TRUTH = pytest.approx(row_recalls(POINTS, ROWS, 5).mean())


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def recall(source, points=None, k=None, **options):
    return gp.graph_recall(gp.as_graph(source, points, **options), k, samples=200).value


def run(line):
    return CliRunner().invoke(main, line.split())


def text_file(content, name="a.csv"):
    with open(name, "wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
    return name


@pytest.mark.parametrize("name", writers.FLOATS)
def test_points(name, tmp_path):
    writers.FLOATS[name](tmp_path / name, POINTS)
    assert np.array_equal(np.asarray(read_vectors(name)[...], np.float32), POINTS)
    assert recall(ROWS, name) == TRUTH


@pytest.mark.parametrize("name", writers.INTEGERS)
def test_neighbors(name, tmp_path):
    writers.INTEGERS[name](tmp_path / name, ROWS)
    assert np.array_equal(read_neighbors(name), ROWS)
    assert recall(name, POINTS) == TRUTH


@pytest.mark.parametrize(
    ("name", "write", "dtype"),
    [
        ("a.bvecs", writers.vecs, "u1"),
        ("a.u8bin", writers.big_ann, "u1"),
        ("a.i8bin", writers.big_ann, "i1"),
        ("a.fvecs", writers.vecs, "f4"),
        ("a.h5", writers.hdf5, "f2"),
        ("a.npz", np.savez, "f8"),
    ],
)
def test_what_can_be_mapped_is(name, write, dtype, tmp_path, monkeypatch):
    monkeypatch.setattr(npy, "SMALLEST_MAPPED_BYTES", 0)
    saved = np.random.default_rng(0).integers(-128, 128, (30, 7)).astype(dtype)
    write(tmp_path / name, saved)
    read = read_vectors(name)
    assert (is_mapped(read), read.dtype, read.tolist()) == (True, saved.dtype, saved.tolist())


def test_a_ground_truth_file_has_distances_after_its_ids(tmp_path):
    writers.big_ann(tmp_path / "a.ibin", ROWS)
    text_file((tmp_path / "a.ibin").read_bytes() + ROWS.astype("f4").tobytes(), "a.ibin")
    assert np.array_equal(read_neighbors("a.ibin"), ROWS)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_sparse_npz(layout):
    scipy.sparse.save_npz("g.npz", kneighbors_graph(POINTS, 4).asformat(layout))
    scipy.sparse.save_npz("x.npz", scipy.sparse.csr_array(POINTS).asformat(layout))
    assert (recall("g.npz", "x.npz"), recall(ROWS, "x.npz")) == (1, TRUTH)


def test_several_arrays_need_a_key():
    np.savez("a.npz", base=POINTS, other=POINTS[::-1], ids=ROWS, far=ROWS[::-1])
    with pytest.raises(
        ValueError, match=r"points_key \(--points-key\): 'base' \(200, 6\), 'other'"
    ):
        recall(ROWS, "a.npz")
    with pytest.raises(ValueError, match=r"key \(--key\): 'ids' \(200, 5\), 'far'"):
        recall("a.npz", POINTS)
    with pytest.raises(ValueError, match="no array 'nothing'; it has 'base'"):
        recall(ROWS, "a.npz", points_key="nothing")
    report = run("check a.npz --key ids --points a.npz --points-key base --json").stdout
    assert json.loads(report)["graph_recall"]["value"] == TRUTH


def test_ann_benchmarks_brings_its_metric_and_queries():
    queries, index = normal(1, 60, 6), hnswlib_index(POINTS, "cosine", M=2, ef_construction=4)
    writers.ann_benchmarks("set.hdf5", POINTS, queries, "angular")
    index.save_index("index.bin")
    truth = row_recalls(POINTS, index.knn_query(queries, 10)[0], 10, "cosine", queries).mean()
    report = json.loads(run("check index.bin --points set.hdf5 --json").stdout)
    assert report["graph"]["metric"] == "cosine"
    assert report["query_recall"]["value"] == pytest.approx(truth)
    assert gp.query_recall(index, queries="set.hdf5").value == pytest.approx(truth)
    assert recall(knn(POINTS, 5, "cosine"), "set.hdf5") == 1
    assert np.array_equal(gp.exact_neighbors("set.hdf5", None, 5)[0], knn(POINTS, 5, "cosine"))
    chosen = run("check index.bin --points set.hdf5 --queries set.hdf5 --queries-key train --json")
    assert json.loads(chosen.stdout)["query_recall"]["samples"] == 200
    with pytest.raises(ValueError, match="belong to its test queries"):
        recall("set.hdf5", POINTS)
    writers.ann_benchmarks("other.hdf5", POINTS, queries, "jaccard")
    with pytest.raises(ValueError, match="'jaccard'"):
        recall(ROWS, "other.hdf5")


def shuffled_network(kind=nx.DiGraph, rows=ROWS):
    edges = [(start, int(end)) for start, row in enumerate(rows) for end in row]
    return kind([edges[i] for i in np.random.default_rng(0).permutation(len(edges))])


@pytest.mark.parametrize(
    ("name", "write"), [("g.graphml", nx.write_graphml), ("g.edgelist", nx.write_edgelist)]
)
def test_node_i_of_a_network_file_is_row_i(name, write):
    write(shuffled_network(), name)
    assert recall(name, POINTS) == TRUTH
    write(shuffled_network(nx.Graph, knn(POINTS, 5)), name)
    assert recall(name, POINTS, 5) == 1


def test_named_nodes():
    names = [f"doc{i}" for i in range(200)]
    network = nx.relabel_nodes(shuffled_network(), dict(enumerate(names)))
    text_file("Source,Target\n" + "".join(f"{a},{b}\n" for a, b in network.edges), "g.edges")
    assert recall("g.edges", POINTS, ids=names) == TRUTH
    with pytest.raises(ValueError, match="number them from 0"):
        recall("g.edges", POINTS)
    for name, point in zip(names, POINTS.tolist(), strict=True):
        network.nodes[name].update(zip("abcdef", point, strict=True))
    nx.write_graphml(network, "g.graphml")
    assert recall("g.graphml", key="a,b,c,d,e,f") == TRUTH


@pytest.mark.parametrize(
    "content",
    [
        "1.5,-2\n3,4e1",
        "\ufeffx,y\r\n1.5,-2\r\n3,40\r\n",
        "x,y\r1.5,-2\r3,40\r",
        "x;y\n1,5;-2\n3;40\n",
        "sep=;\nx;y\n1.5;-2\n3;40\n",
        "My vectors\n\nx,y\n1.5,-2\n\n3,40\n,\n",
        '"","V1","V2"\n"1",1.5,-2\n"2",3,40\n',
        '"V1" "V2"\n"1" 1.5 -2\n"2" 3 40\n',
        "1.5, -2,\n3, 40,\n",
        ",1.5,-2\n,3,40\n",
        "  1.5   -2\n  3   40\n",
        "id\tx\ty\n0\t1.5\t-2\n1\t3\t40\n",
        "0,1\n1.5,-2.0\n3.0,40.0\n",
        'text,embedding\n"a, b","[1.5, -2]"\nc,"[3, 40]"\n',
    ],
)
def test_text_as_people_save_it(content):
    assert read_vectors(text_file(content)).tolist() == [[1.5, -2], [3, 40]]


def numbered(template):
    return "".join(template.format(i=i, odd=i % 2, x=i * i % 7 + 0.5) + "\n" for i in range(10))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,x,y,z\n" + numbered("1{i},{x},{x},{x}"), "ids or labels: 'id'.*such as 'x:z'"),
        (numbered("{i},{odd},7,{odd}"), "ids or labels: '1'"),
        (numbered("{x},{x},{odd}"), "ids or labels: '3'"),
        ("label,a,b\n1,2,3\n4,5,6\n", "'label'"),
        ("name,a,b\nx,2,3\ny,5,6\n", "'name'"),
        ('id,v\n1,"[1, 2]"\n0,"[3, 4]"\n', "'id'"),
        ("0,1,2\n5,5,5\n", "may be a header or data"),
        ("1,2\n3\n5,6\n", "no value in row 2"),
        ("1,2\n3,4,5\n5,6\n", "line 2"),
        ("1,2\n3,n/a\n5,6\n", "'n/a', which is not a number, in row 2"),
        ("n/a,2\n3,4\n5,6\n", "row 1"),
        ("a,b\n1,2\n3,4\nTotal,6\n", "'Total'"),
        ("3 2\n1 2 3\n4 5 6\n7 8 9\n", "2 values on line 1"),
        ("a;b\n1,234;2\n5;6\n", "decimals or thousands"),
        ("a,a\n1,2\n", "two columns named"),
        ("a,b\n", "no data"),
        ("1,2\n3,4\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_doubtful_text_is_refused(content, message):
    with pytest.raises(gp.InputError, match=message):
        read_vectors(text_file(content))


def test_a_key_picks_columns():
    name = text_file("id,a,b,c,label\n7,1,2,3,cat\n9,4,5,6,dog\n")
    assert read_vectors(name, "a:c").tolist() == [[1, 2, 3], [4, 5, 6]]
    assert read_vectors(name, "c,:a").tolist() == [[3, 7, 1], [6, 9, 4]]
    assert read_labels(name, "label").tolist() == ["cat", "dog"]


def test_a_shuffled_id_column_is_not_taken_for_a_neighbour():
    order = np.random.default_rng(0).permutation(200)
    np.savetxt("g.csv", np.column_stack([order, ROWS[order]]), "%d", ",")
    with pytest.raises(ValueError, match="may be ids"):
        recall("g.csv", POINTS)


@given(
    arrays(np.float64, (5, 3), elements=st.floats(allow_nan=False, allow_infinity=False)),
    st.sampled_from(",;\t| "),
    st.booleans(),
)
def test_text_keeps_every_bit(tmp_path_factory, array, separator, index):
    path = tmp_path_factory.getbasetemp() / "bits.csv"
    index = index and separator != " "
    pd.DataFrame(array, columns=list("abc")).to_csv(path, sep=separator, index=index)
    assert np.array_equal(read_vectors(path), array)


@pytest.mark.parametrize(
    ("content", "labels"),
    [
        ("Ankle boot\nNA\nNone\n", ["Ankle boot", "NA", "None"]),
        ("species\ncat\ndog\ncat\n", ["cat", "dog", "cat"]),
        ("digit\n3\n1\n3\n", [3, 1, 3]),
        (",0\n0,a\n1,b\n2,a\n", ["a", "b", "a"]),
        ("1.000e+00\n0.000e+00\n1.000e+00\n", [1, 0, 1]),
        ("caf\u00e9\ncafe\u0301\ntea\n", ["caf\u00e9", "caf\u00e9", "tea"]),
        ("Survey\nMay\n\nlabel\ncat\ndog\ncat\n", ["cat", "dog", "cat"]),
        ("Survey\nclass\n3\n1\n3\n", [3, 1, 3]),
        ("cat\nlabel\ndog\n", ["cat", "label", "dog"]),
        ("01\n1\n2\n", ["01", "1", "2"]),
        ("7\nother\n7\n", ["7", "other", "7"]),
    ],
)
def test_labels(content, labels):
    assert read_labels(text_file(content), count=3).tolist() == labels


@pytest.mark.parametrize("separator", [",", "\t", " "])
def test_long_lines(separator):
    wide = normal(0, 3, 6000)
    np.savetxt("wide.txt", wide, delimiter=separator)
    assert np.array_equal(read_vectors("wide.txt"), wide)


def test_a_text_cell_may_span_lines():
    table = pd.DataFrame({"text": ['one\n"two", three\n\nfour'] * 3, "a": [0.5, 1, 2], "b": 0.25})
    table.to_csv("t.csv", index=False)
    assert np.array_equal(read_vectors("t.csv", "a:b"), table[["a", "b"]])


def test_fit_and_predict_from_one_table():
    table = pd.DataFrame(POINTS, columns=list("abcdef"))
    table["kind"] = np.where(POINTS[:, 0] > 0, "high", "low")
    table.to_csv("t.csv", index=False)
    assert "--key, such as 'a:f'" in run("fit t.csv t.csv -o m").stderr
    assert run("fit t.csv t.csv --key a:f --labels-key kind -o m").exit_code == 0
    table["kind"].to_csv("y.txt", index=False)
    result = run("predict m t.csv --queries-key a:f --labels y.txt")
    assert result.stdout.split() == table["kind"].tolist()
    assert "Accuracy 1.0000" in result.stderr


def npy_claiming(shape):
    file = BytesIO()
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    return file.getvalue() + bytes(64)


def test_a_header_that_claims_too_much_is_refused_before_any_allocation():
    text_file(npy_claiming((10**6, 100)), "a.npy")
    text_file(np.array([10**6, 100, 0, 0], "<u4").tobytes(), "a.fbin")
    text_file(np.array([10**8, 0, 0], "<u4").tobytes(), "a.fvecs")
    with zipfile.ZipFile("a.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", npy_claiming((10**6, 100)))
    for name, chunks in [("a.h5", None), ("b.h5", (10, 100))]:
        with h5py.File(name, "w") as file:
            file.create_dataset("x", (10**6, 100), "f4", chunks=chunks)
    tracemalloc.start()
    for name in ["a.npy", "a.fbin", "a.fvecs", "a.npz", "a.h5", "b.h5"]:
        with pytest.raises(gp.InputError, match=name):
            gp.as_graph(ROWS, name)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**7


def test_rows_of_other_lengths_are_refused():
    text_file(np.array([2, 5, 5, 1, 5, 3, 5, 5, 5], "<i4").tobytes(), "a.ivecs")
    pd.DataFrame({"v": [[1.0, 2.0], [3.0]]}).to_parquet("a.parquet")
    for name, message in [("a.ivecs", "different lengths"), ("a.parquet", "1 values in row 2")]:
        with pytest.raises(gp.InputError, match=message):
            read_vectors(name)


def test_nothing_is_unpickled(tmp_path):
    np.savez("a.npz", np.array([[{}]], object))
    zarr.create_array("a.zarr", data=POINTS, zarr_format=2)
    description = tmp_path / "a.zarr/.zarray"
    pickled = {**json.loads(description.read_text()), "filters": [{"id": "pickle"}]}
    description.write_text(json.dumps(pickled))
    for name in ["a.npz", "a.zarr"]:
        with pytest.raises(gp.InputError, match="pickle"):
            read_vectors(name)
