"""Matches the rows of the user's arrays, such as points and labels, to a graph's slots."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .._core.typing import Slots
from ..adapter import Adapter, IdMap
from ..adapter.ids import id_array
from ..errors import InputError


def read_row_ids(ids: Iterable[Any] | Mapping[Any, int]) -> IdMap:
    """Read one id a row, or a mapping from id to row."""
    if isinstance(ids, Mapping):
        if set(ids.values()) != set(range(len(ids))):
            raise InputError("a mapping of ids must give each row from 0 on to exactly one id")
        ids = sorted(ids, key=ids.__getitem__)
    return IdMap(id_array(ids)).require_distinct()


def rows_of_slots(adapter: Adapter, row_ids: IdMap | None, count: int, what: str) -> Slots | None:
    """Return each slot's row among `count` rows of `what`, or None if that is the slot itself."""
    size = adapter.ids.size
    if row_ids is not None and row_ids.size != count:
        raise InputError(f"there are {row_ids.size} ids for {count} rows of {what}")
    mismatch = InputError(f"the graph has {size} vertices, but there are {count} {what}")
    if row_ids is adapter.ids or (row_ids is None and adapter.rows_follow_slots):
        if count != size:
            raise mismatch
        return None
    rows = (row_ids or IdMap(count)).find(adapter.ids.of(slice(None)))
    missing = rows < 0 if adapter.live is None else (rows < 0) & adapter.live
    if missing.any():
        raise InputError(
            f"id {adapter.ids.one(missing.argmax())!r} has no row among the {count} {what}"
            + ("; row i belongs to id i, unless you pass `ids`" if row_ids is None else "")
        )
    used = np.bincount(rows if adapter.live is None else rows[adapter.live])
    if used.max(initial=0) > 1:
        name = adapter.ids.one((rows == used.argmax()).argmax())
        raise InputError(f"id {name!r} repeats in the graph, so it names no one row of the {what}")
    # Scattered ids may index a larger table, but ids 0 to n - 1 call for n rows.
    if row_ids is None and count > size and 0 <= rows.min() <= rows.max() < size:
        raise mismatch
    return rows.clip(min=0)  # a deleted slot is never returned
