"""nmslib's hnsw and sw-graph: a live index or a saved file."""

import re
import shutil
import tempfile
import threading
import weakref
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
    one_of,
    require,
)

from . import nmslib_layout

SPACES = {
    "euclidean": "l2",
    "cosine": "cosinesimil",
    "inner_product": "negdotprod",
    "manhattan": "l1",
}
# Angles rank as cosines do. The largest difference needs the user's own callable.
METRICS = {**{space: name for name, space in SPACES.items()}, "angulardist": "cosine", "linf": None}
LINK_OPTIONS = {"hnsw": "M", "sw-graph": "NN"}
OTHER_SEARCH_FROM_EF = 1000  # from here on, hnsw uses its older algorithm
WATCHED_QUERIES = 16  # few, since they are searched at every call


class NmslibAdapter(Adapter):
    """nmslib can neither tell nor restore its ef.

    So a live index is searched as it stands, with no setting on record, and any given ef goes to
    a private copy.
    """

    name = library = "nmslib"
    filters = False
    tunable = MappingProxyType({"ef": Setting(1)})
    points: Array

    @classmethod
    def accepts(cls, source: object) -> bool:
        return comes_from(source, "nmslib") and hasattr(source, "knnQueryBatch")

    @classmethod
    def accepts_file(cls, path: Path) -> bool:
        return nmslib_layout.form_of(path) is not None

    def __init__(self, source: Any, metric: Metric | None) -> None:
        self.source, self._lock = source, threading.Lock()
        if isinstance(source, Path):
            self._path = source.absolute()
            self.layout = nmslib_layout.from_file(source, str(source))
            if self.layout.space is None and metric is None:
                raise InputError(
                    f"this nmslib file records no metric: say which of {', '.join(SPACES)} "
                    f"{source} was built with (metric=, or --metric)"
                )
            self._space = self.layout.space or _space_of(metric)
            self.settings = {"ef": self.layout.ef}
        else:
            _nmslib()
            self._space = _supported_space(source)
            self._path = self._saved_copy()
            self.layout = nmslib_layout.from_file(self._path, "the nmslib index")
        self.metric, self.points = METRICS[self._space], self.layout.records["vector"]
        self.ids = IdMap(self.layout.records["id"].astype(np.int64)).require_distinct()
        self._state = self._current_state()

    def _current_state(self) -> object:
        """Short of saving it again, a live index shows a rebuild only in its answers."""
        if isinstance(self.source, Path):
            return None
        queries = np.ascontiguousarray(self.points[:: len(self.points) // WATCHED_QUERIES + 1])
        results = self.source.knnQueryBatch(queries, WATCHED_QUERIES, 1)
        return len(self.source), [(ids.tolist(), lengths.tolist()) for ids, lengths in results]

    def has_changed(self) -> bool:
        return self._current_state() != self._state

    def side_files(self) -> list[Path]:
        return [Path(f"{self._path}.dat")]

    def _saved_copy(self) -> Path:
        """nmslib shows its links only in a file, which lasts as long as this adapter."""
        path = Path(tempfile.mkdtemp(prefix="graphprop-"), "index")
        weakref.finalize(self, shutil.rmtree, path.parent, ignore_errors=True)
        try:
            self.source.saveIndex(str(path))
        except ValueError as error:
            raise InputError(f"the nmslib index is not built yet: {error}") from None
        if nmslib_layout.form_of(path) != "optimised":
            if len(self.source) == 0:
                raise InputError("the nmslib index is empty")
            self.source.saveIndex(str(path), save_data=True)
        return path

    @classmethod
    def build(
        cls,
        points: Array,
        metric: Metric,
        *,
        rng: np.random.Generator,
        n_threads: int,
        method: str = "hnsw",
        M: int = 16,
        ef_construction: int = 200,
        ef: int | None = None,
    ) -> Any:
        """`M` is sw-graph's ``NN``. nmslib takes no seed, so `rng` has no effect."""
        links = LINK_OPTIONS[one_of("method", method, tuple(LINK_OPTIONS))]
        options = {
            links: int(Setting(2, nmslib_layout.MAX_LINKS // 2 - 1).check("M", M)),
            "efConstruction": min(as_count("ef_construction", ef_construction), len(points)),
            "indexThreadQty": n_threads,
        }
        beam = None if ef is None else _beam(as_count("ef", ef), len(points))
        index = _nmslib().init(_space_of(metric), method=method)
        index.addDataPointBatch(np.ascontiguousarray(points, np.float32))
        index.createIndex(options)
        index.setQueryTimeParams(beam)
        return index

    def layers(self) -> Layers:
        return self.layout.layers

    @cached_property
    def _private(self) -> Any:
        index = _nmslib().init(self._space, method=self.layout.method)
        index.loadIndex(str(self._path), load_data=self.layout.space is None)
        return index

    def search(
        self, queries: Array, k: int, *, settings: Settings, allowed: Mask | None, n_threads: int
    ) -> Slots:
        queries = np.ascontiguousarray(queries, np.float32)
        with self._index_at(settings) as index:
            results = index.knnQueryBatch(queries, k, n_threads)
        rows = [ids for ids, _ in results]
        return self.ids.padded_slots(np.concatenate(rows), map(len, rows), k)

    @contextmanager
    def _index_at(self, settings: Settings) -> Iterator[Any]:
        if "ef" not in settings:
            yield self.source
            return
        with self._lock:
            self._private.setQueryTimeParams(_beam(int(settings["ef"]), self.ids.size))
            yield self._private

    def code_for(self, settings: Settings) -> str:
        return f'index.setQueryTimeParams({{"efSearch": {settings["ef"]}}})'

    @contextmanager
    def single_search(
        self, k: int, *, settings: Settings, allowed: Mask | None
    ) -> Iterator[Callable[[Array], object]]:
        with self._index_at(settings) as index:
            yield lambda query: index.knnQuery(query[0], k)


def _nmslib() -> Any:
    return require("nmslib", at_least="2.1.2")


def _space_of(metric: Metric | None) -> str:
    return SPACES[one_of("nmslib's metric", metric, tuple(SPACES))]


def _supported_space(index: Any) -> str:
    """Only an index's repr tells its method and its space."""
    described = dict(re.findall(r"(method|space)='([^']*)'", repr(index)))
    one_of("nmslib's method", described.get("method"), (*LINK_OPTIONS, "small_world_rand"))
    return one_of("nmslib's space", described.get("space"), tuple(METRICS))


def _beam(ef: int, n: int) -> dict[str, int]:
    """nmslib allocates the whole beam for each query, though it can fill no more than n places."""
    return {"efSearch": min(ef, max(n, OTHER_SEARCH_FROM_EF))}
