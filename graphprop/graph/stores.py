"""Stores of points that are read a chunk of rows at a time. They know nothing of the metric."""

import contextvars
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias, TypeVar

import numpy as np

from .._core.points.paging import fetch_rows, is_mapped
from .._core.typing import Array, Slots
from .._utils.progress import report
from .._utils.validation import as_points
from ..adapter import comes_from
from ..errors import PointError

CHUNK_BYTES = 64 * 2**20  # small beside any memory, yet long to scan beside the cost of a call
# The system's cache shares memory with everything else, so a larger file is read from disk again.
MOST_CACHED_BYTES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2

Found = TypeVar("Found")
#: Takes a piece, its vectors, what all pieces share, and a number of threads.
Work: TypeAlias = Callable[["Piece", Array, Any, int], Found]


class Piece:
    """Some increasing slots whose rows lie in one chunk."""

    def __init__(self, chunk: int, slots: range | Slots, rows: slice | Slots) -> None:
        self.chunk, self.slots, self.rows = chunk, slots, rows

    def read(self, array: Any, first_row: int = 0) -> Array:
        """Return the slots' vectors, from an array that starts at `first_row` of the whole."""
        if isinstance(self.rows, slice):
            return as_points(array[self.rows.start - first_row : self.rows.stop - first_row])
        rows, order = np.unique(self.rows - first_row, return_inverse=True)
        if is_mapped(array) and array.strides[1] == array.itemsize:
            fetch_rows(array, rows)
        elif not isinstance(array, np.ndarray) and 16 * len(rows) > rows[-1] - rows[0]:
            # HDF5 and Zarr read a span far faster than most of its rows one by one.
            array, rows = array[rows[0] : rows[-1] + 1], rows - rows[0]
        return as_points(array[rows])[order]

    def outer(self, places: Slots) -> Slots:
        """Return the slots at places in this piece. Padding stays -1."""
        slots = places + self.slots.start if isinstance(self.slots, range) else self.slots[places]
        return np.where(places < 0, -1, slots)

    def inner(self, slots: Slots) -> Slots:
        """Return the places of slots in this piece, with -1 for those outside it."""
        if isinstance(self.slots, range):
            places = slots - self.slots.start
        else:
            places = np.searchsorted(self.slots, slots)
        places = places.clip(0, len(self.slots) - 1)
        return np.where(self.outer(places) == slots, places, -1)

    @contextmanager
    def naming_slots(self) -> Iterator[None]:
        """Make an error about a place in this piece speak of its slot."""
        try:
            yield
        except PointError as error:
            raise PointError(error.template, self.outer(np.array([error.point]))[0]) from None


class Store:
    """Anything that has `shape` and `dtype` and can be sliced by row, read in this process.

    A store that works where its chunks are overrides `reduce`.
    """

    def __init__(self, array: Any, bounds: Slots | None = None) -> None:
        self.array, self.shape = array, tuple(array.shape)
        if bounds is None:
            step = max(CHUNK_BYTES // (self.shape[1] * max(array.dtype.itemsize, 4)), 1)
            stored = (getattr(array, "chunks", None) or (1,))[0]  # never unpack one twice
            bounds = np.append(np.arange(0, len(self), -(-step // stored) * stored), len(self))
        #: Chunk i holds the rows from `bounds[i]` up to `bounds[i + 1]`.
        self.bounds = bounds
        is_plain = is_mapped(array) or (comes_from(array, "h5py") and array.compression is None)
        #: False if reading a chunk again is a mere copy, as from a cached map or plain HDF5 file.
        self.slow_to_read = not is_plain or array.size * array.dtype.itemsize > MOST_CACHED_BYTES

    def __len__(self) -> int:
        return int(self.shape[0])

    def blocks(self, pieces: Sequence[Piece]) -> Iterator[Array]:
        """Yield each piece's vectors in turn, so that only one need be in memory."""
        for done, piece in enumerate(pieces, 1):
            yield piece.read(self.array)
            report("reading", done, len(pieces))

    def reduce(
        self,
        jobs: Sequence[tuple[Piece, Work[Found]]],
        shared: Any,
        merge: Callable[[Sequence[Found]], Found],
        n_threads: int,
    ) -> Found:
        """Do each of one or more jobs, and merge their results."""
        found: list[Found] = []
        blocks = self.blocks([piece for piece, _ in jobs])
        for vectors, (piece, work) in zip(blocks, jobs, strict=True):
            # An empty context keeps each chunk's own progress off the bar.
            part = contextvars.Context().run(work, piece, vectors, shared, n_threads)
            found = [merge([*found, part])]
            del vectors
        return found[0]
