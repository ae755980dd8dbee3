"""`compare`, and what `check` has for baselines, groups, Prometheus and its first sentence."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from graphprop._utils.files import atomic_path
from graphprop.cli import main
from libraries import library
from reference import damaged, hnswlib_index, knn, normal, row_recalls

POINTS, QUERIES = normal(0, 1000, 12), normal(1, 900, 12)
INDEX = "a.bin --metric euclidean --seed 0"
HOSTILE = ['x"} 1\nevil{a="b', "back\\slash\\n", "<script>é\x1b[2J"]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hnswlib_index(POINTS).save_index("a.bin")
    hnswlib_index(POINTS, M=3).save_index("b.bin")
    np.save("x", POINTS)
    np.save("q", QUERIES)
    return lambda line: CliRunner().invoke(main, shlex.split(line))


def gauges(path):
    parser = library("prometheus_client.parser")
    families = parser.text_string_to_metric_families(Path(path).read_text("utf-8"))
    return {family.name: family.samples for family in families}


@pytest.mark.parametrize(
    ("rest", "code", "word"),
    [
        ("b.bin", 1, "Worse"),
        ("./a.bin", 0, "No worse"),
        ("--after-set ef=40", 0, "Better"),
        ("--ef 40 --after-set ef=10", 1, "Worse"),
        ("b.bin --before-set ef=10 --after-set ef=300 --after-points x.npy", 0, "Better"),
        ("a.bin --tolerance 0.001", 3, "Undecided"),
    ],
)
def test_compare_gates(run, rest, code, word):
    result = run(f"compare {INDEX} --queries q.npy {rest}")
    assert (result.exit_code, result.stdout.partition(":")[0]) == (code, word)


def test_compare_writes_json_a_page_and_gauges(run):
    result = run(f"compare {INDEX} b.bin --queries q.npy --json --html a.html --prometheus a.prom")
    before, after = (
        row_recalls(
            POINTS, hnswlib_index(POINTS, M=M).knn_query(QUERIES, 10)[0], 10, queries=QUERIES
        )
        for M in (8, 3)
    )
    true = pytest.approx((after - before).mean())
    assert json.loads(result.stdout)["difference"] == true
    assert "<h1>Worse: query recall@10" in Path("a.html").read_text()
    [sample] = gauges("a.prom")["graphprop_difference"]
    assert (sample.value, sample.labels) == (true, {"kind": "query", "k": "10", "source": "b.bin"})
    assert gauges("a.prom")["graphprop_exit_code"][0].value == 1


@pytest.mark.parametrize("queries", ["--queries q.npy", ""])
def test_check_gates_on_a_baseline(run, queries):
    assert run(f"check {INDEX} --ef 40 -k 7 {queries} --save run").exit_code == 0
    assert run(f"check {INDEX} --ef 40 --baseline run").exit_code == 0
    worse = run(f"check {INDEX} {queries} --baseline run --min-recall 0.1 --html a.html")
    assert worse.exit_code == 1
    assert worse.stdout.startswith("Worse: query recall@7")
    assert "Before and after" in Path("a.html").read_text()
    report = json.loads(run(f"check {INDEX} --ef 40 --baseline run --json").stdout)
    assert (report["comparison"]["passed"], report["gate"]) == (True, None)
    assert report["query_recall"]["estimated"] == (not queries)
    assert run(f"check {INDEX} --baseline run --tolerance 0.9 --min-recall 1").exit_code == 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("check --save a.bin", "is an input"),
        ("check --save q.npy --baseline q.npy", "is an input"),
        ("check --save run.json", "no .json file"),
        ("check --save no/run", "existing folder"),
        ("check --baseline q.npy", "not written by"),
        ("check --baseline absent", "does not exist"),
        ("check --tolerance 0.1", "needs --baseline"),
        ("check --prometheus a.txt", ".prom"),
        ("check --groups tenant", "no columns"),
        ("check --groups absent.csv", "does not exist"),
        ("check --groups x.npy", "one label each"),
        ("check --groups-key a", "needs a file"),
        ("compare", "second file"),
        ("compare b.bin --after-set nprobe=3", "nprobe"),
        ("compare b.html --html b.html", "is an input"),
    ],
)
def test_bad_input_exits_with_2(run, line, message):
    command, _, rest = line.partition(" ")
    result = run(f"{command} {INDEX} {rest}")
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert "Traceback" not in result.stderr


def test_any_label_stays_text(run):
    np.save("g", np.resize(HOSTILE, len(QUERIES)))
    Path("a.bin").rename(name := 'a"\\\n.bin')
    line = f"check {shlex.quote(name)} --metric euclidean --seed 0"
    first = json.loads(run(f"{line} --queries q.npy --groups g.npy --save run --json").stdout)
    result = run(f"{line} --baseline run --prometheus a.prom")
    assert "\x1b" not in result.stdout
    assert repr(HOSTILE[2]) in result.stdout
    found = gauges("a.prom")
    assert all(name.startswith("graphprop_") for name in found)
    recalls = {one.labels["group"]: one.value for one in found["graphprop_group_recall"]}
    assert recalls == {name: one["value"] for name, one in first["query_recall"]["groups"].items()}
    assert {one.labels["group"] for one in found["graphprop_group_difference"]} == set(HOSTILE)
    assert {one.labels["source"] for one in found["graphprop_recall"]} == {name}


def test_the_collector_never_meets_a_draft(tmp_path):
    with atomic_path(tmp_path / "a.prom"):
        assert not [one for one in tmp_path.iterdir() if one.name.endswith(".prom")]


@pytest.mark.parametrize(
    ("share", "gate", "start"),
    [
        (0.46, "", "Poor: graph recall@5 is 0.5"),
        (0.08, "", "Fair"),
        (0.01, "", "Good"),
        (0.46, "--min-recall 0.9", "Too low"),
        (0.08, "--min-recall 0.8", "Good"),
    ],
)
def test_check_leads_with_its_verdict(run, share, gate, start):
    np.save("my rows", damaged(POINTS, 5, share))
    lines = run(f"check 'my rows.npy' --points x.npy --seed 0 {gate}").stdout.splitlines()
    assert lines[0].startswith(start)
    if start != "Good":
        assert lines[1].strip() == "graphprop diagnose 'my rows.npy' --points x.npy --seed 0"
        assert run(lines[1].replace("graphprop", "", 1)).exit_code == 0


def test_a_few_queries_are_not_called_good(run):
    np.save("few", QUERIES[:5])
    assert run(f"check {INDEX} --ef 200 --queries few.npy").stdout.startswith("Undecided")


def test_a_poor_group_leads_and_fails_the_gate(run):
    rows = knn(POINTS, 5)
    np.save("exact", rows)
    rows[:10, :3] = -1
    np.save("rows", rows)
    tenants = "".join(f"{at};{'big' if at >= 10 else 'small'}\r\n" for at in range(len(rows)))
    Path("t.csv").write_text(f"id;tenant\r\n{tenants}", newline="")
    options = "--points x.npy --groups t.csv --groups-key tenant --seed 0"
    result = run(f"check rows.npy {options}")
    assert result.exit_code == 0
    assert "1 of 2 groups is below 0.9, the worst being 'small' at 0.400" in result.stdout
    assert run(f"check rows.npy {options} --min-recall 0.9").exit_code == 1
    assert "'small' by 0.600" in run(f"compare exact.npy rows.npy {options}").stdout


def test_a_partition_holds_for_every_output(run):
    np.save("tenants", np.arange(len(POINTS)) % 3)
    np.save("asking", np.arange(len(QUERIES)) % 3)
    source, asked = f"{INDEX} --partition tenants.npy", "--queries q.npy --groups asking.npy"
    first = json.loads(run(f"check {source} {asked} --save run --html a.html --json").stdout)
    assert (first["knn"], len(first["query_recall"]["groups"])) == (None, 3)
    assert run(f"check {source} --baseline run").exit_code == 0
    for command in ("diagnose", "tune"):
        run(f"{command} {source} {asked} --html {command}.html")
    for page in ("a", "diagnose", "tune"):
        assert "Structure" in Path(f"{page}.html").read_text(encoding="utf-8")
    report = json.loads(run(f"compare {source} b.bin {asked} --json").stdout)
    assert (report["passed"], report["after"]["leaked"]) == (False, 0)


def test_a_baseline_is_not_passed_by_dropping_its_partition(run):
    np.save("tenants", np.arange(len(POINTS)) % 3)
    saved = run(f"check {INDEX} --partition tenants.npy --save within")
    assert "within each of 3 partitions" in saved.stdout
    run(f"check {INDEX} --save across")
    for options in ("--baseline within", "--baseline across --partition tenants.npy"):
        result = run(f"check {INDEX} {options}")
        assert (result.exit_code, "a partition" in result.stderr) == (2, True)


def test_the_queries_tenants_may_all_look_like_numbers(run):
    Path("tenants.csv").write_text("\n".join(np.resize(["1", "2", "x"], len(POINTS))))
    Path("asking.csv").write_text("\n".join(np.resize(["1", "2"], len(QUERIES))))
    result = run(
        f"check {INDEX} --partition tenants.csv --queries q.npy --groups asking.csv --json"
    )
    assert set(json.loads(result.stdout)["query_recall"]["groups"]) == {"1", "2"}


def test_an_undecided_gate_names_the_group_that_is_too_small(run):
    np.save("asking", ["rare"] * 2 + ["usual"] * (len(QUERIES) - 2))
    result = run(f"check {INDEX} --ef 200 --queries q.npy --groups asking.npy --min-recall 0.6")
    assert result.exit_code == 3
    assert "1 of 2 groups cannot be shown to reach 0.6, such as 'rare' at" in result.stdout
