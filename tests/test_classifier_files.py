import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import graphprop as gp
from graphprop.classify import storage
from graphprop.classify.model import DEFAULTS
from graphprop.cli import main
from graphprop.planning.search import preferring_walks
from reference import hnswlib_index, normal

X = normal(0, 2500, 4) @ normal(1, 4, 100)
Q = normal(2, 60, 4) @ normal(1, 4, 100)
Y = (X[:, 0] > 0) + 2 * (X[:, 1] > 0)


@pytest.fixture(autouse=True)
def always_walk():
    with preferring_walks(above=100):
        yield


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize(
    ("params", "n"),
    [
        ({}, 2500),
        ({}, 50),
        ({"metric": "inner_product"}, 2500),
        ({"strategy": "nsw", "n_walks": 3}, 500),
        ({"strategy": "hnsw", "stop_layer": 1}, 500),
        ({"metric": "hvdm"}, 50),
    ],
)
def test_round_trip(params, n, mmap, tmp_path):
    model = gp.CutClassifier(3, random_state=0, **params).fit(X[:n], Y[:n])
    model.save(tmp_path / "model")
    loaded = gp.CutClassifier.load(tmp_path / "model", mmap=mmap)
    assert (loaded.get_params(), loaded.algorithm_) == (model.get_params(), model.algorithm_)
    assert np.array_equal(loaded.predict_proba(Q), model.predict_proba(Q))
    assert loaded._fitted.model.state["points"].flags.writeable != mmap
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


@pytest.mark.parametrize(
    "classes",
    [np.array(["é", "b", "", "d"]), np.array(list("abcd"), object), np.array([0, 1, 1, 0], bool)],
)
def test_labels_and_column_names_survive(classes, tmp_path):
    frame = pd.DataFrame(X[:99]).add_prefix("x")
    model = gp.CutClassifier().fit(frame, classes[Y[:99]])
    model.save(tmp_path / "model")
    loaded = gp.CutClassifier.load(tmp_path / "model")
    assert loaded.classes_.dtype == classes.dtype
    assert np.array_equal(loaded.predict(frame), classes[Y[:99]])
    assert list(loaded.feature_names_in_) == list(frame)


def test_a_callable_metric_is_given_again(tmp_path):
    def metric(a, b):
        return abs(a[0] - b[0])

    model = gp.CutClassifier(metric=metric).fit(X[:50], Y[:50])
    model.save(tmp_path / "model")
    with pytest.raises(ValueError, match="callable metric"):
        gp.CutClassifier.load(tmp_path / "model")
    loaded = gp.CutClassifier.load(tmp_path / "model", metric=metric)
    assert np.array_equal(loaded.predict(Q), model.predict(Q))


def test_a_damaged_file_is_refused_or_harmless(tmp_path):
    model, path, rng = gp.CutClassifier().fit(X, Y), tmp_path / "model", np.random.default_rng(0)
    model.save(path)
    whole = path.read_bytes()
    for cut in [0, 10, 40, 500, len(whole) // 2, len(whole) - 1]:
        path.write_bytes(whole[:cut])
        with pytest.raises(gp.InputError, match=r"truncated|empty|not a graphprop model"):
            gp.CutClassifier.load(path, mmap=True)
    refused = 0
    for at in [*range(40), *rng.integers(len(whole), size=100)]:
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 64]) + whole[at + 1 :])
        try:
            assert np.array_equal(gp.CutClassifier.load(path).predict(Q), model.predict(Q))
        except gp.InputError:
            refused += 1
    assert refused >= 135  # the rest hit padding


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")  # a radius is infinite
@pytest.mark.parametrize("strategy", ["adaptive", "hnsw"])
def test_wrong_contents_under_valid_checksums_never_crash(strategy, tmp_path):
    gp.CutClassifier(strategy=strategy).fit(X, Y).save(tmp_path / "model")
    sections, rng, refused = storage.read(tmp_path / "model", False), np.random.default_rng(0), 0
    for name, value in sections["model"].items():
        for trial in range(8):
            wrong = rng.choice([-2, 0, 10**9]).item()
            if isinstance(value, np.ndarray) and value.size:
                fill = np.array(wrong).astype(value.dtype if value.dtype.kind != "f" else "i1")
                wrong = np.where(rng.random(value.shape) < 0.3, fill, value).astype(value.dtype)
                wrong = [value[1:], value[..., 1:], value.astype("u1"), wrong][min(trial, 3)]
            storage.write(
                tmp_path / "bad", {**sections, "model": {**sections["model"], name: wrong}}
            )
            try:
                assert len(gp.CutClassifier.load(tmp_path / "bad").predict(Q)) == len(Q)
            except ValueError:
                refused += 1
    assert refused > 40


def test_a_file_of_a_later_format_is_refused(tmp_path):
    gp.CutClassifier().fit(X[:9], Y[:9]).save(path := tmp_path / "model")
    whole = path.read_bytes()
    assert whole[16:20] == b"\2\0\0\0"
    path.write_bytes(whole[:16] + b"\3" + whole[17:])
    with pytest.raises(gp.InputError, match="format version 3; this graphprop reads 1 to 2"):
        gp.CutClassifier.load(path)


def test_a_failed_save_keeps_the_old_file(tmp_path):
    (tmp_path / "model").write_text("precious")
    model = gp.CutClassifier(categorical_features=object()).fit(X[:9], Y[:9])
    with pytest.raises(ValueError, match="without pickle"):
        model.save(tmp_path / "model")
    assert (tmp_path / "model").read_text() == "precious"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, array in [("x", X), ("y", np.array(["a", "=b", "c,d", "e"])[Y]), ("q", X[:4])]:
        np.save(name, array)
    return lambda line: CliRunner().invoke(main, line.split())


@pytest.mark.parametrize("source", ["x.npy", "index.bin --index --metric euclidean"])
def test_fit_and_predict_commands(run, source):
    hnswlib_index(X).save_index("index.bin")
    assert run(f"fit {source} y.npy -o model --seed 0").exit_code == 0
    report = json.loads(run("predict model x.npy --labels y.npy --json").stdout)
    assert (report["accuracy"], report["labels"]) == (1, np.load("y.npy").tolist())
    lines = [["a", "'=b", '"c,d"', "e"][label] for label in Y[:4]]
    assert run("predict model q.npy --mmap").stdout.splitlines() == lines
    assert run("predict model q.npy --proba -o shares.npy").exit_code == 0
    assert np.load("shares.npy").shape == (4, 4)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit x.npy y.npy -o x.npy", "is an input"),
        ("fit x.npy y.npy -o no/model", "existing folder"),
        ("fit q.npy y.npy -o model", "2500 labels for 4 points"),
        ("predict x.npy q.npy", "not a graphprop model"),
    ],
)
def test_bad_commands_exit_with_2(run, line, message):
    result = run(line)
    assert result.exit_code == 2
    assert message in result.stderr
    assert "Traceback" not in result.stderr


def test_the_commands_share_the_estimators_defaults():
    assert gp.CutClassifier().get_params() == DEFAULTS


def test_the_commands_start_without_scikit_learn(tmp_path):
    np.save(tmp_path / "X.npy", np.eye(4))
    np.save(tmp_path / "y.npy", [0, 1, 0, 1])
    for command in ("fit X.npy y.npy -o model", "predict model X.npy"):
        line = [sys.executable, "-X", "importtime", "-m", "graphprop", *command.split()]
        run = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, check=True)
        assert "sklearn" not in run.stderr
        assert "scipy" not in run.stderr
    assert run.stdout.split() == ["0", "1", "0", "1"]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([0.5, 1, 2], "continuous"),
        ([np.nan, 1, 2], "missing"),
        ([0, 1], "2 labels for 3 points"),
        (np.eye(3), "one label a row"),
    ],
)
def test_fit_refuses_what_is_not_a_class_a_row(labels, message, tmp_path):
    files = [str(tmp_path / name) for name in ("X.npy", "y.npy", "model")]
    np.save(files[0], np.eye(3))
    np.save(files[1], labels)
    result = CliRunner().invoke(main, ["fit", *files[:2], "-o", files[2]])
    assert result.exit_code == 2
    assert message in result.output


def test_labels_are_printed_in_an_ascii_locale(tmp_path):
    np.save(tmp_path / "X.npy", np.eye(2))
    gp.CutClassifier().fit(np.eye(2), ["Zoë", "b"]).save(tmp_path / "model")
    line = [sys.executable, "-m", "graphprop", "predict", "model", "X.npy"]
    ascii_only = {**os.environ, "PYTHONIOENCODING": "ascii"}
    run = subprocess.run(line, cwd=tmp_path, env=ascii_only, capture_output=True, check=True)
    assert run.stdout.decode().split() == ["Zoë", "b"]
