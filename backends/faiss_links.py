"""Reads and rewrites the links of faiss's graph indexes."""

from typing import Any

import numpy as np

from graphprop.adapter import Array, InputError, Layer, Layers

from . import faiss_parts
from .faiss_library import LOCK, is_a, library

# Fields of an HNSW index, or of its graph, that saving loses.
# Not use_visited_hashset, which affects speed alone: reading it prints to standard output.
UNSAVED_FLAGS = (
    "check_relative_distance",
    "search_bounded_queue",
    "prune_headroom",
    "keep_max_size_level0",
)
# The kinds that walk as graphprop's replay does. The others estimate or skip distances.
PLAIN_HNSW = ("IndexHNSW", "IndexHNSWFlat", "IndexHNSWSQ", "IndexHNSWPQ", "IndexHNSWCagra")


def searches_plainly(core: Any) -> bool:
    """Tell whether a core runs the usual HNSW search, with no flag that alters it."""
    return bool(
        type(core).__name__ in PLAIN_HNSW
        and core.hnsw.check_relative_distance
        and core.hnsw.search_bounded_queue
        and not getattr(core.hnsw, "search_method", 0)
        and not getattr(core, "base_level_only", False)
    )


def layers(core: Any) -> Layers | None:
    faiss, size = library(), core.ntotal
    if is_a(core, "IndexHNSW"):
        return _hnsw_layers(core.hnsw, size)
    if is_a(core, "IndexNSG"):
        graph = core.nsg.get_final_graph()
        links = faiss.rev_swig_ptr(graph.data, size * graph.K).reshape(size, -1).copy()
        return Layers((Layer(size, links),), core.nsg.enterpoint)
    if is_a(core, "IndexNNDescent"):
        links = faiss.vector_to_array(core.nndescent.final_graph)
        return Layers((Layer(size, links.reshape(size, -1)),))
    return None


def relinked(index: Any, links: Array) -> Any:
    """Return a copy of an index whose one core is an HNSW, with these bottom-layer links."""
    faiss = library()
    with LOCK:
        twin = faiss.deserialize_index(faiss.serialize_index(index))
    (old,), (new,) = faiss_parts.cores(index), faiss_parts.cores(twin)
    for original, copy in ((old, new), (old.hnsw, new.hnsw)):
        for flag in set(UNSAVED_FLAGS).intersection(dir(original)):
            setattr(copy, flag, getattr(original, flag))
    neighbors, starts, _, _ = _hnsw_arrays(new.hnsw)
    neighbors[starts[:-1, None] + np.arange(links.shape[1])] = links
    faiss.copy_array_to_vector(neighbors, new.hnsw.neighbors)
    return twin


def _hnsw_layers(hnsw: Any, size: int) -> Layers:
    (links, starts, bounds, levels), entry = _hnsw_arrays(hnsw), hnsw.entry_point
    if not (len(levels) == size and 0 <= entry < size and levels.max() < len(bounds)):
        raise InputError("the faiss index is corrupt: its layers do not fit its points")
    found = []
    for level in range(levels[entry]):
        members = np.flatnonzero(levels > level) if level else None
        first = bounds[level] + (starts[:size] if members is None else starts[members])
        width = bounds[level + 1] - bounds[level]
        found.append(Layer(size, links, first, members=members, width=width))
    return Layers(tuple(found), entry, beam_setting="ef", beam_counts_all=True)


def _hnsw_arrays(hnsw: Any) -> tuple[Array, Array, Array, Array]:
    fields = hnsw.neighbors, hnsw.offsets, hnsw.cum_nneighbor_per_level, hnsw.levels
    links, starts, bounds, levels = map(library().vector_to_array, fields)
    return links, starts.astype(np.int64), bounds.astype(np.int64), levels
