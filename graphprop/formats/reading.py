"""Chooses a reader by a file's suffix, and turns its failures into messages."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from .._core.typing import Array
from .._utils.validation import is_sparse
from ..errors import InputError, InputTypeError, MissingLibraryError
from . import networks, npy, parquet, stores, text, vecs
from .paths import existing_file
from .request import Request, Role

Name: TypeAlias = str | os.PathLike[str]
Reader: TypeAlias = Callable[[Request], Any]

HDF5_SUFFIXES = (".hdf5", ".h5")
ARRAY_READERS: dict[str, Reader] = {
    ".npy": npy.read_npy,
    ".npz": npy.read_npz,
    **dict.fromkeys(vecs.VECS_TYPES, vecs.read_vecs),
    **dict.fromkeys(vecs.BIN_TYPES, vecs.read_bin),
    **dict.fromkeys(HDF5_SUFFIXES, stores.read_hdf5),
    ".zarr": stores.read_zarr,
    **dict.fromkeys(parquet.PARQUET_SUFFIXES, parquet.read_parquet),
    **dict.fromkeys((".csv", ".tsv", ".txt"), text.read_text),
}
GRAPH_READERS: dict[str, Reader] = {
    ".graphml": networks.read_graphml,
    **dict.fromkeys((".edgelist", ".edges"), networks.read_edge_list),
}


def is_data_file(name: Name) -> bool:
    """Tell whether a file's suffix is that of a format read here, rather than of an index."""
    return Path(name).suffix.lower() in ARRAY_READERS | GRAPH_READERS


def holds_anndata(name: Name, key: str | None = None) -> bool:
    """Tell whether an HDF5 or Zarr store is an AnnData, rather than the array that `key` picks."""
    if Path(name).suffix.lower() not in (*HDF5_SUFFIXES, ".zarr"):
        return False
    with _reading(path := _request(name, "neighbors", None, "key").path):
        return stores.is_anndata(path, key)


def read_vectors(
    name: Name, key: str | None = None, *, queries: bool = False, option: str = "key"
) -> Any:
    """Return a file's vectors, left on disk if its format allows.

    The result is an array, a sparse matrix, or an HDF5 or Zarr array. `key` picks an array or
    columns; messages call it `option`. `queries` picks those of an ann-benchmarks file.
    """
    request = _request(name, "queries" if queries else "points", key, option)
    with _reading(request.path):
        vectors = _reader(request, ARRAY_READERS)(request)
    if len(vectors.shape) != 2 or 0 in vectors.shape or vectors.dtype.kind not in "biuf":
        raise request.error(
            f"must hold rows of real numbers, not {vectors.dtype} of shape {vectors.shape}"
        )
    return vectors


def read_neighbors(name: Name, key: str | None = None, *, option: str = "key") -> Any:
    """Return a file's graph: an array of ids, a sparse matrix or a networkx graph."""
    request = _request(name, "neighbors", key, option)
    with _reading(request.path):
        reader = _reader(request, ARRAY_READERS | GRAPH_READERS)
        graph = reader(request)
        if is_sparse(graph) or reader in GRAPH_READERS.values():
            return graph
        ids = np.asarray(graph[...])
    # Text has no types, and NumPy writes integers there as 1.000e+00.
    if reader is text.read_text and ids.dtype.kind == "f":
        if (wrong := (ids != ids.round()) | (np.abs(ids) > 2**53)).any():
            raise request.error(
                f"must hold integer ids, but has {ids[wrong][0]} in row "
                f"{wrong.any(axis=1).argmax() + 1}; vectors go in `points` (--points)"
            )
        return ids.astype(np.int64)
    return ids


def read_labels(
    name: Name,
    key: str | None = None,
    *,
    count: int | None = None,
    classes: Array | None = None,
    option: str = "key",
) -> Array:
    """Return a file's labels.

    `count`, the number expected, and `classes`, those known already, tell a header from a label.
    """
    known = tuple(classes.tolist()) if classes is not None and classes.dtype.kind == "U" else ()
    request = replace(_request(name, "labels", key, option), count=count, classes=known)
    with _reading(request.path):
        labels = _reader(request, ARRAY_READERS)(request)
        if is_sparse(labels):
            raise request.error("holds a sparse matrix, not labels")
        return plain_labels(np.asarray(labels[...]))


def plain_labels(labels: Array) -> Array:
    """Turn Python objects into numbers or text, and bytes into text."""
    typed = np.array(labels.tolist()) if labels.dtype.kind in "OT" else labels
    return np.char.decode(typed, "utf-8") if typed.dtype.kind == "S" else typed


def recorded_metric(name: Name) -> str | None:
    """Return the metric of an ann-benchmarks file, or None for any other file."""
    distance = _benchmark_distance(name)
    if distance is not None and distance not in stores.BENCHMARK_METRICS:
        raise InputError(f"{name} is measured by {distance!r}, which graphprop lacks: pass metric")
    return None if distance is None else stores.BENCHMARK_METRICS[distance]


def recorded_queries(name: Name) -> Any:
    """Return the queries of an ann-benchmarks file, or None for any other file."""
    return None if _benchmark_distance(name) is None else read_vectors(name, queries=True)


def _benchmark_distance(name: Name) -> str | None:
    if Path(name).suffix.lower() not in HDF5_SUFFIXES:
        return None
    with _reading(path := existing_file(name)):
        return stores.benchmark_distance(path)


def _request(name: Name, role: Role, key: str | None, option: str) -> Request:
    if key is not None and not isinstance(key, str):
        raise InputTypeError(f"{option} must be text, got {key!r}")
    path = Path(name)
    is_store = path.suffix.lower() == ".zarr" and os.path.isdir(path)
    return Request(path if is_store else existing_file(path), role, key, option)


def _reader(request: Request, readers: dict[str, Reader]) -> Reader:
    if (reader := readers.get(request.path.suffix.lower())) is None:
        raise request.error(
            f"has no suffix that names a format of {request.role}: {' '.join(readers)}"
        )
    return reader


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Each library has its own errors for a damaged file, and documents few of them."""
    try:
        yield
    except (InputError, MissingLibraryError, PermissionError):
        raise
    except Exception as error:
        cause = str(error).strip() or type(error).__name__
        raise InputError(f"{path} cannot be read as {path.suffix}: {cause}") from error
