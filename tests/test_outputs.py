"""What the commands and the API write: whole or not at all, and never over an input."""

import json
import os
import resource
import stat
import struct
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import graphprop as gp
from graphprop._utils.files import ACCESS_LIST, atomic_path
from graphprop.cli import main
from graphprop.report import write_page
from libraries import library
from reference import damaged, hnswlib_index, normal

X = normal(0, 120, 4).astype(np.float32)
ROWS = damaged(X, 4, 0.2)
NOBODY = 65534


def run(line):
    return CliRunner().invoke(main, line.split())


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x", X)
    np.save("rows", ROWS)
    np.save("y", labels := np.where(X[:, 0] > 0, "right", "left"))
    hnswlib_index(X).save_index("hnswlib.bin")
    gp.CutClassifier().fit(X, labels).save("model")


@contextmanager
def room_for(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def make_source(line):
    if "faiss.bin" in line:
        library("faiss").write_index(gp.build(X, backend="faiss", n_jobs=1).source, "faiss.bin")
    if "sparse.npz" in line:
        from scipy.sparse import csr_array, save_npz

        offsets = np.arange(len(X) + 1) * ROWS.shape[1]
        save_npz("sparse.npz", csr_array((np.ones(ROWS.size), ROWS.ravel(), offsets)))
    if "rows.graphml" in line:
        networkx = library("networkx")
        networkx.write_graphml(networkx.DiGraph(dict(enumerate(ROWS.tolist()))), "rows.graphml")
    if ".parquet" in line:
        library("pyarrow")


WRITERS = [
    "repair rows.npy --points x.npy --seed 0 -o out.npy",
    "repair sparse.npz --points x.npy --seed 0 -o out.npz",
    "repair rows.graphml --points x.npy --seed 0 -o out.graphml",
    "repair hnswlib.bin --metric euclidean --queries x.npy --seed 0 -o out.bin",
    "repair faiss.bin --queries x.npy --seed 0 -o out.bin",
    "check rows.npy --points x.npy --seed 0 --html out.html",
    "fit x.npy y.npy --seed 0 -o out.cut",
    "predict model x.npy -o out.npy",
    "predict model x.npy -o out.csv",
    "predict model x.npy --proba -o out.parquet",
]


@pytest.mark.parametrize("line", WRITERS)
def test_a_short_write_fails_and_keeps_the_old_file(line):
    make_source(line)
    assert run(line).exit_code == 0
    output = Path(line.split()[-1])
    size = output.stat().st_size
    output.write_text("precious")
    before = contents()
    for room in (0, size // 2, size - 1):
        with room_for(room):
            result = run(line)
        assert result.exit_code == 2
        assert result.stderr.startswith(f"Error: cannot write {output}: ")
        assert contents() == before


def test_a_writer_that_ignores_its_failure_is_caught():
    with room_for(100), pytest.raises(OSError, match="cannot write out"):  # noqa: SIM117
        with atomic_path("out") as draft, draft.open("wb", buffering=0) as file:
            assert file.write(bytes(200)) == 100
    assert not Path("out").exists()


@pytest.mark.parametrize("line", WRITERS)
def test_permissions_survive_an_overwrite(line):
    make_source(line)
    output = Path(line.split()[-1])
    assert run(line).exit_code == 0
    assert output.stat().st_mode == Path("x.npy").stat().st_mode
    output.chmod(0o640)
    assert run(line).exit_code == 0
    assert stat.S_IMODE(output.stat().st_mode) == 0o640


def test_the_draft_is_private_and_a_link_stays_a_link():
    name = "n" * 250
    Path(name).touch(0o600)
    os.symlink(name, "link")
    with atomic_path("link") as draft:
        draft.write_text("new")
        assert stat.S_IMODE(draft.stat().st_mode) == 0o600
    assert (Path("link").is_symlink(), Path(name).read_text()) == (True, "new")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root may give a file away")
def test_the_owner_survives_an_overwrite():
    os.chown("model", NOBODY, NOBODY)
    gp.CutClassifier.load("model").save("model")
    assert (os.stat("model").st_uid, os.stat("model").st_gid) == (NOBODY, NOBODY)


def test_an_access_list_is_kept_and_none_is_gained():
    # Tags and rights of the owner, one other user, the group, the mask, and everyone else.
    entries = [(1, 6, -1), (2, 4, NOBODY), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    rights = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    Path("plain.html").touch()
    Path("shared.html").touch()
    try:
        os.setxattr("shared.html", ACCESS_LIST, rights)
        os.setxattr(".", "system.posix_acl_default", rights)
    except (AttributeError, OSError):
        pytest.skip("this file system has no access lists")
    for name in ("plain.html", "shared.html"):
        write_page(name, gp.graph_recall(gp.as_graph(ROWS, X)))
    assert os.getxattr("shared.html", ACCESS_LIST) == rights
    assert ACCESS_LIST not in os.listxattr("plain.html")


AS_A_USER = """
import os, sys
from click.testing import CliRunner
from graphprop.cli import check, classify, health, main
CliRunner().invoke(main, ["fit", "no", "no", "-o", "out"])  # loads modules while it may
if os.geteuid() == 0:
    os.setuid(65534)
for line in sys.argv[1:]:
    print(CliRunner().invoke(main, line.split()).stderr, end="")
"""


def test_an_unwritable_place_is_found_before_any_input_is_read():
    commands = ["repair no -o", "fit no no -o", "predict no no -o", "tune no --queries no --html"]
    lines = [*(f"{command} closed/out" for command in commands), "predict no no -o kept.csv"]
    with tempfile.TemporaryDirectory() as folder:  # pytest's own is closed to other users
        Path(folder).chmod(0o777)
        Path(folder, "closed").mkdir(0o555)
        Path(folder, "kept.csv").touch(0o444)
        child = [sys.executable, "-c", AS_A_USER, *lines]
        said = subprocess.run(child, cwd=folder, capture_output=True, text=True, check=True)
    assert said.stdout.splitlines() == [
        *["Error: cannot write closed/out: Permission denied"] * len(commands),
        "Error: cannot write kept.csv: The file is write-protected",
    ]


@pytest.mark.parametrize("output", ["no/out", ".", "x.npy/out", "n" * 300, "loop", "pipe"])
def test_what_cannot_be_a_file_is_refused_first(output):
    os.symlink("loop", "loop")
    os.mkfifo("pipe")
    assert run(f"fit missing.npy y.npy -o {output}").stderr.startswith("Error: cannot write")


def assert_refused(line, message="input"):
    before, result = contents(), run(line)
    assert result.exit_code == 2
    assert message in result.stderr
    assert contents() == before


def test_no_output_lands_on_another_name_of_an_input():
    os.link("y.npy", "hard.npy")
    os.symlink(".", "here")
    assert_refused("predict model x.npy --labels y.npy -o hard.npy")
    assert_refused("predict model x.npy -o here/x.npy")
    assert_refused("fit x.npy y.npy -o here/../" + Path.cwd().name + "/y.npy")
    assert_refused("repair hnswlib.bin --metric euclidean -o new --html here/new", "named twice")


def test_no_output_lands_in_a_store():
    library("zarr").save_array("x.zarr", X)
    Path("x.zarr/c").rename("chunks")
    os.symlink("../chunks", "x.zarr/c")
    os.symlink("x.zarr/zarr.json", "alias")
    for output in ("x.zarr/zarr.json", "x.zarr/new", "x.zarr/c/0/0", "chunks/0/0", "alias"):
        assert_refused(f"fit x.zarr y.npy -o {output}")
        assert_refused(f"check rows.npy --points x.zarr --html {output}")
    assert_refused("predict model x.zarr -o x.zarr/labels.csv")
    assert run("fit x.zarr y.npy -o x.zarr.cut").exit_code == 0


@pytest.mark.parametrize("kind", ["raw", "link", "virtual", "nested"])
def test_no_output_lands_on_what_an_hdf5_file_refers_to(kind):
    h5py = library("h5py")
    Path("data").mkdir()
    with h5py.File("data/part", "w") as part:
        part["x"] = X
    layout = h5py.VirtualLayout(X.shape, X.dtype)
    layout[:] = h5py.VirtualSource("part", "x", X.shape)
    with h5py.File("data/middle", "w") as middle:
        middle.create_virtual_dataset("x", layout)
    with h5py.File("data/x.h5", "w") as file:
        if kind == "raw":
            file.create_dataset("x", data=X, external=[("data/part", 0, X.nbytes)])
        elif kind == "virtual":
            file.create_virtual_dataset("x", layout)
        else:
            file["x"] = h5py.ExternalLink("part" if kind == "link" else "middle", "x")
    assert_refused("fit data/x.h5 y.npy -o data/part", "part of the input data/x.h5")


def test_no_output_lands_on_the_vectors_of_an_nmslib_index():
    index = library("nmslib").init(method="sw-graph", space="l2")
    index.addDataPointBatch(X)
    index.createIndex({"indexThreadQty": 1})
    index.saveIndex("index", save_data=True)
    os.symlink("index.dat", "page.html")
    assert_refused("fit index y.npy --index --metric euclidean -o index.dat")
    assert_refused("diagnose index --metric euclidean --html page.html")


def test_no_output_lands_on_the_lists_of_a_faiss_index():
    faiss = library("faiss")
    index = faiss.index_factory(4, "IVF2,Flat")
    index.train(X)
    lists = faiss.OnDiskInvertedLists(index.nlist, index.code_size, "lists")
    index.replace_invlists(lists)
    index.add(X)
    faiss.write_index(index, "index")
    assert_refused("check index --points x.npy --html lists")


@pytest.mark.parametrize(
    "line",
    [
        "predict model x.npy -o out.xlsx",
        "predict model x.npy -o out.csv.gz",
        "predict model x.npy -o out.npz",
        "fit x.npy y.npy -o out.npy",
        "repair hnswlib.bin --metric euclidean -o out.csv",
        "check rows.npy --points x.npy --html out.pdf",
    ],
)
def test_a_suffix_never_lies(line):
    assert_refused(line, f"cannot write {line.split()[-1]}")


def test_no_library_prints_into_the_json():
    make_source(line := "-m graphprop repair faiss.bin --queries x.npy -o out.bin --json")
    said = subprocess.run([sys.executable, *line.split()], capture_output=True, check=True)
    assert "after" in json.loads(said.stdout)
