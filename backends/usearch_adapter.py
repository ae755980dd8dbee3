"""usearch: a live index or a saved file."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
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
    Layers,
    Mask,
    Metric,
    Setting,
    Settings,
    Slots,
    as_count,
    comes_from,
    fingerprint,
    latest_slots,
    mapped_bytes,
    one_of,
    require,
    short_steps,
    temporarily,
)

from . import usearch_layout

METRICS = {"euclidean": "l2sq", "cosine": "cos", "inner_product": "ip"}
REMOVED_KEY = 2**64 - 1  # what usearch writes over a removed vector's key
EF_AFTER_LOADING = 64  # usearch's default, as a file holds no beam

_EF_LOCK = threading.Lock()  # the beam belongs to the index, which several wrappers may share


class UsearchAdapter(Adapter):
    name = library = "usearch"
    filters = False
    tunable = MappingProxyType({"ef": Setting(1, at_least_k=True)})

    @classmethod
    def accepts(cls, source: object) -> bool:
        return comes_from(source, "usearch") and hasattr(source, "expansion_search")

    @classmethod
    def accepts_file(cls, path: Path) -> bool:
        return usearch_layout.head_offset(mapped_bytes(path)) is not None

    def __init__(self, source: Any, metric: Metric | None) -> None:
        self.source, self._points_are_stored = source, False
        if isinstance(source, Path):
            layout = usearch_layout.parse(mapped_bytes(source), str(source))
            self._path = source.absolute()
        else:
            _usearch()
            saved = np.frombuffer(source.save(), np.uint8)
            layout = usearch_layout.parse(saved, "the usearch index")
            self._fingerprint = fingerprint(saved)
        self.settings = self.current_settings()
        self._layout, self.metric, self.points = layout, layout.metric, layout.points()
        self.half_precision = layout.vectors.itemsize == 2
        self.lossy = self.half_precision or layout.is_normalised
        removed = layout.keys == REMOVED_KEY
        self.live = latest_slots(layout.keys, removed)
        if self.live is not None and (self.live == removed).any():
            raise InputError("usearch indexes with several vectors under one key are not supported")
        self.ids = IdMap(layout.keys, self.live)

    def current_settings(self) -> Settings:
        with _EF_LOCK:
            return {"ef": getattr(self.source, "expansion_search", EF_AFTER_LOADING)}

    def has_changed(self) -> bool:
        if isinstance(self.source, Path):
            return False
        return fingerprint(np.frombuffer(self.source.save(), np.uint8)) != self._fingerprint

    def stored_points(self) -> Array | None:
        self._points_are_stored = True
        return self.points

    @classmethod
    def build(
        cls,
        points: Array,
        metric: Metric,
        *,
        rng: np.random.Generator,
        n_threads: int,
        M: int = 16,
        ef_construction: int = 128,
        dtype: str = "f32",
    ) -> Any:
        index = _usearch().Index(
            ndim=points.shape[1],
            metric=METRICS[one_of("usearch's metric", metric, tuple(METRICS))],
            dtype=dtype,
            connectivity=as_count("M", M, 2),
            expansion_add=as_count("ef_construction", ef_construction),
        )
        as_they_are = (dtype, points.dtype.name) in [("i8", "int8"), ("f64", "float64")]
        for step in short_steps("building", len(points)):
            rows = np.ascontiguousarray(points[step], None if as_they_are else np.float32)
            index.add(np.arange(step.start, step.stop), rows, threads=n_threads)
        return index

    def layers(self) -> Layers:
        layout = self._layout
        return Layers(
            layout.layers,
            layout.entry,
            beam_setting="ef",
            rounds_queries=True,
            in_insertion_order=True,
        )

    @cached_property
    def _index(self) -> Any:
        if not isinstance(self.source, Path):
            return self.source
        try:
            return _usearch().Index.restore(str(self._path), view=True)
        except (RuntimeError, ValueError) as error:
            raise InputError(f"usearch cannot load {self.source}: {error}") from None

    def search(
        self, queries: Array, k: int, *, settings: Settings, allowed: Mask | None, n_threads: int
    ) -> Slots:
        queries = self._as_the_user_would(queries)
        with _EF_LOCK, temporarily(self._index, "expansion_search", int(settings["ef"])):
            matches = self._index.search(queries, k, threads=n_threads)
        # One query gives an unpadded row. A batch is padded with 0, which is also a key.
        keys = np.atleast_2d(matches.keys)
        counts = np.asarray(getattr(matches, "counts", keys.shape[1:]))
        return self.ids.padded_slots(keys[np.arange(keys.shape[1]) < counts[:, None]], counts, k)

    def code_for(self, settings: Settings) -> str:
        return f"index.expansion_search = {settings['ef']}"

    @contextmanager
    def single_search(
        self, k: int, *, settings: Settings, allowed: Mask | None
    ) -> Iterator[Callable[[Array], object]]:
        with _EF_LOCK, temporarily(self._index, "expansion_search", int(settings["ef"])):
            yield lambda query: self._index.search(self._as_the_user_would(query), k, threads=1)

    def _as_the_user_would(self, queries: Array) -> Array:
        """usearch scales int8 and floats differently, and would read uint8 as bits."""
        layout = self._layout
        if queries.dtype == np.int8 and (layout.vectors.dtype == np.int8 or layout.is_from_int8):
            rescaled = layout.is_normalised or layout.is_from_int8
            if rescaled and self._points_are_stored and self.metric == "euclidean":
                raise InputError(
                    "usearch stores these vectors at another scale than int8 queries have: "
                    "give as_graph the original `points` (on the command line, --points)"
                )
            return np.ascontiguousarray(queries)
        return np.ascontiguousarray(queries, "f8" if queries.dtype == np.float64 else "f4")


def _usearch() -> Any:
    return require("usearch.index", "usearch", at_least="2.26.5")
