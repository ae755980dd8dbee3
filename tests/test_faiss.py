import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import graphprop as gp
from graphprop.cli import main
from libraries import library
from reference import normal, row_recalls

faiss = library("faiss")
merge_ondisk = library("faiss.contrib.ondisk").merge_ondisk

POINTS = normal(0, 1200, 16)
QUERIES = normal(1, 150, 16)
IDS = np.random.default_rng(0).permutation(1200) * 3 + 2**40


def built(factory):
    index = faiss.index_factory(16, factory)
    index.train(POINTS)
    if factory.startswith(("IDMap", "IVF")):
        index.add_with_ids(POINTS, IDS)
        return index, IDS
    index.add(POINTS)
    return index, np.arange(1200)


def test_compressed_vectors_pass_no_check(tmp_path):
    index, ids = built("IVF4,PQ4x4np")
    index.nprobe = 4
    assert library_recall(index, ids) < 0.5
    gate = gp.query_recall(index, queries=QUERIES, threshold=0.8, rng=0)
    assert gate.low > 0.8
    assert gate.passed is None
    assert gp.graph_recall(index, threshold=0.8, rng=0).passed is None
    assert gp.check_knn(index, rng=0).accepted is None
    with pytest.raises(AssertionError, match="give the original `points`"):
        gp.testing.assert_recall(index, at_least=0.8, queries=QUERIES)
    with pytest.raises(ValueError, match="give the original `points`"):
        gp.tune(index, queries=QUERIES)
    faiss.write_index(index, path := str(tmp_path / "index.faiss"))
    outcome = CliRunner().invoke(main, ["check", path, "--min-recall", "0.8", "--seed", "0"])
    assert (outcome.exit_code, "--points" in outcome.output) == (3, True)
    original = gp.as_graph(index, POINTS, ids=ids)
    assert gp.query_recall(original, queries=QUERIES, threshold=0.8, rng=0).passed is False
    assert gp.query_recall(original, queries=QUERIES, threshold=0.05, rng=0).passed


def library_recall(index, ids, live=None, **options):
    found = index.search(QUERIES, 10, **options)[1]
    rows = np.where(
        found < 0, -1, np.argsort(ids)[np.searchsorted(np.sort(ids), found.clip(min=0))]
    )
    return row_recalls(POINTS, rows, 10, queries=QUERIES, live=live).mean()


@pytest.mark.parametrize(
    "factory", ["Flat", "HNSW8,SQ8", "NSG16", "IVF16,Flat", "PQ4x4np", "PCA8,IVF16,SQ8"]
)
def test_results_say_when_the_stored_vectors_are_lossy(factory):
    (index, ids), lossy = built(factory), "Q" in factory
    stored = gp.query_recall(index, queries=QUERIES)
    assert (stored.lossy_vectors, "lossy" in str(stored)) == (lossy, lossy)
    assert lossy or stored.value == pytest.approx(library_recall(index, ids))
    assert not gp.query_recall(gp.as_graph(index, POINTS, ids=ids), queries=QUERIES).lossy_vectors
    assert gp.diagnose(index, rng=0).recall.lossy_vectors == lossy


@pytest.mark.parametrize(
    ("factory", "settings", "params"),
    [
        ("IDMap,HNSW8", {"ef": 30}, lambda: faiss.SearchParametersHNSW(efSearch=30)),
        ("IVF16,Flat", {"nprobe": 3}, lambda: faiss.SearchParametersIVF(nprobe=3)),
        ("Flat", {}, faiss.SearchParameters),
    ],
)
def test_settings_and_filters(factory, settings, params):
    (index, ids), live, params = built(factory), np.arange(1200) % 7 == 0, params()
    params.sel = selector = faiss.IDSelectorBatch(ids[live])
    graph = gp.as_graph(index, settings=settings, allowed=ids[live])
    truth = library_recall(index, ids, live=live, params=params)
    assert gp.query_recall(graph, queries=QUERIES).value == pytest.approx(truth)
    del selector


def test_a_pool_larger_than_the_index_does_not_hang():
    graph = gp.as_graph(built("NSG16")[0], settings={"ef": 5000})
    assert gp.query_recall(graph, 1200, queries=QUERIES[:2]).value > 0.99


def test_bad_input(tmp_path):
    with pytest.raises(ValueError, match="empty"):
        gp.as_graph(faiss.IndexFlatL2(3))
    index, _ = built("HNSW8")
    with pytest.raises(ValueError, match="3 columns"):
        gp.graph_recall(gp.as_graph(index, POINTS[:, :3]))
    whole = faiss.serialize_index(index).tobytes()
    for cut in (4, 30, 3000, len(whole) - 1):
        (tmp_path / "cut").write_bytes(whole[:cut])
        with pytest.raises(ValueError, match="truncated"):
            gp.as_graph(tmp_path / "cut")
    links = faiss.vector_to_array(index.hnsw.neighbors)
    links[0] = 1200
    faiss.copy_array_to_vector(links, index.hnsw.neighbors)
    faiss.write_index(index, str(tmp_path / "bad"))
    with pytest.raises(ValueError, match="corrupt"):
        gp.as_graph(tmp_path / "bad")


def test_a_file_whose_tables_outgrow_it_on_loading(tmp_path):
    index = faiss.index_factory(16, "IVF300,PQ16x6np")
    index.train(POINTS)
    index.add(POINTS)
    faiss.write_index(index, str(tmp_path / "index"))
    assert gp.graph_recall(tmp_path / "index", rng=0) == gp.graph_recall(index, rng=0)


def test_an_index_of_an_unknown_kind_is_refused(tmp_path):
    with pytest.raises(ValueError, match="IndexRandom is not supported"):
        gp.as_graph(faiss.IndexRandom(16, 100))
    faiss.write_index_binary(faiss.IndexBinaryFlat(16), str(tmp_path / "bits"))
    with pytest.raises(ValueError, match="binary faiss indexes"):
        gp.as_graph(tmp_path / "bits")


def test_every_kind_of_factory_string_live_and_saved():
    sweep = [sys.executable, Path(__file__).with_name("faiss_sweep.py")]
    lines = subprocess.run(sweep, capture_output=True, check=True).stdout.splitlines()
    outcomes = {factory: found for factory, _, *found in map(json.loads, lines)}
    assert len(outcomes) > 20
    assert {factory: found for factory, found in outcomes.items() if found != ["measured"] * 2} == {
        factory: ["measured, given points"] * 2 for factory in ["IVF8,ITQ16,SH1", "PCAW16,HNSW8"]
    }


def measured(source, points=None, **options):
    graph = gp.as_graph(source, points, **options)
    return pytest.approx(gp.query_recall(graph, queries=QUERIES, samples=150).value)


@pytest.mark.parametrize("factory", ["IVF4,Flat", "IDMap,Flat", "IDMap2,HNSW8"])
@pytest.mark.parametrize(("last", "message"), [(7, "the id 7 repeats"), (-1, "id -1")])
def test_ids_that_name_no_single_vector_are_refused(factory, last, message):
    index = faiss.index_factory(16, factory)
    index.train(POINTS)
    index.add_with_ids(POINTS, np.append(np.arange(1199), last))
    with pytest.raises(gp.InputError, match=message):
        gp.as_graph(index)


def test_an_id_map_that_removal_has_garbled_is_refused():
    index, ids = built("IDMap,IVF4,Flat")
    index.remove_ids(ids[:9])
    with pytest.raises(gp.InputError, match="remove_ids"):
        gp.as_graph(index)


def test_an_index_whose_own_search_would_abort_is_refused():
    index = faiss.IndexIVFPQR(faiss.IndexFlatL2(16), 16, 4, 2, 4, 2, 4)
    index.train(POINTS)
    index.add_with_ids(POINTS, IDS)
    with pytest.raises(gp.InputError, match="IndexIVFPQR"):
        gp.as_graph(index)


def test_deduplicated_copies_are_points_too():
    points, index = POINTS[np.arange(1200) % 500], faiss.index_factory(16, "IVF4,FlatDedup")
    index.train(points)
    index.add_with_ids(points, IDS)
    graph = gp.as_graph(index)
    np.testing.assert_array_equal(graph.space.vectors(graph.ids.find(IDS)), points)


@pytest.mark.parametrize("count", [100, 4500])
@pytest.mark.parametrize("factory", ["Flat", "PCA32,Flat"])
def test_queries_take_the_path_of_the_batch_that_was_given(factory, count):
    points, queries = (normal(seed, n, 32) + 3000 for seed, n in [(2, 300), (3, count)])
    index = faiss.index_factory(32, factory)
    index.train(points)
    index.add(points)
    truth = row_recalls(points, index.search(queries, 10)[1], 10, queries=queries).mean()
    assert (truth < 0.9) == (count == 4500 and factory == "Flat")
    result = gp.query_recall(gp.as_graph(index, points), queries=queries, samples=300, rng=0)
    assert result.value == pytest.approx(truth, abs=0.03)


def test_vectors_that_were_centred_before_they_were_normalised():
    index = faiss.index_factory(16, "PCA16,L2norm,Flat")
    index.train(POINTS + 3)
    index.add(POINTS + 3)
    result = gp.query_recall(index, queries=QUERIES + 3)
    assert result.lossy_vectors
    assert result.value > 0.999


@pytest.mark.parametrize("flag", ["check_relative_distance", "search_bounded_queue"])
def test_hnsw_flags_are_searched_with_and_kept_but_never_replayed(flag):
    index, ids = built("HNSW8")
    index.hnsw.efSearch = 4
    setattr(index.hnsw, flag, False)
    assert measured(index) == library_recall(index, ids)
    with pytest.raises(gp.InputError, match="needs `queries`"):
        gp.query_recall(index, rng=0)
    mended = gp.repair(index, queries=QUERIES, rng=0).repaired
    assert (getattr(mended.hnsw, flag), mended.hnsw.efSearch) == (False, 4)


def test_a_quantisers_beam_is_a_setting_that_advice_names():
    index, ids = built("IVF128_HNSW4,Flat")
    quantiser = faiss.downcast_index(index.quantizer)
    index.nprobe, quantiser.hnsw.efSearch = 96, 4
    assert "Raise quantizer_efSearch" in str(gp.diagnose(index, queries=QUERIES, rng=0))
    raised = measured(index, settings={"quantizer_efSearch": 100})
    assert quantiser.hnsw.efSearch == 4
    quantiser.hnsw.efSearch = 100
    assert raised == library_recall(index, ids)


def test_advice_raises_every_setting_that_is_too_small():
    advice = str(gp.diagnose(built("IDMap,IVF8,PQ4x4np,RFlat")[0], queries=QUERIES, rng=0))
    assert "because nprobe=1 and k_factor=1 are too small" in advice
    assert float(advice.partition("` gives ")[2][:4]) >= 0.95


def test_a_refiner_with_settings_and_a_filter():
    (index, ids), live = built("IDMap,IVF8,PQ4x4np,RFlat"), np.arange(1200) % 3 == 0
    selector = faiss.IDSelectorBatch(np.flatnonzero(live))
    base = faiss.SearchParametersIVF(nprobe=4, sel=selector)
    params = faiss.IndexRefineSearchParameters(k_factor=3, base_index_params=base)
    found = measured(index, settings={"nprobe": 4, "k_factor": 3}, allowed=ids[live])
    assert found == library_recall(index, ids, live=live, params=params)
    assert not gp.as_graph(index).lossy


@pytest.mark.parametrize("kind", ["successive", "own ids", "replicas"])
def test_shards_and_replicas(kind):
    index = faiss.IndexShards(16, False, kind == "successive")
    halves, ids = [slice(500), slice(500, None)], np.arange(1200) if kind == "successive" else IDS
    if kind == "replicas":
        index, halves = faiss.IndexReplicas(16, False), [slice(None)] * 2
    parts = [faiss.index_factory(16, "IVF8,Flat") for _ in halves]
    for nprobe, (part, rows) in enumerate(zip(parts, halves, strict=True), 1):
        part.train(POINTS)
        part.add(POINTS[rows]) if kind == "successive" else part.add_with_ids(
            POINTS[rows], ids[rows]
        )
        part.nprobe = 1 if kind == "replicas" else nprobe
        index.addIndex(part)
    assert measured(index) == library_recall(index, ids) == measured(index, POINTS, ids=ids)
    assert measured(index, settings={"nprobe": 8}) == 1


def test_lists_on_disk(tmp_path):
    (index, ids), folder = built("IVF8,Flat"), tmp_path / "first"
    folder.mkdir()
    truth = library_recall(index, ids)
    faiss.write_index(index, str(tmp_path / "whole"))
    assert measured(faiss.read_index(str(tmp_path / "whole"), faiss.IO_FLAG_MMAP)) == truth
    index.reset()
    merge_ondisk(index, [str(tmp_path / "whole")], str(folder / "lists"))
    faiss.write_index(index, str(folder / "index"))
    assert measured(index) == truth == measured(folder / "index")
    folder = folder.rename(tmp_path / "moved")
    graph = gp.as_graph(folder / "index")
    assert measured(graph) == truth
    os.truncate(folder / "lists", 100)
    with pytest.raises(gp.InputError, match="lists is truncated"):
        gp.as_graph(folder / "index")
    (folder / "lists").unlink()
    with pytest.raises(gp.InputError, match="cannot find"):
        gp.as_graph(folder / "index")


def test_files_need_a_release_that_checks_them(tmp_path, monkeypatch):
    index, ids = built("Flat")
    faiss.write_index(index, str(tmp_path / "index"))
    monkeypatch.setattr(faiss, "__version__", "1.12.0")
    assert measured(index) == library_recall(index, ids)
    with pytest.raises(ImportError, match=r"1\.16 or later, but 1\.12\.0"):
        gp.as_graph(tmp_path / "index")
