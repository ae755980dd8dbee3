"""Reads the inverted lists of a faiss IVF index, in memory or on disk, list after list.

It never clones the index: a clone of some kinds frees memory that the original still uses.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from graphprop.adapter import Array, InputError, fingerprint, require_intact, temporarily

from .faiss_library import LOCK, is_a, library


def are_row_numbers(ids: Array, count: int) -> bool:
    """Tell whether the ids are 0 to count - 1, in any order."""
    in_range = len(ids) == count and ids.min(initial=0) >= 0 and ids.max(initial=-1) < count
    return bool(in_range and np.bincount(ids, minlength=count).all())


def ids(index: Any) -> Array:
    """Return the id of each slot."""
    listed = _listed_ids(index)
    if is_a(index, "IndexIVFFlatDedup"):
        listed = np.append(listed, _copies(index, listed)[0])
    listed = np.append(listed, _dropped(index, listed))
    if len(listed) != index.ntotal:
        raise InputError(
            f"this faiss index counts {index.ntotal:,} points, but its lists hold {len(listed):,}. "
            "faiss counts a vector that holds NaN or infinity, but puts it in no list"
        )
    if is_a(index, "IndexIVFPQR") and not are_row_numbers(listed, index.ntotal):
        raise InputError(
            "faiss ends the process when it searches an IndexIVFPQR whose ids are not 0 to n - 1: "
            "build it with add(), behind an id map"
        )
    return listed


def _dropped(index: Any, listed: Array) -> Array:
    """Return the ids that are in no list, as no centroid is nearest to NaN, if they can be told."""
    if not (0 < len(listed) < index.ntotal and is_a(_lists(index), "ArrayInvertedLists")):
        return listed[:0]
    absent = np.setdiff1d(np.arange(index.ntotal), listed)
    return absent if len(listed) + len(absent) == index.ntotal else listed[:0]


def sizes(index: Any) -> Array:
    """Return the length of each list."""
    return np.fromiter(map(_lists(index).list_size, range(index.nlist)), np.int64)


def vectors(index: Any) -> Array:
    """Return the vector of each slot, with NaN for those that are in no list."""
    points = _listed_vectors(index)
    dropped = np.full((index.ntotal - len(points), index.d), np.nan, np.float32)
    return np.vstack([points, dropped]) if len(dropped) else points


def _listed_vectors(index: Any) -> Array:
    faiss, listed = library(), _listed_ids(index)
    points = np.empty((len(listed), index.d), np.float32)
    if is_a(index, "IndexIVFFlat") and not is_a(index, "IndexIVFFlatPanorama"):
        start = 0
        for number, size in _sizes(index):
            codes = _copy_of(index, "codes", number, size * index.code_size)
            points[start : start + size] = codes.view(np.float32).reshape(size, -1)
            start += size
        if is_a(index, "IndexIVFFlatDedup"):
            return np.vstack([points, points[_copies(index, listed)[1]]])
        return points
    with LOCK, ExitStack() as changes:
        # Loading leaves this pointer of a fast-scan index null, and decoding would follow it.
        if getattr(index, "fine_quantizer", True) is None:
            for name in {"pq", "aq", "rabitq", "sq"}.intersection(dir(index)):
                changes.enter_context(temporarily(index, "fine_quantizer", getattr(index, name)))
        if are_row_numbers(listed, index.ntotal):  # with any other ids, this leaves rows unset
            return np.asarray(index.reconstruct_n(0, index.ntotal)[listed])
        places = ((number, offset) for number, size in _sizes(index) for offset in range(size))
        for place, row in zip(places, points, strict=True):
            index.reconstruct_from_offset(*place, faiss.swig_ptr(row))
    return points


def contents(index: Any) -> list[int]:
    """Return a summary of the ids, and of the codes unless those are on disk."""
    faiss, summary = library(), [fingerprint(_listed_ids(index))]
    if is_a(lists := _lists(index), "ArrayInvertedLists", "BlockInvertedLists"):
        for number, size in _sizes(index):
            codes = faiss.rev_swig_ptr(lists.get_codes(number), size * index.code_size)
            summary.append(fingerprint(codes))
    return summary


def file_of(core: Any) -> Path | None:
    """Return the file in which an index keeps its lists, if it does."""
    lists = getattr(core, "invlists", None)
    name = lists and getattr(library().downcast_InvertedLists(lists), "filename", None)
    return Path(name) if name else None


def _lists(index: Any) -> Any:
    if index.invlists is None:
        raise InputError("this faiss index was loaded without its inverted lists")
    lists = library().downcast_InvertedLists(index.invlists)
    if (path := file_of(index)) and path.is_file():
        size = path.stat().st_size
        require_intact(size >= lists.totsize, path, f"it has {size:,} of {lists.totsize:,} bytes")
    return lists


def _sizes(index: Any) -> Iterator[tuple[int, int]]:
    """Yield the number and length of each list that is not empty."""
    return ((number, size) for number, size in enumerate(sizes(index).tolist()) if size)


def _copy_of(index: Any, field: str, number: int, length: int) -> Array:
    """Stacked lists allocate what they return, so it must be released."""
    lists = index.invlists
    pointer = getattr(lists, f"get_{field}")(number)
    copy: Array = library().rev_swig_ptr(pointer, length).copy()
    getattr(lists, f"release_{field}")(number, pointer)
    return copy


def _listed_ids(index: Any) -> Array:
    each = (_copy_of(index, "ids", number, size) for number, size in _sizes(index))
    return np.concatenate([np.empty(0, np.int64), *each])


def _copies(index: Any, listed: Array) -> tuple[Array, Array]:
    """Return the ids that deduplication kept out of the lists, and the slots of their originals.

    faiss shows them only in search results, where each follows its original.
    """
    if len(listed) == index.ntotal:
        return listed[:0], listed[:0]
    every_list, origin = np.arange(index.nlist)[None], np.zeros((1, index.d), np.float32)
    with LOCK, temporarily(index, "nprobe", index.nlist), temporarily(index, "max_codes", 0):
        found = index.search_preassigned(origin, index.ntotal, every_list, None)[1][0]
    is_copy, order = ~np.isin(found, listed), np.argsort(listed)
    originals = found[np.maximum.accumulate(np.where(is_copy, 0, np.arange(len(found))))]
    return found[is_copy], order[np.searchsorted(listed[order], originals[is_copy])]
