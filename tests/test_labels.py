"""Labels come out of `predict` as they went into `fit`, and what it writes reads back."""

import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import graphprop as gp
from graphprop.cli import main
from graphprop.formats import read_labels
from reference import normal

X = normal(0, 12, 3)
AWKWARD = ["label", "y", "NA", "nan", "# a", "sep=;", "01", "1", "1.0", "1.10", "1.1", "True", "+1"]
NAMES = st.sampled_from(AWKWARD) | st.text("a1.,;|\t\r\n \"'=+-@#é[\x1b", min_size=1, max_size=5)


def run(line):
    return CliRunner().invoke(main, line.split())


@pytest.fixture(autouse=True)
def points(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x", X)


@pytest.mark.parametrize("header", ["", "label\n"])
@pytest.mark.parametrize(
    "classes",
    [
        "007 010 123",
        "1E3 2E5 7",
        "+1 -1 0",
        "1.0 2.0 -3.0",
        "1.1 1.10 250.00",
        "9007199254740993 9007199254740992 1",
        "123456789012345678901234 123456789012345678901235 5",
        "1_000 2_000 \u0663",
        "-0 0 1",
        "inf 1 2",
        "+ - --",
        "cafe\u0301 NA None",
        "True False true",
    ],
)
def test_labels_come_out_as_they_went_in(classes, header):
    lines = classes.replace(" ", "\n") + "\n"
    Path("y.csv").write_text(header + lines * 4, encoding="utf-8")
    assert run("fit x.npy y.csv -o model").exit_code == 0
    result = run("predict model x.npy --labels y.csv")
    assert result.stdout == lines * 4
    assert "Accuracy 1.0000" in result.stderr


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=120)
@given(
    st.lists(NAMES.filter(str.strip), min_size=2, max_size=4, unique_by=str.strip),
    st.sampled_from([".csv", ".tsv", ".txt", ".npy", ".parquet"]),
)
@example(["label", "a"], ".csv")
@example(["other", "1"], ".csv")
@example(["a;b", "c;d"], ".csv")
def test_predictions_read_back(names, suffix):
    labels = [names[0], *np.resize(names[1:], len(X) - 1).tolist()]
    gp.CutClassifier().fit(X, labels).save("model")
    assert run(f"predict model x.npy -o out{suffix}").exit_code == 0
    result = run(f"predict model x.npy --labels out{suffix} --json")
    assert result.exit_code == 0, result.stderr
    report = json.loads(result.stdout)
    assert (report["labels"], report["accuracy"]) == (labels, 1)
    if suffix in (".csv", ".tsv"):
        with open(f"out{suffix}", newline="", encoding="utf-8") as file:
            rows = list(csv.reader(file, delimiter="\t" if suffix == ".tsv" else ","))
        assert all(row in ([one], [f"'{one}"]) for row, one in zip(rows, labels, strict=True))


@pytest.mark.parametrize("suffix", [".csv", ".npy", ".parquet"])
@pytest.mark.parametrize(
    "classes", [[True, False], [-1.0, 2.0], [b"a", b"b"], np.array([2**63 + 1, 2**63], np.uint64)]
)
def test_other_types_read_back(classes, suffix):
    np.save("y", np.resize(classes, len(X)))
    assert run("fit x.npy y.npy -o model").exit_code == 0
    assert run(f"predict model x.npy -o out{suffix}").exit_code == 0
    assert "Accuracy 1.0000" in run(f"predict model x.npy --labels out{suffix}").stderr
    assert "b'" not in run("predict model x.npy").stdout


def test_shares_read_back():
    model = gp.CutClassifier(3).fit(X, ["a,b", "c\td", "e"] * 4)
    model.save("model")
    readers = {"p.csv": pd.read_csv, "p.tsv": pd.read_table, "p.parquet": pd.read_parquet}
    for name, read in readers.items():
        assert run(f"predict model x.npy --proba -o {name}").exit_code == 0
        assert list(read(name)) == model.classes_.tolist()
        assert np.allclose(read(name), model.predict_proba(X))


def test_formulas_are_guarded_and_restored():
    labels = ["=1+1", "-A1", "@x", "'=b", "-2", "-"] * 2
    gp.CutClassifier().fit(X, labels).save("model")
    assert run("predict model x.npy -o out.csv").exit_code == 0
    assert Path("out.csv").read_text().split()[:6] == ["'=1+1", "'-A1", "'@x", "''=b", "-2", "-"]
    assert read_labels("out.csv", count=12).tolist() == labels


@pytest.mark.parametrize(
    ("classes", "truth", "said"),
    [
        (["+1", "-1"], "1 -1", "Accuracy 1.0000"),
        (["01", "1"], "1 1", "Accuracy 0.5000"),
        ([7, 8], "007 009", "Accuracy 0.5000"),
        ([7, 8], "a b", "is text, and the other is not"),
        (["a", "b"], "7 8", "is text, and the other is not"),
    ],
)
def test_spelling_counts_only_where_it_tells_classes_apart(classes, truth, said):
    gp.CutClassifier().fit(X, classes * 6).save("model")
    Path("y.csv").write_text("\n".join(truth.split() * 6))
    assert said in run("predict model x.npy --labels y.csv").stderr


def test_what_is_no_class_is_refused():
    np.savetxt("y.csv", X[:, 0], "%.4f")
    assert "continuous" in run("fit x.npy y.csv -o model").stderr
    for gap in ("nan", "NA", "#N/A", "#DIV/0!"):
        Path("y.csv").write_text(f"1\n{gap}\n2\n" * 4)
        assert "no value in row 2" in run("fit x.npy y.csv -o model").stderr
    Path("y.csv").write_text("label\n" + "a\n" * 11)
    assert "11 labels for 12 points" in run("fit x.npy y.csv -o model").stderr
    gp.CutClassifier().fit(X, ["", "a"] * 6).save("model")
    assert "blank name" in run("predict model x.npy -o out.csv").stderr


@pytest.mark.parametrize(
    "line",
    ["check t.parquet --points x.npy", "check t.parquet --key near", "fit x.npy t.parquet -o m"],
)
def test_lists_of_text_are_refused_by_name(line):
    pd.DataFrame({"near": [["doc1", "doc2"]] * len(X)}).to_parquet("t.parquet")
    assert "lists of text, such as 'doc1', in column 'near'" in run(line).stderr
