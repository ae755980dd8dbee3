"""Sources that need no library: id arrays, sparse matrices, oracles and search callables."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from .._core.oracle import Meter
from .._core.points.sparse import check_structure
from .._core.typing import Array, Floats, Mask
from ..adapter import (
    Adapter,
    ArrayOracle,
    IdMap,
    Oracle,
    Settings,
    Slots,
    comes_from,
    fingerprint,
    matrix_with_edges,
)
from ..adapter.edges import row_weights
from ..adapter.ids import id_table
from ..errors import InputError

WATCHED_ROWS = 1024  # few, since they are read at every call


class StoredRows(Adapter):
    """Row i of the source and row i of the points describe the same vertex."""

    name = "oracle"
    metric = "euclidean"
    rows_follow_slots = True
    oracle: Oracle

    def __init__(self, source: Any, oracle: Oracle, ids: IdMap | None) -> None:
        _check_id_count(ids, oracle.size)
        self.source, self.oracle, self.ids = source, oracle, ids or IdMap(oracle.size)

    def _with_self(self, slots: Slots, distances: Floats) -> tuple[Slots, Floats]:
        """Put each point first in its row if the first rows do, as scikit-learn's often do."""
        vertices = np.arange(min(len(slots), 4096))
        offsets, entries = self.oracle.read_neighbors(vertices, Meter())
        if (entries == np.repeat(vertices, np.diff(offsets))).sum() <= len(vertices) / 100:
            return slots, distances
        own = np.arange(len(slots))
        return np.column_stack([own, slots]), np.column_stack([0.0 * own, distances])


class IdArray(StoredRows):
    name = "array"

    def __init__(self, source: Any, ids: IdMap | None) -> None:
        entries = id_table(source, "the neighbour array")
        if entries.size == 0:
            raise InputError(f"the neighbour array is empty, with shape {entries.shape}")
        _check_id_count(ids, len(entries))
        if ids is not None or entries.dtype.kind not in "iu":
            entries = (ids or IdMap(len(entries))).slots(entries)
        elif entries.dtype.kind == "u" and entries.itemsize >= 4 and len(entries) < 2**31:
            entries = entries.view(entries.dtype.str.replace("u", "i"))  # all ones is padding
        oracle = ArrayOracle(entries)
        super().__init__(source, oracle, ids)
        self._in_place = isinstance(source, np.ndarray) and np.may_share_memory(
            source, oracle.entries
        )
        self._state = self._current_state()

    def _current_state(self) -> object:
        """Rows that are viewed are always current, so a few tell whether k may have changed."""
        if self._in_place:
            return self.source.shape, fingerprint(self.source[:WATCHED_ROWS])
        numeric = getattr(self.source, "dtype", np.dtype(object)).kind != "O"
        return (self.source.shape, fingerprint(self.source)) if numeric else object()

    def has_changed(self) -> bool:
        closed = comes_from(self.source, "h5py") and not self.source
        return not closed and self._current_state() != self._state

    def with_rows(self, slots: Slots, distances: Floats) -> Array:
        ids = self.ids.of(self._with_self(slots, distances)[0])
        dtype = getattr(self.source, "dtype", None)
        fits = dtype is not None and dtype.kind in "iu" and ids.max() <= np.iinfo(dtype).max
        return ids.astype(dtype) if fits else ids


class SparseRows(StoredRows):
    name = "sparse"
    rows_suffix = ".npz"

    def __init__(self, source: Any, ids: IdMap | None) -> None:
        if source.ndim != 2 or source.shape[0] != source.shape[1]:
            raise InputError(f"a sparse graph must be square, got shape {source.shape}")
        if source.format == "csc":
            check_structure(source)
        rows = source.tocsr()  # keeps stored zeros, which are edges between duplicates
        super().__init__(source, ArrayOracle(rows.indices, rows.indptr), ids)
        self._state = self._pattern(rows)

    def _pattern(self, rows: Any) -> object:
        """CSR columns are viewed in place, so it is enough that they are still the same array."""
        viewed = rows.indices is getattr(self.oracle, "entries", None) and rows is self.source
        columns = None if viewed else fingerprint(rows.indices)
        return rows.shape, fingerprint(rows.indptr), columns

    def has_changed(self) -> bool:
        return self._pattern(self.source.tocsr()) != self._state

    def with_rows(self, slots: Slots, distances: Floats) -> Any:
        from scipy.sparse import csr_array

        (slots, distances), stored = self._with_self(slots, distances), self.source.tocsr()
        data = row_weights(stored, slots, distances).astype(stored.dtype)
        offsets = np.arange(len(slots) + 1) * slots.shape[1]
        return type(self.source)(csr_array((data, slots.ravel(), offsets), self.source.shape))

    def with_edges(self, starts: Slots, ends: Slots, lengths: Floats) -> Any:
        return matrix_with_edges(self.source, starts, ends, lengths)


class SearchCallable(Adapter):
    name = "search callable"
    rows_follow_slots = True

    def __init__(self, source: Callable[..., Any], ids: IdMap) -> None:
        self.source, self.ids = source, ids

    def check_setting(self, name: str, value: object) -> Any:
        """The function takes its settings as keywords, and alone knows which values are good."""
        try:
            with suppress(ValueError):  # a compiled function may show no signature
                inspect.signature(self.source).bind_partial(None, None, **{name: value})
        except TypeError as error:
            raise InputError(
                f"the search callable has no search setting {name!r}: {error}"
            ) from None
        return value

    def search(
        self, queries: Array, k: int, *, settings: Settings, allowed: Mask | None, n_threads: int
    ) -> Slots:
        return self.slots_of(self.source(queries, k, **settings), k)


def _check_id_count(ids: IdMap | None, n_rows: int) -> None:
    if ids is not None and ids.size != n_rows:
        raise InputError(f"there are {ids.size} ids for {n_rows} rows of the graph")
