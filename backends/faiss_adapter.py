"""faiss: graph, flat and inverted indexes, behind id maps, transforms, refiners or shards."""

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Any, Self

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
    comes_from,
    one_of,
)

from . import faiss_library, faiss_links, faiss_lists, faiss_parts, faiss_search
from .faiss_library import calling, is_a, library
from .faiss_search import searching

METRIC_NAMES = {
    "euclidean": "METRIC_L2",
    "inner_product": "METRIC_INNER_PRODUCT",
    "manhattan": "METRIC_L1",
}
# Flat indexes that keep one vector after another. Panorama's interleave them.
ROW_MAJOR = ("IndexFlat", "IndexFlatL2", "IndexFlatIP")
# Those that can encode and decode a vector without adding it.
CODECS = ("IndexScalarQuantizer", "IndexIVFScalarQuantizer", "IndexPQ", "IndexIVFPQ")


class FaissAdapter(Adapter):
    name = library = "faiss"
    lists_setting = "nprobe"
    tunable: Mapping[str, Setting] = MappingProxyType({"ef": Setting(1), "nprobe": Setting(1)})

    @classmethod
    def accepts(cls, source: object) -> bool:
        return comes_from(source, "faiss") and hasattr(source, "metric_type")

    @classmethod
    def accepts_file(cls, path: Path) -> bool:
        return faiss_library.is_index_file(path)

    def __init__(self, source: Any, metric: Metric | None) -> None:
        self.source = source
        # Every inner object dangles unless this one is kept alive.
        self._owner = faiss_library.read(source) if isinstance(source, Path) else source
        if not isinstance(self._owner, library().Index):
            raise InputError("binary faiss indexes are not supported")
        self._index = index = faiss_parts.downcast(self._owner)
        parts, self._cores = list(faiss_parts.parts(index)), faiss_parts.cores(index)
        self._is_bare = all(is_a(part, "IndexIDMap") for part in parts[:-1])  # but for id maps
        if not any(core.ntotal for core in self._cores):
            raise InputError("the faiss index is empty")
        self.ids = _distinct_ids(faiss_parts.labels(index))
        self._batch, self._state = self.ids.size, self._current_state()
        self.treats_stored_as_new = not any(
            is_a(core, *faiss_parts.GRAPH_CORES) for core in self._cores
        )
        self.n_lists = sum(core.nlist for core in self._cores if is_a(core, "IndexIVF"))
        self.replayable = all(map(faiss_links.searches_plainly, self._cores)) and not any(
            is_a(part, "IndexRefine") for part in parts
        )
        self._read_metric()
        self.tunable, self.settings = faiss_search.tunable(index), self.current_settings()
        if isinstance(source, Path):
            self.layers()  # refuses bad links before faiss follows them

    def _read_metric(self) -> None:
        """Work out what the transforms make of the innermost metric and of the stored vectors."""
        self.metric = inner = _metric_names().get(self._cores[0].metric_type)
        steps = faiss_parts.stored_transforms(self._index)
        shifts = [at for at, step in enumerate(steps) if _shifts(step)]
        norms = [at for at, step in enumerate(steps) if is_a(step, "NormalizationTransform")]
        narrowed = any(step.d_out < step.d_in for step in steps)
        self.lossy = faiss_parts.is_compressed(self._index) or narrowed
        if norms and inner in ("euclidean", "inner_product"):
            self.metric = "cosine"
            if shifts and shifts[0] < norms[-1]:  # the stored vectors lie on a sphere off centre
                self.lossy, self.points_metric = True, "euclidean"
            elif not shifts and not narrowed and self.lossy:
                self.unit_metric = inner
        elif norms:
            self.lossy = True
        # A shift changes inner products, and a rotation changes Manhattan distances.
        if inner != "euclidean" and (shifts if inner == "inner_product" else steps):
            self.replayable = False

    def _current_state(self) -> list[object]:
        if isinstance(self.source, Path):  # nobody else holds it, but lists on disk are shared
            return [faiss_parts.contents(core) for core in self._cores if faiss_lists.file_of(core)]
        flags = map(faiss_links.searches_plainly, faiss_parts.cores(self._index))
        return [*faiss_parts.contents(self._index), *flags, set(faiss_search.tunable(self._index))]

    def has_changed(self) -> bool:
        return self._current_state() != self._state

    def current_settings(self) -> Settings:
        return faiss_search.own_settings(self._index)

    def for_batch(self, size: int) -> Self:
        view = copy.copy(self)
        view._batch = size
        return view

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
        with calling(n_threads) as faiss:
            constant = getattr(faiss, METRIC_NAMES.get(metric, "METRIC_INNER_PRODUCT"))
            prefix = "L2norm," if metric == "cosine" else ""
            index = faiss.index_factory(points.shape[1], prefix + factory, constant)
            index.train(points)
            index.add(points)
        return index

    def stored_points(self) -> Array | None:
        storage, size = faiss_parts.storage(self._cores[0]), self.ids.size
        # Only an index that nobody else holds is sure to keep its vectors in place.
        if self._is_bare and type(storage).__name__ in ROW_MAJOR and isinstance(self.source, Path):
            view = library().rev_swig_ptr(storage.get_xb(), size * storage.d)
            self.points = np.asarray(_Owned(view, self._owner)).reshape(size, storage.d)
            return self.points
        try:
            self.points = faiss_parts.vectors(self._index)
        except RuntimeError:
            self.no_points_reason = "faiss cannot undo its encoding or transform"
        return self.points

    def layers(self) -> Layers | None:
        return self._layers

    @cached_property
    def _layers(self) -> Layers | None:
        return faiss_links.layers(self._cores[0]) if len(self._cores) == 1 else None

    def search(
        self, queries: Array, k: int, *, settings: Settings, allowed: Mask | None, n_threads: int
    ) -> Slots:
        if queries.shape[1] != self._index.d:
            raise InputError(
                f"points have {queries.shape[1]} columns, but the index has {self._index.d}"
            )
        found = np.full((len(queries), k), -1)
        with searching(self._index, k, settings, allowed, self._batch, n_threads) as run:
            ids = run(np.ascontiguousarray(queries, np.float32))[1]
        found[:, : ids.shape[1]] = ids
        return self.ids.slots(found)

    def code_for(self, settings: Settings) -> str | None:
        # A loaded file, like most objects, is already of its own class.
        is_cast = type(self._owner) is type(self._index)
        path = "index" if is_cast else faiss_search.cast("index")
        fields = faiss_search.fields(self._index, path)
        lines = (one.code_for(settings[one.name]) for one in fields if one.name in settings)
        return "; ".join(lines) or None

    @contextmanager
    def single_search(
        self, k: int, *, settings: Settings, allowed: Mask | None
    ) -> Iterator[Callable[[Array], object]]:
        with searching(self._index, k, settings, allowed, 1, 1) as search:
            yield search

    def list_sizes(self) -> Slots | None:
        return faiss_lists.sizes(self._cores[0]) if self.n_lists and len(self._cores) == 1 else None

    def compress(self, vectors: Array) -> Array | None:
        holder = faiss_parts.storage(self._cores[0])
        if not self._is_bare or type(holder).__name__ not in CODECS:
            return None
        quantizer = faiss_parts.downcast(holder.quantizer) if is_a(holder, "IndexIVF") else None
        if quantizer is not None and not is_a(quantizer, "IndexFlat"):
            return None  # a walk may pick another list than it did when they were added
        with calling(1):
            return np.asarray(holder.sa_decode(holder.sa_encode(vectors.astype(np.float32))))

    def part_metrics(self) -> Mapping[str, str]:
        names, kinds = _metric_names(), faiss_parts.metrics(self._index)
        return {part: names.get(kind, f"faiss metric {kind}") for part, kind in kinds.items()}

    def with_links(self, links: Array) -> Any:
        return faiss_links.relinked(self._index, links)

    def side_files(self) -> list[Path]:
        return [path for core in self._cores if (path := faiss_lists.file_of(core))]

    def save(self, source: Any, path: Path) -> None:
        with path.open("wb") as file:  # given a name, faiss ignores a failure of the last flush
            library().write_index(source, library().PyCallbackIOWriter(file.write))


class _Owned:
    """An array's memory together with the object that owns it."""

    def __init__(self, view: Array, owner: object) -> None:
        self.__array_interface__, self.owner = view.__array_interface__, owner


def _metric_names() -> dict[int, str]:
    return {getattr(library(), constant): name for name, constant in METRIC_NAMES.items()}


def _distinct_ids(labels: Array) -> IdMap:
    if np.array_equal(labels, np.arange(len(labels))):
        return IdMap(len(labels))
    if (labels == -1).any():
        raise InputError("this faiss index holds the id -1, which its searches use for no result")
    try:
        return IdMap(labels).require_distinct()
    except InputError as error:
        raise InputError(
            f"{error} in this faiss index, so a result cannot tell which vector was found. "
            "Give each vector its own id; note that add() reuses ids after remove_ids()"
        ) from None


def _shifts(step: Any) -> bool:
    return is_a(step, "CenteringTransform", "ITQTransform") or getattr(step, "have_bias", False)
