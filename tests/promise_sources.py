"""Random sources for test_promises.py, each with what its own library says of it."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse

import graphprop as gp
from libraries import library
from promise_data import Data, Judge, draw_data, pick
from reference import METRICS, distances, hnswlib_index

SPACES = {"euclidean": "l2", "cosine": "cosine", "inner_product": "ip"}


@dataclass
class Source:
    """Points are numbered by their rows in the data; `ids` are the names that graphprop gets."""

    name: str
    data: Data
    k: int
    object: Any
    ids: list
    #: Returns bytes that change if the object does.
    state: Callable
    options: dict = field(default_factory=dict)
    #: A graph's rows, padded with -1.
    rows: np.ndarray | None = None
    #: An index's own search, as search(index, queries, k, allowed ids or None, settings) -> ids.
    search: Callable | None = None
    #: Returns an index's entry point, and its layers as rows padded with -1.
    links: Callable | None = None
    #: The library's own object, if `object` is a file.
    loaded: Any = None
    deleted: np.ndarray | None = None
    allowed: np.ndarray | None = None
    #: False if graphprop's search may differ from the library's by ties and rounding.
    repeatable: bool = True

    def __post_init__(self):
        self.number = {name: row for row, name in enumerate(self.ids)}
        if self.deleted is None:
            self.deleted = np.zeros(len(self.ids), bool)

    def __str__(self):
        filtered = "" if self.allowed is None else ", filtered"
        return f"{self.name}{filtered}, k={self.k}, on {self.data}"

    @property
    def live(self):
        return ~self.deleted if self.allowed is None else ~self.deleted & self.allowed

    @property
    def allowed_ids(self):
        return None if self.allowed is None else [self.ids[i] for i in np.flatnonzero(self.allowed)]

    def wrap(self):
        return gp.as_graph(self.object, allowed=self.allowed_ids, **self.options)

    def numbers(self, ids):
        return np.array([self.number[name] for name in ids], int)

    def results(self, queries, k, settings=None, index=None):
        if index is None:
            index = self.object if self.loaded is None else self.loaded
        found = self.search(index, queries, k, self.allowed_ids, settings or {})
        return padded([[self.number[name] for name in row if name != -1] for row in found], k)

    def own_rows(self):
        if self.rows is not None:
            return self.rows
        found = np.full((len(self.ids), self.k + 1), -1)
        found[self.live] = self.results(self.data.points[self.live], self.k + 1)
        others = [[one for one in row if one != me] for me, row in enumerate(found.tolist())]
        return padded([row[: self.k] for row in others], self.k)

    def leaks(self, rows):
        if self.allowed is None or self.search is None:
            return np.zeros(len(rows), int)
        return ((rows >= 0) & ~self.allowed[rows]).sum(axis=1)


def padded(lists, width=1):
    rows = np.full((len(lists), max(width, *map(len, lists))), -1)
    for row, entries in zip(rows, lists, strict=True):
        row[: len(entries)] = entries
    return rows


def rows_of_matrix(matrix):
    matrix = scipy.sparse.csr_array(matrix)
    return padded(np.split(matrix.indices, matrix.indptr[1:-1]))


def rows_of_network(network, number):
    return padded([[number[other] for other in network[node]] for node in number])


def _draw_k(rng, n):
    return int(min(pick(rng, [1, 2, 5, 10, 10, 10, 25]), n - 1))


def _draw_ids(rng, n):
    scattered = rng.choice(pick(rng, [n, 3 * n, 2**31 - 1]), n, replace=False)
    return (scattered if rng.random() < 0.5 else np.arange(n)).tolist()


def _options(data, ids):
    given = None if ids == list(range(len(ids))) else ids
    return {"points": data.points, "metric": data.metric, "ids": given}


def _draw_rows(rng, data):
    """An exact graph with its ties broken at random, in which some entries are then spoiled."""
    n = len(data.points)
    k, order = _draw_k(rng, n), rng.permutation(n)
    rows = order[np.argpartition(Judge(data).table[:, order], k - 1)[:, :k]]
    share = pick(rng, [0, 0, 0.003, 0.03, 0.3, 1])
    spoiled = rng.random((n, pick(rng, [1, k]))) < share
    return k, np.where(spoiled, rng.integers(n, size=(n, k)), rows)


def _matrix(rows, table, ones=False):
    pairs = np.unique(np.arange(len(rows))[:, None] * len(rows) + rows)
    starts, ends = np.divmod(pairs, len(rows))
    starts, ends = starts[starts != ends], ends[starts != ends]
    weights = np.ones(len(ends)) if ones else table[starts, ends]
    return scipy.sparse.csr_matrix((weights, (starts, ends)), shape=table.shape)


def id_array(rng, folder):
    data = draw_data(rng)
    n, (k, rows) = len(data.points), _draw_rows(rng, data)
    if rng.random() < 0.3:
        rows[rng.random(rows.shape) < pick(rng, [0.02, 0.4])] = -1
    extras = [np.arange(n), np.full(n, -1), rows[:, 0]]  # self, padding and a repeat
    rows = np.column_stack([*(one for one in extras if rng.random() < 0.3), rows])
    array = np.array(rows, pick(rng, ["i4", "i8"]), order=pick(rng, "CF"))
    options, form = {"points": data.points, "metric": data.metric}, rng.random()
    if form < 0.15 and data.metric != "inner_product":
        table = distances(data.points, data.points, data.metric)
        if data.metric != "cosine":  # whose tolerance is absolute, unlike a table's
            options = {"points": table, "metric": "precomputed"}
    return Source("array", data, k, array, list(range(n)), array.tobytes, options, rows)


def sparse_matrix(rng, folder):
    data = draw_data(rng)
    k, rows = _draw_rows(rng, data)
    matrix = _matrix(rows, Judge(data).table, ones=rng.random() < 0.5)
    if rng.random() < 0.3 and matrix.data.min(initial=1) > 0:  # or else it would drop edges
        matrix = matrix.maximum(matrix.T)
    rows, matrix = rows_of_matrix(matrix), matrix.asformat(pick(rng, ["csr", "csc", "coo"]))
    ids = list(range(len(rows)))
    state = lambda: matrix.data.tobytes() + rows_of_matrix(matrix).tobytes()  # noqa: E731
    return Source("sparse", data, k, matrix, ids, state, _options(data, ids), rows)


def network(rng, folder):
    nx, data = library("networkx"), draw_data(rng)
    k, rows = _draw_rows(rng, data)
    ids = [f"node {one}" for one in _draw_ids(rng, len(rows))]
    graph = pick(rng, [nx.Graph, nx.DiGraph, nx.DiGraph, nx.MultiDiGraph])()
    graph.add_nodes_from(ids)
    graph.add_edges_from((ids[me], ids[one]) for me, row in enumerate(rows) for one in row)
    rows = rows_of_network(graph, {name: row for row, name in enumerate(ids)})
    options = {"points": data.points, "metric": data.metric}
    state = lambda: pickle.dumps(nx.to_dict_of_lists(graph))  # noqa: E731
    return Source(type(graph).__name__, data, k, graph, ids, state, options, rows)


def cells(rng, folder):
    data = draw_data(rng, ["euclidean", "cosine", "manhattan"])
    k, rows = _draw_rows(rng, data)
    matrix = _matrix(rows, Judge(data).table).astype(pick(rng, ["f4", "f8"]))
    ids = [f"cell {one}" for one in _draw_ids(rng, len(rows))]
    table = library("anndata").AnnData(np.zeros((len(ids), 1)), obsm={"X_latent": data.points})
    table.obs_names, table.obsp["distances"] = ids, matrix
    params = {"n_neighbors": k + 1, "metric": data.metric, "use_rep": "X_latent"}
    table.uns["neighbors"] = {"distances_key": "distances", "params": params}
    state = lambda: pickle.dumps((table.obsp["distances"], dict(table.uns)))  # noqa: E731
    return Source("anndata", data, k, table, ids, state, rows=rows_of_matrix(matrix))


def _hnswlib_search(index, queries, k, allowed, settings):
    admits, ef = None if allowed is None else set(allowed).__contains__, index.ef

    def search(batch, k):
        try:
            return index.knn_query(batch, k, num_threads=1, filter=admits)[0].tolist()
        except RuntimeError:  # it will not return a short row
            if len(batch) > 1:
                return [search(query[None], k)[0] for query in batch]
            return search(batch, k - 1) if k > 1 else [[]]

    index.set_ef(max(int(settings.get("ef", ef)), k))
    found = search(queries.astype(np.float32), k)
    index.set_ef(ef)
    return found


def _hnswlib_links(index):
    state = index.__getstate__()[0]
    levels, n = state["element_levels"], state["cur_element_count"]

    def rows(blocks, width):
        words = np.ascontiguousarray(blocks[:, : 4 * (width + 1)]).view(np.int32)
        return np.where(np.arange(width) < (words[:, :1] & 0xFFFF), words[:, 1:], -1)

    bottom = state["data_level0"].reshape(-1, state["size_data_per_element"])[:n]
    upper = state["link_lists"].reshape(-1, state["size_links_per_element"])
    above = [[] for _ in range(n)]
    for owner, row in zip(
        np.repeat(range(n), levels[:n]), rows(upper, state["max_M"]), strict=True
    ):
        above[owner].extend(row)
    return state["enterpoint_node"], [rows(bottom, state["max_M0"]), padded(above)]


def hnswlib(rng, folder):
    data = draw_data(rng, list(SPACES), fewest=12)
    n, ef = len(data.points), pick(rng, [10, 10, 40])
    ids, M = _draw_ids(rng, n), pick(rng, [2, 4, 8, 16])
    index = hnswlib_index(data.points, SPACES[data.metric], ids, M, pick(rng, [8, 40]), ef)
    deleted = rng.random(n) < pick(rng, [0, 0, 0.1, 0.6])
    deleted[rng.choice(n, 3, replace=False)] = False
    for row in np.flatnonzero(deleted):
        index.mark_deleted(ids[row])

    def state():
        index.save_index(str(folder / "state.bin"))
        return (folder / "state.bin").read_bytes(), index.ef

    k, options = _draw_k(rng, (~deleted).sum()), _options(data, ids)
    source = Source(f"hnswlib M={M}", data, k, index, ids, state, options, deleted=deleted)
    source.search, source.links = _hnswlib_search, _hnswlib_links
    if rng.random() < 0.4:
        source.name, source.loaded, source.object = f"saved {source.name}", index, folder / "index"
        index.save_index(str(source.object))
        source.state, source.repeatable = source.object.read_bytes, False
        options["settings"] = {"ef": ef}
    return source


def _faiss_core(index):
    faiss = library("faiss")
    return faiss.downcast_index(index.index) if hasattr(index, "id_map") else index


def _faiss_search(index, queries, k, allowed, settings):
    faiss, core = library("faiss"), _faiss_core(index)
    if hasattr(core, "hnsw"):
        params = faiss.SearchParametersHNSW(efSearch=int(settings.get("ef", core.hnsw.efSearch)))
    elif hasattr(core, "nprobe"):
        params = faiss.SearchParametersIVF(nprobe=int(settings.get("nprobe", core.nprobe)))
    else:
        params = None if allowed is None else faiss.SearchParameters()
    if allowed is not None:
        params.sel = selector = faiss.IDSelectorBatch(np.array(allowed))  # noqa: F841
    return index.search(queries.astype(np.float32), k, params=params)[1].tolist()


def _faiss_links(index):
    faiss, hnsw = library("faiss"), _faiss_core(index).hnsw
    offsets = faiss.vector_to_array(hnsw.offsets).astype(int)
    rows = padded(np.split(faiss.vector_to_array(hnsw.neighbors), offsets[1:-1]))
    return hnsw.entry_point, np.hsplit(rows, [hnsw.nb_neighbors(0)])


def faiss_index(rng, folder, kinds=("Flat", "HNSW", "HNSW", "IVF", "IVF", "PQ")):
    faiss, kind = library("faiss"), pick(rng, kinds)
    data = draw_data(rng, ["euclidean", "inner_product"], fewest=20)
    (n, dim), points = data.points.shape, data.points.astype(np.float32)
    factory = {
        "Flat": "Flat",
        "HNSW": f"HNSW{pick(rng, [4, 8, 16])}",
        "IVF": f"IVF{pick(rng, [2, 8, 16])},{pick(rng, ['Flat', 'Flat', 'SQ8'])}",
        "PQ": f"PQ{max(m for m in (1, 2, 3, 4) if dim % m == 0)}x4np",
    }[kind]
    ids = _draw_ids(rng, n)
    mapped = ids != list(range(n))
    factory = "IDMap," * (mapped and kind != "IVF") + factory
    metric = faiss.METRIC_L2 if data.metric == "euclidean" else faiss.METRIC_INNER_PRODUCT
    index = faiss.index_factory(dim, factory, metric)
    core = _faiss_core(index)
    if kind in ("IVF", "PQ"):
        clustering = core.cp if kind == "IVF" else core.pq.cp
        clustering.min_points_per_centroid, clustering.niter = 1, 4
    index.train(points)
    index.add_with_ids(points, np.array(ids)) if mapped else index.add(points)
    if kind == "HNSW":
        core.hnsw.efSearch = pick(rng, [4, 16])
    state = lambda: faiss.serialize_index(index).tobytes()  # noqa: E731
    source = Source(f"faiss {factory}", data, _draw_k(rng, n), index, ids, state)
    source.options, source.search = _options(data, ids), _faiss_search
    source.links = _faiss_links if kind == "HNSW" else None
    if rng.random() < 0.25:
        source.name, source.loaded, source.object = f"saved {source.name}", index, folder / "index"
        faiss.write_index(index, str(source.object))
        source.state = source.object.read_bytes
    return source


def faiss_hnsw(rng, folder):
    return faiss_index(rng, folder, ["HNSW"])


def faiss_tunable(rng, folder):
    return faiss_index(rng, folder, ["HNSW", "IVF"])


def _usearch_search(index, queries, k, allowed, settings):
    ef = index.expansion_search
    index.expansion_search = int(settings.get("ef", ef))
    found = index.search(queries.astype(np.float32), k, threads=1)
    index.expansion_search = ef
    return [row[:count].tolist() for row, count in zip(found.keys, found.counts, strict=True)]


def usearch(rng, folder):
    data = draw_data(rng, list(SPACES), fewest=12)
    (n, dim), M = data.points.shape, pick(rng, [3, 8, 16])
    metric = {"euclidean": "l2sq", "cosine": "cos", "inner_product": "ip"}[data.metric]
    index = library("usearch.index").Index(
        ndim=dim, metric=metric, dtype="f32", connectivity=M, expansion_add=24, expansion_search=8
    )
    ids = _draw_ids(rng, n)
    index.add(np.array(ids), data.points.astype(np.float32), threads=1)
    state = lambda: (bytes(index.save()), index.expansion_search)  # noqa: E731
    options, k = _options(data, ids), _draw_k(rng, n)
    return Source(f"usearch M={M}", data, k, index, ids, state, options, search=_usearch_search)


def _nmslib_search(index, queries, k, allowed, settings):
    found = index.knnQueryBatch(queries.astype(np.float32), k, num_threads=1)
    return [row.tolist() for row, _ in found]


def nmslib(rng, folder):
    data = draw_data(rng, fewest=12)
    space = dict(zip(METRICS, ["l2", "cosinesimil", "negdotprod", "l1"], strict=True))[data.metric]
    index, ids = library("nmslib").init(space, method="hnsw"), _draw_ids(rng, len(data.points))
    index.addDataPointBatch(data.points.astype(np.float32), ids)
    index.createIndex({"M": pick(rng, [4, 12]), "efConstruction": 20, "indexThreadQty": 1})
    k = _draw_k(rng, len(ids))
    state = lambda: _nmslib_search(index, data.queries[:30], k, None, {})  # noqa: E731
    return Source("nmslib", data, k, index, ids, state, _options(data, ids), search=_nmslib_search)


def search_callable(rng, folder):
    """Exact search among some of the points. If it leaks, it pays no heed to the filter."""
    data = draw_data(rng)
    n, leaks = len(data.points), rng.random() < 0.4
    ids, known = _draw_ids(rng, n), rng.random(n) >= pick(rng, [0, 0, 0.05, 0.5])

    def search(queries, k):
        rows = np.flatnonzero(known if leaks else known & source.live)
        table = distances(queries, data.points[rows], data.metric)
        return np.array(ids)[rows[np.argsort(table, kind="stable")[:, :k]]].tolist()

    source = Source("callable", data, _draw_k(rng, n), search, ids, tuple, _options(data, ids))
    source.search = lambda index, queries, k, allowed, settings: search(queries, k)
    return source


GRAPHS = [id_array, id_array, sparse_matrix, network, cells]
INDEXES = [hnswlib, hnswlib, faiss_index, faiss_index, usearch, nmslib, search_callable]


def _holds_its_points(source):
    """Cosine indexes hold normalised vectors, and quantisers rounded ones."""
    data, rounds = source.data, any(name in source.name for name in ("callable", "PQ", "SQ"))
    return data.points.dtype == np.float32 and data.metric != "cosine" and not rounds


def draw_source(rng, folder, makers, filters=True):
    maker = pick(rng, makers)
    source = maker(rng, folder)
    if source.rows is not None:  # a k that no row has is refused
        source.k = int(np.clip((source.rows >= 0).sum(axis=1).max(), 1, source.k))
    elif _holds_its_points(source) and rng.random() < 0.5:
        del source.options["points"], source.options["ids"]
    takes_filter = maker not in (usearch, nmslib) and "PQ" not in source.name
    if filters and takes_filter and rng.random() < 0.3:
        source.allowed = rng.random(len(source.ids)) < pick(rng, [0.2, 0.8])
        source.allowed[rng.choice(np.flatnonzero(~source.deleted), 3, replace=False)] = True
        source.k = int(min(source.k, source.live.sum() - 1))
    return source
