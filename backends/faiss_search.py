"""Runs a faiss index's own search, so that every flag and wrapper has its effect."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphprop.adapter import Array, InputError, Setting, Settings, temporarily

from . import faiss_parts
from .faiss_library import LOCK, calling, is_a, library

QUANTIZER_EF = "quantizer_efSearch"  # as faiss's ParameterSpace calls it
# Where each kind of graph keeps its beam.
BEAMS = {
    "IndexHNSW": ("hnsw", "efSearch"),
    "IndexNSG": ("nsg", "search_L"),
    "IndexNNDescent": ("nndescent", "search_L"),
    "IndexPiPNN": ("pipnn", "search_L"),
}
# These never return if asked to fill a pool as large as the index.
FILLS_A_POOL = ("IndexNSG", "IndexNNDescent")
K_FACTOR = Setting(1, 2**16, integer=False, ceiling=256, times_k=True)
NEVER = 2**31 - 1


@dataclass(frozen=True)
class Field:
    """One place where a search setting is kept. Shards have a place each."""

    name: str
    setting: Setting
    owner: Any
    attribute: str
    #: The greatest value that is safe to search with.
    most: float = NEVER

    @property
    def value(self) -> Any:
        return getattr(self.owner, self.attribute)


def fields(index: Any) -> Iterator[Field]:
    """Yield the settings of the innermost indexes first."""
    for part in reversed(list(faiss_parts.parts(index))):
        yield from _beam("ef", part)
        if is_a(part, "IndexIVF"):
            most = _most_results(faiss_parts.downcast(part.quantizer))
            yield Field("nprobe", Setting(1, ceiling=part.nlist), part, "nprobe", most)
        if is_a(part, "IndexIVF", "IndexShardsIVF", "IndexIVFIndependentQuantizer"):
            yield from _beam(QUANTIZER_EF, faiss_parts.downcast(part.quantizer))
        if is_a(part, "IndexRefine", "IndexIVFPQR"):
            yield Field("k_factor", K_FACTOR, part, "k_factor")


def _beam(name: str, index: Any) -> Iterator[Field]:
    for kind, (graph, attribute) in BEAMS.items():
        if is_a(index, kind):
            setting = Setting(1, at_least_k=kind != "IndexHNSW")
            yield Field(name, setting, getattr(index, graph), attribute, _most_results(index))


def _most_results(index: Any) -> int:
    return int(index.ntotal) - 1 if is_a(index, *FILLS_A_POOL) else NEVER


def own_settings(index: Any) -> dict[str, float]:
    """A setting on which shards differ is left out, and each then keeps its own value."""
    values: dict[str, set[float]] = {}
    with LOCK:
        for field in fields(index):
            values.setdefault(field.name, set()).add(max(field.value, 1))
    return {name: found.pop() for name, found in values.items() if len(found) == 1}


def tunable(index: Any) -> dict[str, Setting]:
    """Return the settings, and first the one that limits recall."""
    found, own = {field.name: field.setting for field in fields(index)}, own_settings(index)
    # An HNSW quantiser names about as many lists as its beam holds, whatever nprobe asks for.
    if own.get(QUANTIZER_EF, NEVER) < own.get("nprobe", 0) and not found[QUANTIZER_EF].at_least_k:
        return {QUANTIZER_EF: found[QUANTIZER_EF], **found}
    return found


def search(
    index: Any,
    queries: Array,
    k: int,
    settings: Settings,
    admitted: Array | None,
    batch: int,
    n_threads: int,
) -> Array:
    """Return the ids found, as they would be for `batch` queries at once.

    `admitted` is a mask of slots.
    """
    cores, found = faiss_parts.cores(index), np.full((len(queries), k), -1)
    with LOCK:
        threshold = 0 if _uses_matrix_product(cores[0], batch) else NEVER
    with calling(n_threads) as faiss, ExitStack() as changes:
        changes.enter_context(temporarily(faiss.cvar, "distance_compute_blas_threshold", threshold))
        most = min(map(_most_results, cores))
        k = min(k, most)
        for field in fields(index):
            value = min(settings.get(field.name, field.value), field.most)
            if field.name == "k_factor":
                value = min(value, most / k)
            if value != field.value:
                changes.enter_context(temporarily(field.owner, field.attribute, value))
        alive = [] if admitted is None else _filter_parameters(index, admitted)
        rows = np.ascontiguousarray(queries, np.float32)
        found[:, :k] = index.search(rows, k, **({"params": alive[0]} if alive else {}))[1]
    return found


def _uses_matrix_product(core: Any, batch: int) -> bool:
    """Large batches go through a matrix product, which rounds worse than the direct sum."""
    faiss = library()
    if is_a(core, "IndexIVF") and not core.parallel_mode & ~core.PARALLEL_MODE_NO_HEAP_INIT:
        batch = -(-batch // faiss.omp_get_max_threads())  # each thread quantises its own share
    threshold = faiss.cvar.distance_compute_blas_threshold
    # Up to 1.13 it counts queries. Since 1.14, which added this function, it counts coordinates.
    counts_coordinates = hasattr(faiss, "get_deserialization_vector_byte_limit")
    return bool(batch * (core.d if counts_coordinates else 1) >= threshold)


def _filter_parameters(index: Any, admitted: Array) -> list[Any]:
    """Return search parameters, followed by the objects that they point to but do not own.

    Parameters replace an index's own settings, so those are copied into them.
    """
    faiss, parts = library(), list(faiss_parts.parts(index))
    if any(is_a(part, "IndexShards", "IndexReplicas") for part in parts):
        raise InputError("faiss cannot search shards or replicas with a filter")
    core, refiners = parts[-1], [part for part in parts if is_a(part, "IndexRefine")]
    if is_a(core, "IndexHNSW"):
        own = faiss.SearchParametersHNSW(efSearch=core.hnsw.efSearch)
        own.check_relative_distance = core.hnsw.check_relative_distance
        own.bounded_queue = core.hnsw.search_bounded_queue
    elif is_a(core, "IndexIVF"):
        own = faiss.SearchParametersIVF(nprobe=core.nprobe, max_codes=core.max_codes)
    elif is_a(core, "IndexPiPNN"):
        own = faiss.SearchParametersPiPNN(search_L=core.pipnn.search_L)
    else:
        own = faiss.SearchParameters()
    # An id map translates the selector that it is given, but not one nested for a refiner's base.
    filtered = faiss_parts.children(refiners[-1])[0] if refiners else index
    own.sel = selector = faiss.IDSelectorBatch(faiss_parts.labels(filtered)[admitted])
    chain = [own, selector]
    for refiner in reversed(refiners):
        outer = faiss.IndexRefineSearchParameters(k_factor=refiner.k_factor)
        outer.base_index_params = chain[0]
        chain.insert(0, outer)
    return chain
