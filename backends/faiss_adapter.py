"""faiss: HNSW, NSG, NN-descent, flat, IVF and PQ indexes, behind id maps or transforms."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np

from graphprop.adapter import (
    Adapter,
    Array,
    IdMap,
    InputError,
    Layer,
    Layers,
    Mask,
    Metric,
    Setting,
    Settings,
    Slots,
    comes_from,
    first_bytes,
    latest_slots,
    one_of,
    require,
    temporarily,
)

# What a file's first bytes are for the families read here.
FILE_TAGS = (b"IxF", b"IxM", b"IxP", b"IxS", b"IxR", b"IHN", b"INS", b"INN", b"Iw", b"IPf")
METRIC_NAMES = {
    "euclidean": "METRIC_L2",
    "inner_product": "METRIC_INNER_PRODUCT",
    "manhattan": "METRIC_L1",
}

_LOCK = threading.Lock()  # some settings belong to the index, and some to the process


def _faiss() -> Any:
    return require("faiss", "faiss-cpu")


@contextmanager
def _calling(n_threads: int) -> Iterator[Any]:
    faiss = _faiss()
    with _LOCK:
        threads = faiss.omp_get_max_threads()
        faiss.omp_set_num_threads(n_threads)
        try:
            yield faiss
        except RuntimeError as error:
            raise InputError(f"faiss refused: {str(error).rpartition(': ')[2]}") from error
        finally:
            faiss.omp_set_num_threads(threads)


class FaissAdapter(Adapter):
    name = library = "faiss"
    tunable: Mapping[str, Setting] = MappingProxyType({"ef": Setting(1), "nprobe": Setting(1)})

    @classmethod
    def accepts(cls, source: object) -> bool:
        return comes_from(source, "faiss") and hasattr(source, "metric_type")

    @classmethod
    def accepts_file(cls, path: Path) -> bool:
        return first_bytes(path, 4).startswith(FILE_TAGS)

    def __init__(self, source: Any, metric: Metric | None) -> None:
        faiss = _faiss()
        self.source = source
        # Every inner object dangles unless this one is kept alive.
        self._outer = _read(source) if isinstance(source, Path) else source
        if not isinstance(self._outer, faiss.Index):
            raise InputError("binary faiss indexes are not supported")
        self._core, self._transforms, labels = _unwrap(self._outer)
        core = self._core
        if core.ntotal == 0:
            raise InputError("the faiss index is empty")
        self._is_hnsw, self._is_ivf = (
            isinstance(core, faiss.IndexHNSW),
            isinstance(core, faiss.IndexIVF),
        )
        self._pool: Any = getattr(core, "nsg", getattr(core, "nndescent", None))
        if not (
            self._is_hnsw
            or self._is_ivf
            or self._pool
            or isinstance(core, (faiss.IndexFlatCodes, faiss.IndexFastScan))
        ):
            raise InputError(f"faiss's {type(core).__name__} is not supported")
        self._size = core.ntotal
        self._list_ids = IdMap(_inverted_ids(core)) if self._is_ivf else None
        if self._list_ids is not None:
            inner = self._list_ids.of(slice(None))
            labels = inner if labels is None else labels[inner]
            self.live = latest_slots(inner)
            self._list_ids = IdMap(inner, self.live)
        self.ids = IdMap(self._size if labels is None else labels, self.live)
        self.metric = self._recorded_metric()
        self._storage = faiss.downcast_index(core.storage) if hasattr(core, "storage") else core
        exact = isinstance(self._storage, (faiss.IndexFlat, faiss.IndexIVFFlat))
        self.lossy = not exact or any(step.d_out < step.d_in for step in self._transforms)
        self.treats_stored_as_new = not (self._is_hnsw or self._pool)
        self.tunable, self.settings = self._search_settings()
        if isinstance(source, Path):
            self.layers()  # refuses bad links before faiss follows them

    def _search_settings(self) -> tuple[dict[str, Setting], Settings]:
        """Return the setting that this kind of index has, and its present value."""
        core = self._core
        if self._is_hnsw:
            return {"ef": Setting(1)}, {"ef": core.hnsw.efSearch}
        if self._pool:
            beam = max(getattr(self._pool, "search_L", 1), 1)
            return {"ef": Setting(1, at_least_k=True)}, {"ef": beam}
        if self._is_ivf:
            return {"nprobe": Setting(1, ceiling=core.nlist)}, {"nprobe": core.nprobe}
        return {}, {}

    def _recorded_metric(self) -> str | None:
        faiss = _faiss()
        names = {getattr(faiss, constant): name for name, constant in METRIC_NAMES.items()}
        name = names.get(self._core.metric_type)
        normalised = any(
            isinstance(step, faiss.NormalizationTransform) for step in self._transforms
        )
        return "cosine" if normalised and name in ("euclidean", "inner_product") else name

    @classmethod
    def build(
        cls,
        points: Array,
        metric: Metric,
        *,
        rng: np.random.Generator,
        n_threads: int,
        factory: str = "HNSW16",
    ) -> Any:
        """`factory` is a description for `faiss.index_factory`."""
        metric = one_of("faiss's metric", metric, (*METRIC_NAMES, "cosine"))
        with _calling(n_threads) as faiss:
            constant = getattr(faiss, METRIC_NAMES.get(metric, "METRIC_INNER_PRODUCT"))
            prefix = "L2norm," if metric == "cosine" else ""
            index = faiss.index_factory(points.shape[1], prefix + factory, constant)
            index.train(points)
            index.add(points)
        return index

    def stored_points(self) -> Array | None:
        faiss, core = _faiss(), self._core
        try:
            if isinstance(self._storage, faiss.IndexFlat) and isinstance(self.source, Path):
                # Only an index that nobody else holds is sure to keep its vectors in place.
                view = faiss.rev_swig_ptr(self._storage.get_xb(), self._size * core.d)
                points = np.asarray(_Owned(view, self._outer)).reshape(self._size, core.d)
            elif self._list_ids is not None:
                twin = faiss.clone_index(core)  # a direct map would change the index
                twin.set_direct_map_type(faiss.DirectMap.Hashtable)
                points = twin.reconstruct_batch(self._list_ids.of(slice(None)))
            else:
                points = self._storage.reconstruct_n(0, self._size)
            for step in reversed(self._transforms):
                points = step.reverse_transform(points)
        except RuntimeError:
            self.no_points_reason = "faiss cannot undo its encoding or transform"
            return None
        self.points = points
        return self.points

    def layers(self) -> Layers | None:
        return self._layers

    @cached_property
    def _layers(self) -> Layers | None:
        faiss, core, size = _faiss(), self._core, self._size
        if self._is_hnsw:
            links, starts, bounds, levels = _hnsw_arrays(core.hnsw)
            entry = core.hnsw.entry_point
            if not (len(levels) == size and 0 <= entry < size and levels.max() < len(bounds)):
                raise InputError("the faiss index is corrupt: its layers do not fit its points")
            layers = []
            for level in range(levels[entry]):
                members = np.flatnonzero(levels > level) if level else None
                first = bounds[level] + (starts[:size] if members is None else starts[members])
                width = bounds[level + 1] - bounds[level]
                layers.append(Layer(size, links, first, members=members, width=width))
            return Layers(tuple(layers), entry, beam_setting="ef", beam_counts_all=True)
        if isinstance(core, faiss.IndexNSG):
            graph = core.nsg.get_final_graph()
            links = faiss.rev_swig_ptr(graph.data, size * graph.K).reshape(size, -1).copy()
            return Layers((Layer(size, links),), core.nsg.enterpoint)
        if self._pool:
            return Layers(
                (Layer(size, faiss.vector_to_array(self._pool.final_graph).reshape(size, -1)),)
            )
        return None

    def search(
        self, queries: Array, k: int, *, settings: Settings, allowed: Mask | None, n_threads: int
    ) -> Slots:
        core = self._core
        if core.ntotal != self._size:
            raise InputError("the faiss index has changed since it was wrapped; wrap it again")
        if queries.shape[1] != self._outer.d:
            raise InputError(
                f"points have {queries.shape[1]} columns, but the index has {self._outer.d}"
            )
        with _calling(n_threads) as faiss, ExitStack() as changes:
            queries, params = np.ascontiguousarray(queries, np.float32), None
            for step in self._transforms:
                queries = step.apply(queries)
            # Large batches go through a matrix product, which rounds worse. Measure that path.
            changes.enter_context(temporarily(faiss.cvar, "distance_compute_blas_threshold", 0))
            if self._is_hnsw:
                params = faiss.SearchParametersHNSW(efSearch=int(settings["ef"]))
                params.check_relative_distance = core.hnsw.check_relative_distance
                params.bounded_queue = core.hnsw.search_bounded_queue
            elif self._is_ivf:
                params = faiss.SearchParametersIVF(
                    nprobe=int(settings["nprobe"]), max_codes=core.max_codes
                )
            elif self._pool:  # a pool larger than the index never fills, and the search hangs
                beam = min(int(settings["ef"]), self._size - 1)
                changes.enter_context(temporarily(self._pool, "search_L", beam))
            if allowed is not None:
                slots = np.flatnonzero(allowed)
                selector = faiss.IDSelectorBatch(
                    slots if self._list_ids is None else self._list_ids.of(slots)
                )
                params = params or faiss.SearchParameters()
                params.sel = selector
            found = np.full((len(queries), k), -1)
            most = min(k, self._size - 1) if self._pool else k
            found[:, :most] = core.search(queries, most, params=params)[1]
        return found if self._list_ids is None else self._list_ids.slots(found)

    def with_links(self, links: Array) -> Any:
        faiss = _faiss()
        twin = faiss.deserialize_index(faiss.serialize_index(self._outer))
        hnsw = _unwrap(twin)[0].hnsw
        neighbors, starts, _, _ = _hnsw_arrays(hnsw)
        neighbors[starts[:-1, None] + np.arange(links.shape[1])] = links
        faiss.copy_array_to_vector(neighbors, hnsw.neighbors)
        return twin

    def side_files(self) -> list[Path]:
        inverted = _faiss().try_extract_index_ivf(self._outer)
        lists = inverted and _faiss().downcast_InvertedLists(inverted.invlists)
        return [Path(lists.filename)] if hasattr(lists, "filename") else []

    def save(self, source: Any, path: Path) -> None:
        with path.open("wb") as file:  # given a name, faiss ignores a failure of the last flush
            _faiss().write_index(source, _faiss().PyCallbackIOWriter(file.write))


class _Owned:
    """An array's memory together with the object that owns it."""

    def __init__(self, view: Array, owner: object) -> None:
        self.__array_interface__, self.owner = view.__array_interface__, owner


def _read(path: Path) -> Any:
    with _calling(1) as faiss:
        limit = faiss.get_deserialization_vector_byte_limit()
        # A corrupt length must not take all memory; but IVF-PQ adds tables of up to 2 GiB.
        faiss.set_deserialization_vector_byte_limit(max(path.stat().st_size, 2**31) + 1)
        try:
            return faiss.read_index(str(path))
        except (RuntimeError, MemoryError) as error:
            raise InputError(f"{path} is truncated or corrupt: {error}") from None
        finally:
            faiss.set_deserialization_vector_byte_limit(limit)


def _unwrap(index: Any) -> tuple[Any, list[Any], Array | None]:
    """Return the innermost index, the transforms before it, and its ids' outer labels."""
    faiss, labels = _faiss(), None
    transforms: list[Any] = []
    index = faiss.downcast_index(index)
    while isinstance(index, (faiss.IndexIDMap, faiss.IndexPreTransform)):
        if isinstance(index, faiss.IndexIDMap):
            own = faiss.vector_to_array(index.id_map)
            labels = own if labels is None else labels[own]
        else:
            steps = (index.chain.at(i) for i in range(index.chain.size()))
            transforms += map(faiss.downcast_VectorTransform, steps)
        index = faiss.downcast_index(index.index)
    if labels is not None and len(labels) != index.ntotal:
        raise InputError("the faiss index is corrupt: its id map does not fit its points")
    return index, transforms, labels


def _inverted_ids(index: Any) -> Array:
    faiss, lists = _faiss(), index.invlists
    sizes = ((number, lists.list_size(number)) for number in range(index.nlist))
    ids = [faiss.rev_swig_ptr(lists.get_ids(number), size).copy() for number, size in sizes if size]
    if sum(map(len, ids)) != index.ntotal:
        raise InputError("the faiss index is corrupt: its lists do not hold its points")
    return np.concatenate(ids)


def _hnsw_arrays(hnsw: Any) -> tuple[Array, Array, Array, Array]:
    fields = hnsw.neighbors, hnsw.offsets, hnsw.cum_nneighbor_per_level, hnsw.levels
    links, starts, bounds, levels = map(_faiss().vector_to_array, fields)
    return links, starts.astype(np.int64), bounds.astype(np.int64), levels
