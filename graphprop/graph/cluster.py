"""Chunks that Dask works on where they live. Scheduling, and retrying lost work, are Dask's."""

import pickle
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from .._utils.validation import require
from .stores import Found, Piece, Store, Work

MERGED_AT_ONCE = 16  # keeps the tree of merges shallow, and each one's inputs small


class Parcel:
    """Carries a value as one string of bytes.

    Dask would send its arrays apart and rebuild them at any address; the core needs them aligned.
    """

    def __init__(self, value: Any) -> None:
        self.value = value

    def __getstate__(self) -> Any:
        return require("cloudpickle").dumps(self.value)

    def __setstate__(self, state: bytes) -> None:
        self.value = pickle.loads(state)


def send_once(value: Any) -> Any:
    """Return a delayed `Parcel`, which any number of tasks can share."""
    return require("dask").delayed(Parcel(value), traverse=False)


def whole_rows(array: Any) -> Any:
    """Return a Dask array whose chunks hold whole rows."""
    if np.isnan(array.shape[1]) or array.numblocks[1] > 1:
        return _with_known_sizes(array).rechunk({0: "auto", 1: -1})
    return array


def _with_known_sizes(array: Any) -> Any:
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


class ClusterStore(Store):
    """Subclasses say where a worker finds each chunk."""

    def source(self, chunk: int) -> tuple[Any, int]:
        """Return a delayed array that holds a chunk, and the row at which that array starts."""
        raise NotImplementedError

    def reduce(
        self,
        jobs: Sequence[tuple[Piece, Work[Found]]],
        shared: Any,
        merge: Callable[[Sequence[Found]], Found],
        n_threads: int,
    ) -> Found:
        dask = require("dask")
        sent_once, parts = send_once(shared), []
        for piece, work in jobs:
            array, first_row = self.source(piece.chunk)
            task = partial(work_on_chunk, work, piece, first_row)
            parts.append(dask.delayed(task, pure=False)(array, sent_once))
        while len(parts) > 1:
            starts = range(0, len(parts), MERGED_AT_ONCE)
            parts = [dask.delayed(merge)(parts[at : at + MERGED_AT_ONCE]) for at in starts]
        with warnings.catch_warnings():
            # Queries go in the task graph on purpose: scattered data would be lost with a worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            found: Found = parts[0].compute()
        return found


def work_on_chunk(
    work: Work[Found], piece: Piece, first_row: int, array: Any, shared: Parcel
) -> Found:
    array = array() if callable(array) else array
    return work(piece, piece.read(array, first_row), shared.value, 1)  # Dask fills the cores


class DaskStore(ClusterStore):
    """The chunks of a Dask array."""

    def __init__(self, array: Any) -> None:
        array = _with_known_sizes(whole_rows(array))
        super().__init__(array, np.cumsum([0, *array.chunks[0]]))
        self.delayed = array.to_delayed().ravel()
        self.slow_to_read = len(array.dask) > array.npartitions  # if persisted, one key a chunk

    def source(self, chunk: int) -> tuple[Any, int]:
        return self.delayed[chunk], int(self.bounds[chunk])


class SharedFileStore(ClusterStore):
    """A file that every worker opens for itself, by calling `reopen`."""

    def __init__(self, reopen: Callable[[], Any]) -> None:
        super().__init__(reopen())
        self.reopen = reopen

    def source(self, chunk: int) -> tuple[Any, int]:
        return self.reopen, 0
