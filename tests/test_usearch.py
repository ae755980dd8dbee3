import numpy as np
import pytest

import graphprop as gp
from libraries import library
from reference import normal, row_recalls

Index = library("usearch.index").Index

POINTS = normal(0, 1000, 12)
QUERIES = normal(1, 150, 12)


def built(metric="l2sq", dtype="f32", n=1000):
    index = Index(ndim=12, metric=metric, dtype=dtype, connectivity=4, expansion_search=12)
    index.add(np.arange(n)[::-1].copy(), POINTS[:n][::-1].copy(), threads=1)
    return index


@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16", "i8"])
def test_results_say_when_the_stored_vectors_are_rounded(dtype):
    index = built("cos", dtype)
    truth = row_recalls(POINTS, index.search(QUERIES, 10).keys, 10, "cosine", QUERIES).mean()
    stored = gp.query_recall(index, queries=QUERIES)
    assert stored.lossy_vectors == (dtype != "f32")
    assert stored.value == pytest.approx(truth, abs=0.02)


def test_damage_never_crashes(tmp_path):
    whole, rng, refused = np.frombuffer(built(n=60).save(), np.uint8), np.random.default_rng(0), 0
    for cut in range(0, len(whole), 41):
        (tmp_path / "cut").write_bytes(whole[:cut])
        with pytest.raises(ValueError, match=r"truncated|empty"):
            gp.as_graph(tmp_path / "cut")
    head = 8 + 60 * 48
    for trial in range(500):
        data = whole.copy()
        data[head + trial % 104 if trial < 312 else rng.integers(head, len(data))] = rng.choice(
            [0, 1, 99, 255]
        )
        (tmp_path / str(trial)).write_bytes(data)
        try:
            assert 0 <= gp.graph_recall(gp.as_graph(tmp_path / str(trial)), 3).value <= 1
        except gp.InputError:
            refused += 1
    assert 100 < refused < 500
    with pytest.raises(ValueError, match="empty"):
        gp.as_graph(Index(ndim=3))


@pytest.mark.parametrize("dtype", ["i8", "f32", "f16"])
def test_int8_queries_reach_an_index_of_int8_vectors_as_they_are(dtype):
    points, queries = ((part * 12 + 30).astype("i1") for part in (POINTS, QUERIES))
    index = Index(ndim=12, metric="l2sq", dtype=dtype)
    index.add(np.arange(1000), points, threads=1)
    truth = row_recalls(points, index.search(queries, 10).keys, 10, queries=queries).mean()
    assert truth > 0.9
    graph = gp.as_graph(index, points)
    assert gp.query_recall(graph, queries=queries, samples=150).value == pytest.approx(truth)
    assert gp.graph_recall(index, rng=0).value > 0.9
    if dtype == "i8":
        stored = gp.query_recall(index, queries=queries, samples=150)
        assert (stored.value, stored.lossy_vectors) == (pytest.approx(truth), False)
    else:
        with pytest.raises(gp.InputError, match="another scale"):
            gp.query_recall(index, queries=queries)


@pytest.mark.parametrize(
    ("kind", "dtype"), [("i1", "i8"), ("i1", "f32"), ("u1", "f32"), ("f8", "f64")]
)
def test_a_build_is_searched_as_it_was_filled(kind, dtype):
    points = POINTS.astype(float) * 1e-6 + 50 if kind == "f8" else (POINTS * 12 + 60).astype(kind)
    assert gp.graph_recall(gp.build(points, backend="usearch", dtype=dtype), rng=0).value > 0.95


def test_an_old_release_is_named(monkeypatch):
    monkeypatch.setattr(library("usearch"), "__version__", "2.9.2")
    with pytest.raises(ImportError, match=r"usearch 2\.26\.5 or later, but 2\.9\.2"):
        gp.as_graph(built(n=20))
