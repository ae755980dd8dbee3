"""No message shows a password, in whichever argument it was given. Nothing here connects."""

import traceback

import click
import numpy as np
import pytest
from click.testing import CliRunner

import graphprop as gp
from graphprop.cli import main
from graphprop.errors import hide_passwords
from reference import knn, normal

X = normal(0, 30, 3)
#: Every piece of each password holds "hush".
ADDRESSES = [
    "postgresql://app:hush@/db",
    "postgresql+psycopg://me@corp:hush@hush/hush:hush hush@/db.npy",
    "redis://:12hush@/0",
    "app:hush@/db",
    "postgresql:///db?user=app&password=hush&sslmode=disable",
    "dbname=db password = 'hush \\' hush' user=app",
    "Database=db;PWD={hush; hush};UID=app",
    "postgresql://app:" + "hush" * 80 + "@/db",
]
VALID = {
    "check": "rows.npy --points x.npy",
    "diagnose": "rows.npy --points x.npy",
    "tune": "rows.npy --points x.npy",
    "repair": "rows.npy --points x.npy -o out.npy",
    "fit": "x.npy y.npy -o model",
    "predict": "model x.npy",
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x", X)
    np.save("rows", knn(X, 3))
    np.save("y", X[:, 0] > 0)
    gp.CutClassifier().fit(X, X[:, 0] > 0).save("model")


def command_lines(address):
    yield from ([address], [f"--{address}"], ["backends", address])
    for name, valid in VALID.items():
        words = valid.split()
        yield [name, *words, address]
        yield [name, address, *words[1:]]
        for param in main.get_command(None, name).params:
            if isinstance(param, click.Option):
                flag = param.opts[-1]
                yield [name, *words, f"{flag}={address}"]


@pytest.mark.parametrize("address", ADDRESSES)
def test_no_command_shows_a_password(address):
    for line in command_lines(address):
        result = CliRunner().invoke(main, line)
        assert "hush" not in result.output, line
        assert "Traceback" not in result.output, line


@pytest.mark.parametrize("address", ADDRESSES)
def test_no_exception_shows_a_password(address):
    calls = [
        lambda: gp.as_graph(address),
        lambda: gp.as_graph("rows.npy", address),
        lambda: gp.as_graph("rows.npy", X, metric=address),
        lambda: gp.as_graph("rows.npy", X, backend=address),
        lambda: gp.graph_recall(gp.as_graph("rows.npy", X), address),
        lambda: gp.query_recall(gp.build(X), queries=address),
        lambda: gp.graph_recall(gp.as_graph(lambda queries, k: address, X, metric="euclidean")),
        lambda: gp.CutClassifier.load(address),
        lambda: gp.CutClassifier.load("model").save(f"missing/{address}"),
    ]
    for call in calls:
        with pytest.raises((ValueError, TypeError)) as caught:
            call()
        assert "hush" not in "".join(traceback.format_exception(caught.value)) + repr(caught.value)


@pytest.mark.parametrize(
    "text",
    [
        "no Dask scheduler answers at tcp://scheduler:8786: timed out",
        "tcp://[::1]:8786",
        "C:\\data\\me@work\\x.npy does not exist",
        "has no columns in 'x0:x7'; recall@10 is low",
        "s3://bucket/year=2024/x.npy is empty",
    ],
)
def test_other_text_is_left_alone(text):
    assert hide_passwords(text) == text
