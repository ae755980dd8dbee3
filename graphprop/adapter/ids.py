"""Translation between the user's ids and slots, the vertex numbers 0 to n - 1."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from .._core.typing import Array, Mask, Slots
from ..errors import InputError, InputTypeError

#: Stands among search results for an id that the source's own filter should have kept out.
FORBIDDEN = -2


def id_array(ids: Iterable[Any]) -> Array:
    """Return ids as a 1-D array: of integers if they all are, else of objects."""
    if hasattr(ids, "__array__"):
        array = np.asarray(ids)
        if array.ndim != 1:
            raise InputError(f"ids must be 1-D, got shape {array.shape}")
        if array.dtype.kind in "iu":
            return array
        ids = array.tolist()
    items = list(ids)
    if all(issubclass(kind, (int, np.integer)) for kind in set(map(type, items))):
        try:
            return np.fromiter(map(int, items), np.int64, len(items))
        except OverflowError:
            items = list(map(int, items))
    return np.fromiter(items, object, len(items))


def id_table(rows: Any, name: str) -> Array:
    """Return an array, or rows of any lengths, as a 2-D array of ids padded with None."""
    if hasattr(rows, "__array__"):
        table = np.asarray(rows)
    elif isinstance(rows, (list, tuple)) and all(np.iterable(row) for row in rows):
        if any(getattr(row, "ndim", 1) != 1 for row in rows):
            raise InputError(f"{name} must be the ids alone, not a tuple with distances")
        width = max(map(len, rows), default=0)
        padded = (one for row in rows for one in [*row, *[None] * (width - len(row))])
        table = id_array(padded).reshape(len(rows), width)
    else:
        raise InputTypeError(f"{name} must hold a row of ids for each point, got {rows!r:.60}")
    if table.ndim != 2:
        raise InputError(f"{name} must have shape (n, k), got {table.shape}")
    if table.dtype.kind in "fcb" and table.size:
        raise InputTypeError(f"{name} must hold integer ids, not {table.dtype}")
    return table


def _table_of(ids: Array, slots: Slots) -> Slots | None:
    """Return the last slot of each id, and a final -1, unless the ids are too scattered for it."""
    if ids.dtype.kind not in "iu" or not len(ids) or ids.min() < 0 or ids.max() > 2 * len(ids) + 99:
        return None
    table = np.full(int(ids.max()) + 2, -1)
    np.maximum.at(table, ids.astype(np.int64), slots)
    return table


class IdMap:
    """The id of each slot. Given a count, each slot is its own id.

    Only `live` slots are found by id, and their ids must differ.
    """

    def __init__(self, ids: int | Iterable[Any], live: Mask | None = None) -> None:
        self._ids = None if isinstance(ids, int) else id_array(ids)
        self.size = ids if isinstance(ids, int) else len(self.of(slice(None)))
        self._live = live

    def of(self, slots: Slots | slice) -> Array:
        """Return the ids of slots."""
        if self._ids is not None:
            return self._ids[slots]
        return np.arange(self.size)[slots] if isinstance(slots, slice) else slots

    def one(self, slot: Any) -> Any:
        """Return the id of one slot, as a plain Python object."""
        return self.of(np.array([slot])).tolist()[0]

    def find(self, ids: Array) -> Slots:
        """Return the slots of an array of ids, with -1 for each unknown one."""
        if ids.dtype.kind not in "iu" or (self._ids is not None and self._ids.dtype == object):
            lookup = self._by_hash.get
            found = [lookup(one, -1) for one in ids.ravel().tolist()]
            return np.array(found, np.int64).reshape(ids.shape)
        if self._ids is None:
            return np.where((ids >= 0) & (ids < self.size), ids.astype(np.int64), -1)
        if self._table is not None:  # as unsigned numbers, negative ids are too large as well
            places = np.minimum(ids.astype(np.uint64), len(self._table) - 1)
            return self._table[places.view(np.int64)]
        known, slots = self._sorted
        if not len(known):
            return np.full(ids.shape, -1)
        # Mixing signed and unsigned ids in a search would round them to float64.
        converted = ids.astype(known.dtype)
        at = np.searchsorted(known, converted).clip(max=len(known) - 1)
        return np.where((known[at] == converted) & (converted == ids), slots[at], -1)

    def slots(self, ids: Array, unknown: int | None = None) -> Slots:
        """Return the slots of neighbour ids. Padding (-1 or None) gives -1.

        Any other id that no slot has gives `unknown`, or by default raises.
        """
        slots = self.find(ids)
        if slots.min(initial=0) >= 0:
            return slots
        absent, padding = ids[slots < 0], np.iinfo(ids.dtype).max if ids.dtype.kind == "u" else -1
        is_stray = absent != padding
        is_stray[is_stray] = [one is not None for one in absent[is_stray].tolist()]
        if is_stray.any():
            if unknown is None:
                one = absent[is_stray].tolist()[0]
                raise InputError(f"id {one!r} is out of range: none of {self.size} points has it")
            slots[slots < 0] = np.where(is_stray, unknown, -1)
        return slots

    def padded_slots(self, ids: Array, counts: Iterable[int], k: int) -> Slots:
        """Return search results in k columns, given their ids end to end and each row's count."""
        used = np.arange(k) < np.fromiter(counts, np.int64)[:, None]
        found = np.full(used.shape, -1)
        found[used] = self.slots(ids)
        return found

    def require_distinct(self) -> "IdMap":
        """Return this map, or raise `InputError` if an id repeats."""
        if self._ids is not None:
            repeated = self.find(self._ids) != np.arange(self.size)
            if repeated.any():
                one = self.one(repeated.argmax())
                raise InputError(f"ids must differ, but the id {one!r} repeats")
        return self

    @cached_property
    def _findable(self) -> Slots:
        return np.arange(self.size) if self._live is None else np.flatnonzero(self._live)

    @cached_property
    def _table(self) -> Slots | None:
        return _table_of(self.of(self._findable), self._findable)

    @cached_property
    def _sorted(self) -> tuple[Array, Slots]:
        slots = self._findable[np.argsort(self.of(self._findable), kind="stable")]
        return self.of(slots), slots

    @cached_property
    def _by_hash(self) -> dict[Any, int]:
        try:
            return dict(zip(self.of(self._findable).tolist(), self._findable.tolist(), strict=True))
        except TypeError as error:
            raise InputTypeError(f"ids must be hashable: {error}") from None


def latest_slots(ids: Array, deleted: Mask | None = None) -> Mask | None:
    """Return which slots are live, or None if all are. Of several with one id, the last counts."""
    slots = (np.arange(len(ids)) if deleted is None else np.flatnonzero(~deleted))[::-1]
    live = np.zeros(len(ids), bool)
    if (table := _table_of(ids[slots], slots)) is not None:
        live[table[table >= 0]] = True
    else:
        live[slots[np.unique(ids[slots], return_index=True)[1]]] = True
    return None if live.all() else live
