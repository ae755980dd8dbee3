"""pynndescent: its neighbour graph, and its search on a private copy."""

import copy
import operator
import threading
from collections.abc import Mapping
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np

from graphprop.adapter import (
    Adapter,
    Array,
    ArrayOracle,
    IdMap,
    InputError,
    Layer,
    Layers,
    Mask,
    Metric,
    Setting,
    Settings,
    Slots,
    as_count,
    comes_from,
    one_of,
    require,
)

METRICS = {
    **dict.fromkeys(["euclidean", "l2", "sqeuclidean"], "euclidean"),
    # "dot" normalises its vectors.
    **dict.fromkeys(["cosine", "direct_cosine", "dot"], "cosine"),
    **dict.fromkeys(["inner_product", "proxy_inner_product", "mips"], "inner_product"),
    **dict.fromkeys(["manhattan", "taxicab", "l1"], "manhattan"),
}
# Buffers and closures that a search makes for itself when they are absent.
SEARCH_CACHES = ("_query_workspace", "_fast_plan", "_sq_workspace")
DEFAULT_EPSILON = 0.1  # that of pynndescent's query()


class PynndescentAdapter(Adapter):
    name = library = "pynndescent"
    filters = False
    tunable: Mapping[str, Setting] = MappingProxyType(
        {"epsilon": Setting(0, 100, integer=False, ceiling=0.8)}
    )
    settings: Settings = MappingProxyType({"epsilon": DEFAULT_EPSILON})

    @classmethod
    def accepts(cls, source: object) -> bool:
        return comes_from(source, "pynndescent")

    def __init__(self, source: Any, metric: Metric | None) -> None:
        require("pynndescent", at_least="0.8")  # its private attributes differ between releases
        self.source = source
        self.settings = self.current_settings()
        self._index = index = getattr(source, "index_", source)  # a fitted transformer
        if not hasattr(index, "_raw_data"):
            raise InputError(f"this {type(source).__name__} holds no index: fit it first")
        self._lock = threading.Lock()  # concurrent searches would share one workspace
        self.ids = IdMap(index._raw_data.shape[0])
        self.points = index._raw_data
        if index.metric == "mips":  # it appends a coordinate, and has no neighbour graph
            self.points = index._raw_data[:, :-1]
        elif hasattr(index, "_neighbor_graph"):  # a compressed index drops it
            self.oracle = ArrayOracle(index.neighbor_graph[0])
        if hasattr(index, "_vertex_order"):  # prepare() reorders the vectors
            self.rows = np.argsort(index._vertex_order)
        if not index.metric_kwds:
            self.metric = index.metric if callable(index.metric) else METRICS.get(index.metric)
        if index._is_proxy_distance or index.quantization:  # it ranks its candidates again
            self.tunable = {**self.tunable, "candidate_width": Setting(1, at_least_k=True)}
        self._state = self._current_state()

    def _current_state(self) -> tuple[object, ...]:
        """Fitting, updating, preparing and compressing each replace one of these."""
        index = getattr(self.source, "index_", self.source)
        return index, index._raw_data, getattr(index, "_neighbor_graph", None)

    def has_changed(self) -> bool:
        return any(map(operator.is_not, self._current_state(), self._state))

    def current_settings(self) -> Settings:
        return {"epsilon": getattr(self.source, "search_epsilon", DEFAULT_EPSILON)}

    @classmethod
    def build(
        cls,
        points: Array,
        metric: Metric,
        *,
        rng: np.random.Generator,
        n_threads: int,
        n_neighbors: int = 30,
        n_trees: int | None = None,
        n_iters: int | None = None,
        max_candidates: int | None = None,
        delta: float = 0.001,
    ) -> Any:
        if not callable(metric):
            one_of("pynndescent's metric", metric, tuple(dict.fromkeys(METRICS.values())))
        return require("pynndescent").NNDescent(
            points,
            metric=metric,
            n_neighbors=min(as_count("n_neighbors", n_neighbors, 2), len(points)),
            n_trees=n_trees,
            n_iters=n_iters,
            max_candidates=max_candidates,
            delta=delta,
            random_state=int(rng.integers(2**31)),
            n_jobs=min(n_threads, require("numba").config.NUMBA_NUM_THREADS),
        )

    def layers(self) -> Layers | None:
        if self.oracle is not None:
            return super().layers()
        index = self._private  # its pruned links are numbered as its reordered vectors are
        rows = index._search_graph[np.argsort(index._vertex_order)]
        return Layers((Layer.from_csr(rows.indptr, index._vertex_order[rows.indices]),))

    def with_rows(self, slots: Slots, distances: Array) -> Array:
        """Return ids as `neighbor_graph` gives them, each point first in its own row."""
        return np.column_stack([np.arange(len(slots)), slots]).astype(np.int32)

    @cached_property
    def _private(self) -> Any:
        """A prepared twin. `copy.copy` would prepare the original, which cannot be undone."""
        twin = object.__new__(type(self._index))
        for name, value in vars(self._index).items():
            if name in ("_neighbor_graph", "_visited", "rng_state", "search_rng_state"):
                value = copy.deepcopy(value)
            if name not in SEARCH_CACHES:
                setattr(twin, name, value)
        twin.random_state = copy.deepcopy(twin.random_state or 0)
        if not hasattr(twin, "_search_function"):
            twin.prepare()
        return twin

    def search(
        self, queries: Array, k: int, *, settings: Settings, allowed: Mask | None, n_threads: int
    ) -> Slots:
        options = dict(settings)
        if "candidate_width" in options:
            options["candidate_width"] = max(options["candidate_width"], k)
        with self._lock:
            found = self._private.query(queries.astype(np.float32), k, **options)[0]
            return np.array(found, np.int64)

    def code_for(self, settings: Settings) -> str:
        keywords = ", ".join(f"{name}={value}" for name, value in settings.items())
        if self.source is self._index:
            return f"index.query(queries, k, {keywords})"
        if set(settings) == {"epsilon"}:  # a transformer passes on no other
            return f"index.set_params(search_{keywords})"
        return f"index.index_.query(queries, k, {keywords})"
