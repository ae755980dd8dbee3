"""hnswlib: a live index or a saved file."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from types import MappingProxyType
from typing import Any

import numpy as np

from graphprop.adapter import (
    Adapter,
    Array,
    DenseSpace,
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
    fingerprint,
    latest_slots,
    one_of,
    require,
    short_steps,
    temporarily,
)

from . import hnswlib_layout

SPACES = {"euclidean": "l2", "cosine": "cosine", "inner_product": "ip"}
EF_AFTER_LOADING = 10  # hnswlib's default, as a file holds no ef
# hnswlib shows its state only as a copy. An index up to this size is copied and compared at each
# call. In a larger one a sample is looked up, which finds any change to 1% of the points.
MOST_BYTES_COMPARED = 64 * 2**20
WATCHED_POINTS = 2048
# How a file's loss of recall to rounding is gauged, and the loss below any margin in use.
ROUNDING_QUERIES, ROUNDING_K, NEGLIGIBLE_LOSS = 128, 11, 1e-3
# A file is timed only if hnswlib can load it whole, which takes as much memory as the file's size.
MOST_BYTES_TIMED = 2**30

# ef belongs to the index, which several wrappers may share.
_EF_LOCK = threading.Lock()


class HnswlibAdapter(Adapter):
    name = library = "hnswlib"
    tunable = MappingProxyType({"ef": Setting(1, at_least_k=True, after_loading=EF_AFTER_LOADING)})
    points: Array
    metric: str

    @classmethod
    def accepts(cls, source: object) -> bool:
        return comes_from(source, "hnswlib") and hasattr(source, "ef")

    @classmethod
    def accepts_file(cls, path: Path) -> bool:
        return hnswlib_layout.read_header(path) is not None

    def __init__(self, source: Any, metric: Metric | None) -> None:
        self.source = source
        if isinstance(source, Path):
            self._path, self.layout = source.absolute(), hnswlib_layout.from_file(source)
            if metric is None:
                raise InputError(
                    f"an hnswlib file records no metric: say which of {', '.join(SPACES)} "
                    f"{source} was built with (metric=, or --metric)"
                )
            self.metric = one_of("hnswlib's metric", metric, tuple(SPACES))
            self.settings, self.records_metric = {"ef": EF_AFTER_LOADING}, False
        else:
            self.layout = hnswlib_layout.from_index(source)
            self.metric = {space: name for name, space in SPACES.items()}[source.space]
            self.settings = self.current_settings()
        self.points, labels = self.layout.records["vector"], self.layout.labels
        # `replace_deleted` can leave a label in two slots. Loading keeps the last.
        self.live = latest_slots(labels, self.layout.deleted)
        self.ids = IdMap(labels, self.live)
        if self.metric == "cosine":
            norms = np.linalg.norm(self.points[:: len(labels) // 64 + 1], axis=1)
            if ((norms > 1.01) | ((norms > 0.01) & (norms < 0.99))).any():
                raise InputError(
                    f"{source} is not a cosine index: hnswlib would have stored unit vectors"
                )

    def current_settings(self) -> Settings:
        with _EF_LOCK:
            return self.settings if isinstance(self.source, Path) else {"ef": self.source.ef}

    def has_changed(self) -> bool:
        index, records = self.source, self.layout.records
        if isinstance(index, Path):
            return False
        if index.element_count != len(records):
            return True
        if records.nbytes > MOST_BYTES_COMPARED:
            return self._sample_has_changed()
        return fingerprint(index.__getstate__()[0]["data_level0"]) != self._fingerprint

    @cached_property
    def _fingerprint(self) -> int:
        return fingerprint(self.layout.records)

    def _sample_has_changed(self) -> bool:
        slots = np.random.default_rng(0).integers(self.ids.size, size=WATCHED_POINTS)
        live = slots if self.live is None else slots[self.live[slots]]
        try:
            now = np.asarray(self.source.get_items(self.ids.of(live)), np.float32)
        except RuntimeError:  # one of them was deleted
            return True
        if self.metric == "cosine":  # chroma-hnswlib returns them at their first length
            now /= np.linalg.norm(now, axis=1, keepdims=True) + np.float32(1e-30)
        if not np.allclose(now, self.points[live], rtol=1e-5, atol=0):
            return True
        gone = self.ids.of(slots[self.layout.deleted[slots]])
        for label in gone[self.ids.find(gone) < 0].tolist():
            with suppress(RuntimeError):
                self.source.get_items([label])
                return True
        return False

    @classmethod
    def build(
        cls,
        points: Array,
        metric: Metric,
        *,
        rng: np.random.Generator,
        n_threads: int,
        M: int = 16,
        ef_construction: int = 200,
        ef: int = EF_AFTER_LOADING,
    ) -> Any:
        space = SPACES[one_of("hnswlib's metric", metric, tuple(SPACES))]
        index = require("hnswlib").Index(space, points.shape[1])
        index.init_index(
            len(points),
            M=as_count("M", M, 2),
            ef_construction=as_count("ef_construction", ef_construction),
            random_seed=int(rng.integers(2**31)),
        )
        index.set_ef(as_count("ef", ef))
        for step in short_steps("building", len(points)):
            index.add_items(points[step], np.arange(step.start, step.stop), num_threads=n_threads)
        return index

    def layers(self) -> Layers:
        return self._layers

    @cached_property
    def _layers(self) -> Layers:
        layout, entry = self.layout, self.layout.header.enterpoint_node
        bottom = Layer(self.ids.size, layout.records["links"], counts=layout.counts)
        return Layers((bottom, *layout.upper), entry, beam_setting="ef", in_insertion_order=True)

    def search(
        self, queries: Array, k: int, *, settings: Settings, allowed: Mask | None, n_threads: int
    ) -> Slots:
        if (index := self._searched_index) is None:
            return self._search_in_place(queries, k, settings, allowed, n_threads)
        admits, n_threads = self._filter(allowed), n_threads if allowed is None else 1
        # The beam must stay as it is when k is lowered for a short row.
        with _EF_LOCK, temporarily(index, "ef", max(int(settings["ef"]), k)):
            return self._found(
                lambda rows, count: index.knn_query(rows, count, n_threads, admits)[0],
                np.ascontiguousarray(queries, np.float32),
                k,
            )

    def _filter(self, allowed: Mask | None) -> Callable[[int], bool] | None:
        if allowed is None:
            return None
        return set(self.ids.of(np.flatnonzero(allowed)).tolist()).__contains__

    def code_for(self, settings: Settings) -> str:
        return f"index.set_ef({settings['ef']})"

    @contextmanager
    def single_search(
        self, k: int, *, settings: Settings, allowed: Mask | None
    ) -> Iterator[Callable[[Array], object] | None]:
        if (index := self._timed_index) is None:
            yield None
            return
        admits = self._filter(allowed)

        def search(query: Array) -> object:
            try:
                return index.knn_query(query, k, 1, admits)
            except RuntimeError:  # it found fewer than k
                return None

        with _EF_LOCK, temporarily(index, "ef", int(settings["ef"])):
            yield search

    @cached_property
    def _timed_index(self) -> Any:
        """The time of a replay says nothing of hnswlib's."""
        if self._searched_index is not None:
            return self._searched_index
        fits = self.layout.records.nbytes <= MOST_BYTES_TIMED
        loads = fits and find_spec("hnswlib") and self.layout.has_lengths == _is_chromas()
        return self._loaded(self._path) if loads else None

    def _search_in_place(
        self, queries: Array, k: int, settings: Settings, allowed: Mask | None, n_threads: int
    ) -> Slots:
        """Replay the search on a mapped file, which may be larger than memory."""
        space, live = DenseSpace(self.points, self.metric), ~self.layout.deleted
        live = live if allowed is None else live & allowed
        prepared = space.query_probes(np.asarray(queries, np.float32))  # as hnswlib rounds them
        return self._layers.replay(
            space, prepared, k, settings, None if live.all() else live, n_threads
        )

    @cached_property
    def _searched_index(self) -> Any:
        """A file is loaded only if the replay, which is exact, would hide hnswlib's rounding."""
        if not isinstance(self.source, Path):
            return self.source
        if self.metric == "euclidean":  # its rounding is in proportion to the distance
            return None
        queries = self.points[:: len(self.points) // ROUNDING_QUERIES + 1].astype(np.float64)
        found = self._search_in_place(queries, ROUNDING_K, {"ef": ROUNDING_K}, None, 1)[:, 1:]
        near = self.points[np.where(found < 0, found[:, :1], found)]
        # hnswlib ranks by 1 - dot in float32. It loses about that sum's error over their spread.
        error = 2.0**-23 * np.einsum("qkd,qd->qk", abs(near), abs(queries)).max(axis=1).clip(min=1)
        spread = np.ptp(np.einsum("qkd,qd->qk", near, queries), axis=1)
        loss = np.where(spread > 0, error / np.maximum(spread, error), 0)
        return self._loaded(self._path) if loss.mean() > NEGLIGIBLE_LOSS else None

    def _found(self, query: Callable[[Array, int], Array], queries: Array, k: int) -> Slots:
        """hnswlib refuses a whole batch if one row is short, so find such rows and pad them."""
        try:
            return self.ids.slots(query(queries, k))
        except RuntimeError:
            if len(queries) > 1:
                return np.vstack([self._found(query, row[None], k) for row in queries])
        found, enough, too_many = np.full((1, k), -1), 0, k
        while too_many - enough > 1:
            count = (enough + too_many) // 2
            try:
                found[:, :count], enough = self.ids.slots(query(queries, count)), count
            except RuntimeError:
                too_many = count
        return found

    def with_links(self, links: Array) -> Any:
        hnswlib, index = require("hnswlib"), self.source
        index = self._loaded(self._path) if isinstance(index, Path) else index
        if not _is_chromas():
            with _EF_LOCK:
                (state,) = index.__getstate__()
            _put_links(np.frombuffer(state["data_level0"], self.layout.records.dtype), links)
            return hnswlib.Index(state)
        # The fork's state leaves out the lengths, but its files don't.
        with TemporaryDirectory() as folder:
            self.save(index, path := Path(folder, "index"))
            start = hnswlib_layout.HEADER.size
            _put_links(np.memmap(path, self.layout.records.dtype, "r+", start, len(links)), links)
            twin = self._loaded(path)
        with _EF_LOCK:
            twin.ef, twin.num_threads = index.ef, index.num_threads
        return twin

    def _loaded(self, path: Path) -> Any:
        if isinstance(self.source, Path) and self.layout.has_lengths != _is_chromas():
            package = "chroma-hnswlib" if self.layout.has_lengths else "hnswlib"
            raise InputError(f"{self.source} was saved by {package}, which is needed to load it")
        index = require("hnswlib").Index(SPACES[self.metric], self.points.shape[1])
        index.load_index(str(path))
        return index

    def save(self, source: Any, path: Path) -> None:
        source.save_index(str(path))
        try:  # hnswlib ignores a failed write
            hnswlib_layout.from_file(path)
        except InputError:
            raise OSError("only part of the index was written; the disk may be full") from None


def _is_chromas() -> bool:
    """Tell whether Chroma's fork is installed, which has the same module name."""
    return hasattr(require("hnswlib").Index, "persist_dirty")


def _put_links(records: Array, links: Array) -> None:
    records["count"], records["links"] = (links >= 0).sum(axis=1), links.clip(min=0)
