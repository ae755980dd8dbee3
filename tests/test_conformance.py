"""Every bundled adapter, and every source that needs none, passes the public suite."""

import numpy as np
import pytest
from sklearn.neighbors import kneighbors_graph

import graphprop as gp
from graphprop.graph import registry
from graphprop.testing import check_adapter
from kgraph_files import kgraph_bytes
from libraries import library
from reference import METRICS, damaged, distances, hnswlib_index, normal

POINTS = normal(0, 400, 16)
IDS = np.random.default_rng(0).permutation(400) * 3 + 1000
LIVE = np.arange(400) % 4 > 0
NAMES = np.array([f"doc{i}" for i in range(400)], object)
ROWS = damaged(POINTS, 6, 0.05)

ALWAYS = {"recognition", "ids", "metric", "recall", "unchanged"}
SEARCH = {"search", "threads"}
WALK = {"links", "classify"}
STORED = {"neighbors", "rewrite", *WALK}
LIBRARY = {"lazy_import", "points"}
INDEX = {*LIBRARY, *SEARCH, "build"}

live_and_saved = pytest.mark.parametrize("saved", [False, True], ids=["live", "file"])


def conforms(checks, source, points=POINTS, metric="euclidean", ids=None, **options):
    """Naming the checks keeps a capability from vanishing unnoticed."""
    from_file = {"truncation"} if hasattr(source, "read_bytes") else set()
    result = check_adapter(source, points, metric=metric, ids=ids, **options)
    assert set(result.passed) == ALWAYS | checks | from_file
    assert gp.as_graph(source, points, metric=metric, ids=ids).backend == result.backend


def test_every_bundled_backend_has_a_test_here():
    bundled = [one.name for one in registry.installed() if one.entry.dist.name == "graphprop"]
    assert len(bundled) > 1
    assert [name for name in bundled if f"test_{name}" not in globals()] == []


@live_and_saved
@pytest.mark.parametrize(
    ("space", "metric"), [("l2", "euclidean"), ("cosine", "cosine"), ("ip", "inner_product")]
)
def test_hnswlib(space, metric, saved, tmp_path):
    index = hnswlib_index(POINTS, space, IDS)
    for label in IDS[~LIVE]:
        index.mark_deleted(label)
    index.save_index(str(tmp_path / "index"))
    conforms(
        INDEX | WALK | {"settings", "filter", "rewrite"},
        tmp_path / "index" if saved else index,
        POINTS[LIVE],
        ids=IDS[LIVE],
        metric=metric,
        backend="hnswlib",
        search=lambda queries, k: index.knn_query(queries, k)[0],
    )


HNSW = WALK | {"settings", "filter", "rewrite"}
IVF = {"settings", "filter"}


@live_and_saved
@pytest.mark.parametrize(
    ("factory", "metric", "checks", "options"),
    [
        ("Flat", "euclidean", {"filter"}, {}),
        ("Flat", "manhattan", {"filter"}, {}),
        ("IDMap2,Flat", "inner_product", {"filter"}, {}),
        ("HNSW8", "euclidean", HNSW, {}),
        ("HNSW8", "inner_product", HNSW, {}),
        ("L2norm,HNSW8", "cosine", HNSW, {}),
        ("HNSW8,SQ8", "euclidean", HNSW, {}),
        ("IDMap,HNSW8", "euclidean", HNSW, {}),
        ("IDMap,PCA16,HNSW8", "euclidean", HNSW, {}),
        ("NSG16", "euclidean", WALK | {"settings"}, {}),
        ("NNDescent", "euclidean", WALK | {"settings"}, {}),
        ("IVF8,Flat", "euclidean", IVF, {}),
        ("IDMap,IVF8,Flat", "euclidean", IVF, {}),
        ("IVF8,PQ8x4np", "euclidean", IVF, {"min_recall": 0.4}),
        ("PCA12,IVF8,SQ8", "euclidean", IVF, {"min_recall": 0.4}),
        ("PQ8x4np", "euclidean", set(), {"min_recall": 0.4}),
    ],
)
def test_faiss(factory, metric, checks, options, saved, tmp_path):
    faiss = library("faiss")
    kind = {"euclidean": faiss.METRIC_L2, "manhattan": faiss.METRIC_L1}.get(
        metric, faiss.METRIC_INNER_PRODUCT
    )
    if factory == "NNDescent":
        index = faiss.IndexNNDescentFlat(16, 16)
    else:
        index = faiss.index_factory(16, factory, kind)
    index.train(POINTS)
    ids = IDS + 2**40 if "IDMap" in factory or "IVF" in factory else None
    index.add(POINTS) if ids is None else index.add_with_ids(POINTS, ids)
    faiss.write_index(index, str(tmp_path / "index"))
    conforms(
        INDEX | checks,
        tmp_path / "index" if saved else index,
        ids=ids,
        metric=metric,
        backend="faiss",
        search=lambda queries, k: index.search(queries, k)[1],
        **options,
    )


@pytest.mark.parametrize(
    ("dtype", "saved"),
    [("f32", False), ("f32", True), ("f16", True), ("bf16", False), ("i8", True)],
)
@pytest.mark.parametrize(
    ("space", "metric"), [("l2sq", "euclidean"), ("cos", "cosine"), ("ip", "inner_product")]
)
def test_usearch(space, metric, dtype, saved, tmp_path):
    # i8 scales every vector to one length.
    points = POINTS / np.linalg.norm(POINTS, axis=1, keepdims=True) if dtype == "i8" else POINTS
    index = library("usearch.index").Index(ndim=16, metric=space, dtype=dtype, connectivity=6)
    ids = 3 * (399 - np.arange(400))  # a live point has key 0, which is also the padding
    index.add(ids, points, threads=1)
    index.remove(ids[~LIVE])
    index.save(str(tmp_path / "index"))
    conforms(
        INDEX | WALK | {"settings"},
        tmp_path / "index" if saved else index,
        points[LIVE],
        ids=ids[LIVE],
        metric=metric,
        backend="usearch",
        search=lambda queries, k: index.search(queries, k).keys,
        fingerprint=None if saved else lambda index: (index.save(), index.expansion_search),
    )


@live_and_saved
@pytest.mark.parametrize(
    ("method", "options"),
    [("hnsw", {"M": 6}), ("hnsw", {"M": 6, "skip_optimized_index": 1}), ("sw-graph", {"NN": 6})],
    ids=["optimised", "plain", "sw-graph"],
)
@pytest.mark.parametrize(
    ("space", "metric"), list(zip(["l2", "cosinesimil", "negdotprod", "l1"], METRICS, strict=True))
)
def test_nmslib(space, metric, method, options, saved, tmp_path):
    nmslib, ids, path = library("nmslib"), IDS - 1500, tmp_path / "index"
    index = nmslib.init(space, method=method)
    index.addDataPointBatch(POINTS, ids)
    index.createIndex({"efConstruction": 40, "indexThreadQty": 1, **options})
    index.setQueryTimeParams({"efSearch": 7})
    if saved:
        index.saveIndex(str(path), save_data=True)
        index = nmslib.init(space, method=method)
        index.loadIndex(str(path), load_data=True)

    def search(queries, k):
        return [found.tolist() for found, _ in index.knnQueryBatch(queries, k, 1)]

    conforms(
        INDEX | WALK | {"settings"},
        path if saved else index,
        ids=ids,
        metric=metric,
        backend="nmslib",
        search=search,
        fingerprint=None if saved else lambda _: search(POINTS, 5),  # only results show its ef
    )


@pytest.mark.parametrize("state", ["fresh", "prepared", "compressed"])
def test_pynndescent(state):
    """Only the Euclidean metric is built: numba compiles each one for about a minute."""
    library("pynndescent")
    index, twin = (
        gp.build(POINTS, backend="pynndescent", n_neighbors=12, rng=0, n_jobs=1).source
        for _ in range(2)
    )
    rows = index.neighbor_graph[0]
    if state != "fresh":
        index.prepare()
    if state == "compressed":
        index.compress_index()

    def fingerprint(index):  # pickling would prepare it
        values = [*vars(index).values(), *getattr(index, "_neighbor_graph", ())]
        return list(vars(index)), [x.tobytes() for x in values if isinstance(x, np.ndarray)]

    conforms(
        INDEX | {"settings"} | (WALK if state == "compressed" else STORED),
        index,
        backend="pynndescent",
        search=lambda queries, k: twin.query(queries, k)[0],
        neighbors=rows,
        fingerprint=fingerprint,
    )


@pytest.mark.parametrize("kind", ["Graph", "DiGraph", "MultiGraph", "MultiDiGraph"])
def test_networkx(kind):
    nx = library("networkx")
    graph = getattr(nx, kind)()
    graph.add_nodes_from((name, {"pos": tuple(x)}) for name, x in zip(NAMES, POINTS, strict=True))
    graph.add_edges_from((NAMES[i], NAMES[j]) for i, row in enumerate(ROWS) for j in row)
    conforms(
        LIBRARY | STORED | {"adjacent"},
        graph,
        ids=NAMES,
        backend="networkx",
        neighbors=[graph[name] for name in NAMES],
        fingerprint=lambda graph: repr([graph.graph, graph.nodes.data(), graph.edges.data()]),
    )


@live_and_saved
def test_anndata(saved, tmp_path):
    data = library("anndata").AnnData(POINTS)
    data.obs_names = NAMES
    data.obsp["distances"] = rows = kneighbors_graph(POINTS, 6, mode="distance", metric="cosine")
    data.uns["neighbors"] = {"params": {"n_neighbors": 7, "metric": "cosine", "use_rep": "X"}}
    data.write_h5ad(tmp_path / "cells.h5ad")
    conforms(
        LIBRARY | STORED,
        tmp_path / "cells.h5ad" if saved else data,
        ids=NAMES,
        metric="cosine",
        backend="anndata",
        neighbors=NAMES[rows.indices.reshape(400, 6)],
    )


@pytest.mark.parametrize("flags", [0, 1])
def test_kgraph(flags, tmp_path):
    (tmp_path / "index").write_bytes(kgraph_bytes(ROWS, walked=6, flags=flags))
    conforms(STORED, tmp_path / "index", backend="kgraph", neighbors=ROWS)


@pytest.mark.parametrize("metric", METRICS)
def test_nsw(metric):
    source = gp.build(POINTS, backend="nsw", metric=metric, M=4, rng=0).source
    checks = SEARCH | WALK | {"points", "settings", "filter", "build"}
    conforms(checks, source, metric=metric, backend="nsw")


def test_an_array_and_a_sparse_matrix():
    conforms(STORED, NAMES[ROWS], ids=NAMES, neighbors=NAMES[ROWS])
    conforms(STORED, kneighbors_graph(POINTS, 6))


def exact_search(queries, k):
    return IDS[distances(queries, POINTS).argsort(axis=1)[:, :k]]


def test_a_search_callable():
    conforms(SEARCH, exact_search, ids=IDS, search=exact_search)
