"""Runs a faiss index's own search, so that every flag and wrapper has its effect."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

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
NEVER = 2**31 - 1  # the largest C int, which no count reaches


@dataclass(frozen=True)
class Field:
    """One place where a search setting is kept. Shards have a place each."""

    name: str
    setting: Setting
    owner: Any
    #: The Python that reaches the owner.
    path: str
    attribute: str
    #: The greatest value that is safe to search with.
    most: float = NEVER

    @property
    def value(self) -> Any:
        return getattr(self.owner, self.attribute)

    def code_for(self, value: float) -> str:
        return f"{self.path}.{self.attribute} = {min(value, self.most)}"


def fields(index: Any, path: str = "index") -> Iterator[Field]:
    """Yield the settings of the innermost indexes first. `path` is the Python for `index`."""
    if is_a(index, "IndexShards", "IndexReplicas"):
        for at in range(index.count()):
            yield from fields(faiss_parts.downcast(index.at(at)), cast(f"{path}.at({at})"))
    for kind, attribute in faiss_parts.WRAPPERS.items():
        if is_a(index, kind):
            inner = faiss_parts.downcast(getattr(index, attribute))
            yield from fields(inner, cast(f"{path}.{attribute}"))
    for kind, (graph, attribute) in BEAMS.items():
        if is_a(index, kind):
            beam, most = Setting(1, at_least_k=kind != "IndexHNSW"), _most_results(index)
            yield Field("ef", beam, getattr(index, graph), f"{path}.{graph}", attribute, most)
    if is_a(index, "IndexIVF"):
        most = _most_results(faiss_parts.downcast(index.quantizer))
        yield Field("nprobe", Setting(1, ceiling=index.nlist), index, path, "nprobe", most)
    if is_a(index, "IndexIVF", "IndexShardsIVF", "IndexIVFIndependentQuantizer"):
        for one in fields(faiss_parts.downcast(index.quantizer), cast(f"{path}.quantizer")):
            name = QUANTIZER_EF if one.name == "ef" else f"quantizer_{one.name}"
            yield replace(one, name=name, setting=replace(one.setting, times_k=False))
    if is_a(index, "IndexRefine", "IndexIVFPQR"):
        yield Field("k_factor", K_FACTOR, index, path, "k_factor")
    # These two cut a search short, and are off at 0, as they are by default.
    if is_a(index, "IndexIVF") and index.max_codes:
        codes = Setting(1, 2**63 - 1, ceiling=index.ntotal)
        yield Field("max_codes", codes, index, path, "max_codes", codes.highest)
    if is_a(index, "IndexIVFPQ") and index.polysemous_ht:
        bits = Setting(1, ceiling=8 * index.pq.code_size + 1)
        yield Field("polysemous_ht", bits, index, path, "polysemous_ht")


def cast(path: str) -> str:
    """Without this, Python would set a new attribute of the wrapper, to no effect."""
    return f"faiss.downcast_index({path})"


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


@contextmanager
def searching(
    index: Any, k: int, settings: Settings, admitted: Array | None, batch: int, n_threads: int
) -> Iterator[Callable[[Array], Any]]:
    """Yield the index's own search, with the settings in force until the block ends.

    It answers as it would for `batch` queries at once. `admitted` is a mask of slots.
    """
    cores = faiss_parts.cores(index)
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
        filtering = {"params": alive[0]} if alive else {}
        try:
            yield lambda queries: index.search(queries, k, **filtering)
        except RuntimeError as error:
            if alive and "invalid search params" in str(error):
                raise InputError(
                    "this faiss index takes no filter, which `allowed` and `partition` need"
                ) from None
            raise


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
