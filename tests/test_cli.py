import json

import numpy as np
import pytest
from click.testing import CliRunner

from graphprop.cli import main
from graphprop.cli.options import parse_value
from reference import damaged, hnswlib_index, normal, row_recalls

POINTS = normal(0, 3000, 12)
QUERIES = normal(1, 150, 12)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    hnswlib_index(POINTS).save_index(str(folder / "index.bin"))
    for name, array in [("x", POINTS), ("q", QUERIES), ("rows", damaged(POINTS, 5, 0.2))]:
        np.save(folder / name, array)
    np.save(folder / "pickled", np.array([{}], object))
    (folder / "cut.npy").write_bytes((folder / "x.npy").read_bytes()[:500])
    (folder / "text.bin").write_text("not an index" * 20)
    return folder


@pytest.fixture
def run(folder, monkeypatch):
    monkeypatch.chdir(folder)
    return lambda line: CliRunner().invoke(main, line.split())


@pytest.mark.parametrize(
    ("text", "value"),
    [("8", 8), ("-1", -1), ("1e-1", 0.1), ("False", False), ("off", "off"), ("nan", "nan")],
)
def test_settings_are_numbers_switches_or_words(text, value):
    assert (parse_value(text), type(parse_value(text))) == (value, type(value))


@pytest.mark.parametrize("setting", ["--ef 25", "--set ef=25"])
def test_text_names_the_settings_measured(run, setting):
    result = run(f"check index.bin --metric euclidean {setting}")
    assert (result.exit_code, result.stderr) == (0, "")
    assert "ef=25" in result.stdout
    assert "Graph recall@10" in result.stdout


def test_json_is_alone_repeatable_and_right(run):
    line = "check index.bin --metric euclidean --queries q.npy -k 4 --seed 1 --json"
    report = json.loads(run(line).stdout)
    found = hnswlib_index(POINTS).knn_query(QUERIES, 4)[0]
    truth = row_recalls(POINTS, found, 4, queries=QUERIES).mean()
    assert report["query_recall"]["value"] == pytest.approx(truth)
    assert report == json.loads(run(line).stdout)
    assert (report["gate"], report["knn"]["accepted"]) == (None, False)


@pytest.mark.parametrize(
    ("gate", "code", "word"), [(0.7, 0, "PASSED"), (0.9, 1, "FAILED"), (0.8, 3, "UNDECIDED")]
)
def test_exit_codes(run, gate, code, word):
    result = run(f"check rows.npy --points x.npy --min-recall {gate} --seed 0")
    assert result.exit_code == code
    assert word in result.stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("index.bin", "records no metric"),
        ("missing.bin", "does not exist"),
        ("text.bin", "no known index format"),
        ("rows.npy", "--points"),
        ("rows.npy --points cut.npy", "cut.npy"),
        ("rows.npy --points pickled.npy", "pickled.npy"),
        ("rows.npy --points q.npy", "150 points"),
        ("rows.npy --points x.npy -k 9", "largest valid k is 5"),
        ("rows.npy --points x.npy --ef 9", "no search setting"),
        ("index.bin --metric euclidean --partition tenant", "tenant"),
        ("index.bin --metric euclidean --partition missing.csv", "does not exist"),
        ("index.bin --metric euclidean --partition-key tenant", "needs a file as --partition"),
        ("index.bin --metric euclidean --set ef", "expected NAME=VALUE"),
        ("index.bin --metric euclidean --set ef=", "empty"),
        ("index.bin --metric euclidean --set ef=wide", "ef must be"),
        ("index.bin --metric euclidean --set nprobe=2", "it has ef"),
        ("index.bin --metric euclidean --set ef=9 --set ef=8", "given twice"),
        ("index.bin --metric euclidean --set ef=9 --ef 8", "contradicts"),
        ("index.bin --metric euclidean --queries rows.npy", "5 columns"),
        ("index.bin --metric euclidean --min-recall nan", "must be in"),
        ("index.bin --metric euclidean --min-recall 95", "--min-recall"),
    ],
)
def test_bad_input_exits_with_2(run, line, message):
    result = run(f"check {line} --json")
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert "Traceback" not in result.stderr


def test_demo_fails_the_hasty_index_and_passes_the_careful_one(run):
    result = run("demo")
    assert result.exit_code == 0
    assert result.stdout.index("FAILED") < result.stdout.index("PASSED")


def test_a_partition_confines_check_and_tune(run, folder):
    tenants, homes = (np.array(["a", "b", "c"])[np.arange(len(x)) % 3] for x in (POINTS, QUERIES))
    (folder / "tenants.csv").write_text("shop,tenant\n" + "".join(f"x,{t}\n" for t in tenants))
    np.save(folder / "homes", homes)
    source = "index.bin --metric euclidean --partition tenants.csv --partition-key tenant --seed 0"
    given = f"{source} --queries q.npy --groups homes.npy --json"
    index, recalls = hnswlib_index(POINTS), []
    for name in "abc":
        own, live = QUERIES[homes == name], tenants == name
        found = index.knn_query(own, 10, 1, live.__getitem__)[0]
        recalls.append(row_recalls(POINTS, found, 10, queries=own, live=live))
    truth = pytest.approx(np.mean(recalls))
    assert json.loads(run(f"check {given}").stdout)["query_recall"]["value"] == truth
    assert json.loads(run(f"tune {given} --grid ef=10").stdout)["recall"]["value"] == truth
    assert run(f"tune {source} --html tuned.html").stdout.startswith("Use ef=")
    assert run(f"compare {source} --after-set ef=50").exit_code == 0
