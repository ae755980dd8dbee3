"""One graph or index for each backend, with the calls by which its user would read it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

import graphprop as gp

from ..data import Array, saved
from .inputs import Data, K

M, EF_CONSTRUCTION, EF = 12, 48, 24


@dataclass
class Source:
    #: What `as_graph` is given.
    source: Any
    options: dict[str, Any] = field(default_factory=dict)
    #: The rows of some vertices, if they are stored.
    rows: Callable[[Array], Array] | None = None
    #: Loads an index if need be, and returns its `search(queries, k, effort)`.
    opened: Callable[[], Callable[[Array, int, Any], Array]] | None = None
    effort: float = EF
    #: The least effort that differs from any less.
    lowest: int = K
    #: Counts the components of a stored graph.
    components: Callable[[], Any] | None = None
    rebuild: Callable[[], Any] | None = None
    #: Turns rows of ids into a graph of this kind.
    of_rows: Callable[[Array], Any] = np.asarray

    def wrapped(self) -> gp.Graph:
        return gp.as_graph(self.source, **self.options)


def _matrix(rows: Array) -> Any:
    from scipy.sparse import csr_matrix

    offsets = np.arange(len(rows) + 1) * rows.shape[1]
    return csr_matrix((np.ones(rows.size), rows.ravel(), offsets), shape=(len(rows),) * 2)


def _components(matrix: Any) -> int:
    from scipy.sparse.csgraph import connected_components

    return int(connected_components(matrix, connection="weak")[0])


def array(data: Data) -> Source:
    rows = data.rows
    return Source(
        rows, {"points": data.X}, rows.__getitem__, components=lambda: _components(_matrix(rows))
    )


def _sparse_source(source: Any, matrix: Any, **options: Any) -> Source:
    def rows(vertices: Array) -> Array:
        return matrix[vertices].indices.reshape(-1, K)

    return Source(source, options, rows, components=lambda: _components(matrix))


def sparse(data: Data) -> Source:
    matrix = _matrix(data.rows)
    return _sparse_source(matrix, matrix, points=data.X)


def anndata(data: Data) -> Source:
    from anndata import AnnData

    matrix, X = _matrix(data.rows), data.X
    matrix.data = np.column_stack(
        [np.linalg.norm(X - X[one], axis=1) for one in data.rows.T]
    ).ravel()
    params = {"n_neighbors": K + 1, "metric": "euclidean", "use_rep": "X"}
    cells = AnnData(X, obsp={"distances": matrix}, uns={"neighbors": {"params": params}})
    return _sparse_source(cells, matrix)


def networkx(data: Data) -> Source:
    import networkx as nx

    def of_rows(rows: Array) -> Any:
        return nx.DiGraph(dict(enumerate(rows.tolist())))

    graph = of_rows(data.rows)
    return Source(
        graph,
        {"points": data.X},
        lambda vertices: np.array([list(graph[vertex]) for vertex in vertices.tolist()]),
        components=lambda: nx.is_weakly_connected(graph),
        of_rows=of_rows,
    )


def kgraph_file(data: Data) -> Source:
    def write(path: str) -> None:
        with open(path, "wb") as file:
            file.write(b"KNNGRAPH" + np.array([2, 1, len(data.X)], "<u4").tobytes())
            np.pad(data.rows, ((0, 0), (2, 0)), constant_values=K).astype("<u4").tofile(file)

    def read() -> Array:
        return np.fromfile(path, "<i4", offset=20).reshape(-1, K + 2)[:, 2:]

    path = saved(f"survey-{data.shape}.kgraph", write)
    return Source(
        path,
        {"points": data.X, "metric": "euclidean"},
        lambda vertices: read()[vertices],
        components=lambda: _components(_matrix(read())),
    )


def pynndescent(data: Data) -> Source:
    from pynndescent import NNDescent

    index = NNDescent(data.X, n_neighbors=K + 1, n_trees=4, n_iters=3, random_state=0)
    return Source(
        index,
        rows=lambda vertices: index.neighbor_graph[0][vertices, 1:],
        components=lambda: _components(_matrix(index.neighbor_graph[0])),
    )


def build_hnswlib(X: Array, links: int = M, beam: int = EF_CONSTRUCTION, threads: int = 1) -> Any:
    import hnswlib as library

    index = library.Index("l2", X.shape[1])
    index.init_index(len(X), links, beam)
    index.add_items(X, num_threads=threads)
    return index


def hnswlib_path(data: Data) -> str:
    return saved(
        f"survey-{data.shape}.hnswlib",
        lambda path: build_hnswlib(data.X, threads=-1).save_index(path),
    )


def load_hnswlib(path: str, dim: int) -> Any:
    import hnswlib as library

    index = library.Index("l2", dim)
    index.load_index(path)
    index.set_ef(EF)
    return index


def hnswlib_search(index: Any) -> Callable[[Array, int, Any], Array]:
    def search(queries: Array, k: int, effort: int) -> Array:
        index.set_ef(effort)
        found = index.knn_query(queries, k, num_threads=1)[0].view(np.int64)
        index.set_ef(EF)
        return found

    return search


def hnswlib(data: Data) -> Source:
    index = load_hnswlib(hnswlib_path(data), data.shape.dim)
    return Source(
        index, opened=lambda: hnswlib_search(index), rebuild=lambda: build_hnswlib(data.X)
    )


def hnswlib_file(data: Data) -> Source:
    path = hnswlib_path(data)
    return Source(
        path,
        {"metric": "euclidean", "settings": {"ef": EF}},
        opened=lambda: hnswlib_search(load_hnswlib(path, data.shape.dim)),
    )


def search_callable(data: Data) -> Source:
    search = hnswlib_search(load_hnswlib(hnswlib_path(data), data.shape.dim))
    options = {"points": data.X, "metric": "euclidean"}
    return Source(lambda queries, k: search(queries, k, EF), options, opened=lambda: search)


def _faiss_index(data: Data, factory: str) -> tuple[Any, Callable[[], Any]]:
    import faiss

    def build() -> Any:
        index = faiss.index_factory(data.shape.dim, factory)
        index.train(data.X)
        index.add(data.X)
        return index

    path = saved(f"survey-{data.shape}.{factory}", lambda path: faiss.write_index(build(), path))
    return faiss.read_index(path), build


def faiss_hnsw(data: Data) -> Source:
    import faiss

    index, build = _faiss_index(data, f"HNSW{M}")
    index.hnsw.efSearch = EF

    def search(queries: Array, k: int, effort: int) -> Array:
        return index.search(queries, k, params=faiss.SearchParametersHNSW(efSearch=effort))[1]

    return Source(index, opened=lambda: search, lowest=1, rebuild=build)


def faiss_ivf(data: Data) -> Source:
    import faiss

    index, _ = _faiss_index(data, f"IVF{int(data.shape.n**0.5) * 3 // 4},Flat")
    index.nprobe = 4

    def search(queries: Array, k: int, effort: int) -> Array:
        return index.search(queries, k, params=faiss.SearchParametersIVF(nprobe=effort))[1]

    return Source(index, {"points": data.X}, opened=lambda: search, effort=4, lowest=1)


def _built(data: Data, backend: str) -> Any:
    return gp.build(data.X, backend=backend, M=M, ef_construction=EF_CONSTRUCTION, rng=0).source


def usearch(data: Data) -> Source:
    from usearch.index import Index

    path = saved(f"survey-{data.shape}.usearch", lambda path: _built(data, "usearch").save(path))
    index = Index.restore(path)
    index.expansion_search = EF

    def search(queries: Array, k: int, effort: int) -> Array:
        index.expansion_search = effort
        found = index.search(queries, k, threads=1).keys.view(np.int64)
        index.expansion_search = EF
        return found

    return Source(index, opened=lambda: search)


def nmslib_file(data: Data) -> Source:
    """nmslib cannot save an index that it has loaded, which wrapping a live one needs."""
    import nmslib

    def opened() -> Callable[[Array, int, Any], Array]:
        index = nmslib.init("l2")
        index.loadIndex(path)

        def search(queries: Array, k: int, effort: int) -> Array:
            index.setQueryTimeParams({"efSearch": effort})
            found = [ids for ids, _ in index.knnQueryBatch(queries, k, 1)]
            return np.array([ids if len(ids) == k else np.resize(ids, k) for ids in found])

        return search

    path = saved(f"survey-{data.shape}.nmslib", lambda to: _built(data, "nmslib").saveIndex(to))
    return Source(path, {"settings": {"ef": EF}}, opened=opened, lowest=1)


STORED = (array, sparse, anndata, networkx, kgraph_file, pynndescent)
INDEXES = (hnswlib, hnswlib_file, faiss_hnsw, faiss_ivf, usearch, nmslib_file, search_callable)


@cache
def source_of(make: Callable[[Data], Source], data: Data) -> Source:
    if data.shape.is_slow_to_build and make in (networkx, pynndescent):  # these are not kept
        raise NotImplementedError
    return make(data)
