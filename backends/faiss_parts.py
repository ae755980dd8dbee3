"""The tree of indexes inside a faiss index: id maps, transforms, refiners and shards.

Its leaves, the cores, hold the codes. Slots run through the cores in turn.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from graphprop.adapter import Array, InputError, fingerprint

from . import faiss_lists
from .faiss_library import is_a, library

GRAPH_CORES = ("IndexHNSW", "IndexNSG", "IndexNNDescent", "IndexPiPNN")
CORES = (*GRAPH_CORES, "IndexIVF", "IndexFlatCodes", "IndexFastScan")
# The attribute in which each kind of wrapper keeps the index that it searches.
WRAPPERS = {
    "IndexIDMap": "index",
    "IndexPreTransform": "index",
    "IndexRefine": "base_index",
    "IndexIVFIndependentQuantizer": "index_ivf",
}
FLOAT32_SLACK = 1e-3  # far above the rounding of a float32 rotation


def children(index: Any) -> list[Any]:
    if is_a(index, "IndexShards", "IndexReplicas"):
        inner = [index.at(i) for i in range(index.count())]
    else:
        inner = [getattr(index, field) for kind, field in WRAPPERS.items() if is_a(index, kind)]
    if not inner and not is_a(index, *CORES):
        raise InputError(f"faiss's {type(index).__name__} is not supported")
    return [downcast(one) for one in inner]


def downcast(index: Any) -> Any:
    """The result owns nothing: it dangles unless the outermost index is kept alive."""
    return library().downcast_index(index)


def parts(index: Any) -> Iterator[Any]:
    """Yield an index and all that it searches, outermost first."""
    yield index
    for child in children(index):
        yield from parts(child)


def cores(index: Any) -> list[Any]:
    return [part for part in parts(index) if is_a(part, *CORES)]


def storage(core: Any) -> Any:
    return downcast(core.storage) if is_a(core, *GRAPH_CORES) else core


def metrics(index: Any) -> dict[str, int]:
    """Return the metric of each part that ranks vectors, by a name for that part."""
    found = {}
    for number, core in enumerate(all_cores := cores(index)):
        name = "the index" if len(all_cores) == 1 else f"shard {number}"
        found[name] = core.metric_type
        if is_a(core, "IndexIVF"):
            found[f"{name}'s quantiser"] = core.quantizer.metric_type
    for part in parts(index):
        if is_a(part, "IndexRefine"):
            found["the refiner"] = part.refine_index.metric_type
    return found


def labels(index: Any) -> Array:
    """Return the id that a search gives for each slot."""
    if is_a(index, "IndexIVF"):
        return faiss_lists.ids(index)
    below = children(index)
    if not below:
        return np.arange(index.ntotal)
    if is_a(index, "IndexShards"):
        starts = np.cumsum([0, *(shard.ntotal for shard in below[:-1])]) * index.successive_ids
        return np.concatenate([labels(one) + at for one, at in zip(below, starts, strict=True)])
    inner = labels(below[0])
    if is_a(index, "IndexIDMap"):
        own: Array = library().vector_to_array(index.id_map)
    elif is_a(index, "IndexRefine"):
        own = np.arange(index.refine_index.ntotal)
    else:
        return inner
    if not faiss_lists.are_row_numbers(inner, len(own)):
        raise InputError(
            f"this faiss {type(index).__name__} no longer matches the index inside it, so its "
            "searches return wrong ids. remove_ids does that to an IVF index behind an id map: "
            "build it again, and give the ids to the IVF index itself"
        )
    return own[inner]


def vectors(index: Any) -> Array:
    """Return a copy of each slot's vector. faiss raises RuntimeError if it cannot decode them."""
    if is_a(index, "IndexIVF"):
        return faiss_lists.vectors(index)
    below = children(index)
    if not below:
        return np.asarray(storage(index).reconstruct_n(0, index.ntotal))
    if is_a(index, "IndexShards"):
        return np.vstack([vectors(shard) for shard in below])
    if is_a(index, "IndexRefine"):
        refiner = downcast(index.refine_index)
        return np.asarray(vectors(refiner)[np.argsort(labels(refiner))[labels(below[0])]])
    points = vectors(below[0])
    for step in reversed(_steps_before_storing(index)):
        if is_a(step, "LinearTransform") and not _is_orthonormal(step):
            raise RuntimeError("the transform changes distances")
        points = step.reverse_transform(points)
    return points


def _is_orthonormal(step: Any) -> bool:
    """Its own flag is wrongly set once a whitening PCA has been saved and loaded."""
    size = step.d_out * step.d_in
    matrix = library().vector_to_array(step.A)[:size].reshape(step.d_out, step.d_in)
    products = matrix @ matrix.T if step.d_out <= step.d_in else matrix.T @ matrix
    return np.allclose(products, np.eye(len(products)), atol=FLOAT32_SLACK)


def _steps_before_storing(index: Any) -> list[Any]:
    if is_a(index, "IndexIVFIndependentQuantizer") and index.vt is not None:
        return [library().downcast_VectorTransform(index.vt)]
    count = index.chain.size() if is_a(index, "IndexPreTransform") else 0
    return [library().downcast_VectorTransform(index.chain.at(i)) for i in range(count)]


def _holders(index: Any) -> Iterator[Any]:
    """Yield the parts that `vectors` reads through."""
    yield index
    for child in [downcast(index.refine_index)] if is_a(index, "IndexRefine") else children(index):
        yield from _holders(child)


def stored_transforms(index: Any) -> list[Any]:
    """Return the transforms behind the vectors that decide the final ranking."""
    return [step for part in _holders(index) for step in _steps_before_storing(part)]


def is_compressed(index: Any) -> bool:
    holders = (storage(part) for part in _holders(index) if is_a(part, *CORES))
    return not all(is_a(holder, "IndexFlat", "IndexIVFFlat") for holder in holders)


def contents(index: Any) -> list[object]:
    """Return a summary that changes whenever ids, codes or links do."""
    faiss = library()
    summary: list[object] = []
    for part in parts(index):
        summary += [int(part.this), part.ntotal, part.metric_type]
        if is_a(part, "IndexIVF"):
            summary.append(faiss_lists.contents(part))
        holder = downcast(part.refine_index) if is_a(part, "IndexRefine") else storage(part)
        links = part.hnsw.neighbors if is_a(part, "IndexHNSW") else None
        for vector in (getattr(part, "id_map", None), getattr(holder, "codes", None), links):
            if vector is not None and vector.size():
                summary.append(fingerprint(faiss.rev_swig_ptr(vector.data(), vector.size())))
    return summary
