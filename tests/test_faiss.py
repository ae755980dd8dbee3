import numpy as np
import pytest

import graphprop as gp
from libraries import library
from reference import normal, row_recalls

faiss = library("faiss")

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


def test_an_index_that_hides_another_is_refused():
    with pytest.raises(ValueError, match="IndexRefineFlat is not supported"):
        gp.as_graph(built("HNSW8,RFlat")[0])
