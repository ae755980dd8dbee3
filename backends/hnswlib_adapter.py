"""hnswlib: a live index or a saved file."""

import threading
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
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
    latest_slots,
    one_of,
    require,
    short_steps,
    temporarily,
)

from . import hnswlib_layout

SPACES = {"euclidean": "l2", "cosine": "cosine", "inner_product": "ip"}
EF_AFTER_LOADING = 10
CHANGED = "the hnswlib index has grown since it was wrapped; wrap it again"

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
            self.layout = hnswlib_layout.from_file(source)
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
            with _EF_LOCK:
                self.settings = {"ef": source.ef}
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
        records, levels, blocks = self.layout.records, self.layout.levels, self.layout.blocks
        layers = [Layer(len(records), records["links"], counts=self.layout.counts)]
        first_blocks = levels.cumsum() - levels
        for level in range(1, levels.max() + 1):
            members = np.flatnonzero(levels >= level)
            rows = blocks[first_blocks[members] + level - 1]
            layers.append(Layer(len(records), rows["links"], counts=rows["count"], members=members))
        entry = self.layout.header.enterpoint_node
        return Layers(tuple(layers), entry, beam_setting="ef", in_insertion_order=True)

    def search(
        self, queries: Array, k: int, *, settings: Settings, allowed: Mask | None, n_threads: int
    ) -> Slots:
        if isinstance(self.source, Path):  # searched in place, so it may be larger than memory
            space, live = DenseSpace(self.points, self.metric), ~self.layout.deleted
            live = live if allowed is None else live & allowed
            probes = space.query_probes(queries)
            return self._layers.replay(
                space, probes, k, settings, None if live.all() else live, n_threads
            )
        admits = None
        if allowed is not None:
            admits, n_threads = set(self.ids.of(np.flatnonzero(allowed)).tolist()).__contains__, 1
        index = self.source
        if index.element_count != len(self.points):
            raise InputError(CHANGED)
        # The beam must stay as it is when k is lowered for a short row.
        with _EF_LOCK, temporarily(index, "ef", max(int(settings["ef"]), k)):
            return self._found(
                lambda rows, count: index.knn_query(rows, count, n_threads, admits)[0],
                np.ascontiguousarray(queries, np.float32),
                k,
            )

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
        if isinstance(index, Path):
            index = hnswlib.Index(SPACES[self.metric], self.points.shape[1])
            index.load_index(str(self.source))
        with _EF_LOCK:
            (state,) = index.__getstate__()
        if state["cur_element_count"] != len(links):
            raise InputError(CHANGED)
        records = np.frombuffer(state["data_level0"], self.layout.records.dtype, len(links))
        records["count"], records["links"] = (links >= 0).sum(axis=1), links.clip(min=0)
        return hnswlib.Index(state)

    def save(self, source: Any, path: Path) -> None:
        source.save_index(str(path))
        if path.stat().st_size != source.index_file_size():  # hnswlib ignores a failed write
            raise OSError("only part of the index was written; the disk may be full")
