"""HTML, and the commands that diagnose, tune and repair."""

import json
import os
from html.parser import HTMLParser

import faiss
import hnswlib
import numpy as np
import pytest
from click.testing import CliRunner

import faults
import graphprop as gp
from graphprop.cli import main
from graphprop.report import write_page
from reference import damaged, knn, normal

POINTS = normal(0, 400, 5)


class Tags(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def test_ids_stay_text(tmp_path):
    ids = np.array([f"<script>{i}</script><img src=x>" for i in range(400)])
    graph = gp.as_graph(ids[damaged(POINTS, 5, 0.3)], POINTS, ids=ids)
    results = gp.diagnose(graph), gp.check_knn(graph), gp.graph_recall(graph), gp.repair(graph)
    write_page(tmp_path / "page.html", *results)
    for page in [(tmp_path / "page.html").read_text(), *(one._repr_html_() for one in results[:3])]:
        parsed = Tags(page)
        assert not {"script", "img", "link"} & set(parsed.tags)
        assert not {"src", "href"} & parsed.attributes
        assert "</script><img src=x>" in parsed.text


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    faults.duplicates(0).save_index("index.bin")
    np.save("x", POINTS)
    np.save("rows", damaged(POINTS, 5, 0.3))
    return lambda line: CliRunner().invoke(main, line.split())


@pytest.mark.parametrize("command", ["check", "diagnose", "tune --target 0.6", "repair -o new.bin"])
def test_every_command_writes_the_whole_report(run, command, tmp_path):
    result = run(f"{command} index.bin --metric euclidean --seed 0 --html page.html --json")
    assert result.exit_code == 0
    assert json.loads(result.stdout)
    page = Tags((tmp_path / "page.html").read_text())
    assert page.tags.count("svg") == 4 + (not command.startswith("repair"))
    assert page.tags.index("h1") < page.tags.index("svg") < page.tags.index("table")
    assert "Worst rows" in page.text


def test_an_index_is_gated_on_query_recall(run):
    result = run("check index.bin --metric euclidean --min-recall 0.9 --seed 0")
    assert result.exit_code == 1
    assert "query recall is below 0.9" in result.stdout
    assert "1. duplicates" in run("diagnose index.bin --metric euclidean --ef 40 --seed 0").stdout
    assert run("tune index.bin --metric euclidean --target 0.999").exit_code == 1
    faiss.write_index(gp.build(POINTS, backend="faiss", factory="NSG16").source, "nsg")
    assert "give --queries" in run("check nsg").stdout
    assert "are rows of the index" in run("check nsg --queries x.npy").stdout
    assert run("check nsg --min-recall 0.5").exit_code == 2


def test_repair_writes_a_copy_and_never_its_input(run, tmp_path):
    before = (tmp_path / "index.bin").read_bytes()
    os.symlink("index.bin", "alias")
    for options in ["-o index.bin", "--output=./alias", "-o a --html index.bin", "-o a --html a"]:
        assert run(f"repair index.bin --metric euclidean {options}").exit_code == 2
    assert run("repair rows.npy --points=x.npy -ox.npy").exit_code == 2
    assert run("repair index.bin --metric euclidean -o new.bin").exit_code == 0
    assert (tmp_path / "index.bin").read_bytes() == before
    loaded = hnswlib.Index("l2", 28)
    loaded.load_index("new.bin")
    assert gp.diagnose(loaded).unreachable == ()
    assert run("repair rows.npy --points x.npy -o new.npy").exit_code == 0
    assert np.array_equal(np.load("new.npy"), knn(POINTS, 5))
