"""Labels such as tenants or batches, for points or queries, as small whole numbers."""

from collections.abc import Iterator, Mapping, Set
from contextlib import contextmanager
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from .._core.grouping import count_codes, sort_codes
from .._core.typing import Array, Mask, Slots
from ..errors import InputError, InputTypeError


class Labels:
    """Entry i has the label ``names[codes[i]]``. Every missing value is named None."""

    def __init__(self, names: list[Any], codes: Array) -> None:
        # Narrow codes stay in the cache, and NumPy sorts those of up to 16 bits in linear time.
        self.names, self.codes = names, codes.astype(np.min_scalar_type(len(names)))

    def take(self, entries: Slots | None) -> "Labels":
        """Return the labels of some entries, or of all for None, under the same names."""
        return self if entries is None else Labels(self.names, self.codes.take(entries))

    def of(self, entries: Slots) -> Array:
        """Return the labels of some entries, as objects."""
        return np.fromiter(self.names, object, len(self.names)).take(self.codes[entries])

    def compacted(self) -> "Labels":
        """Drop the names that no entry has."""
        if (used := self.sizes > 0).all():
            return self
        names = [self.names[code] for code in np.flatnonzero(used)]
        return Labels(names, (used.cumsum() - 1)[self.codes])

    @cached_property
    def sizes(self) -> Slots:
        """How many entries have each name."""
        return count_codes(self.codes, len(self.names))

    @cached_property
    def members(self) -> list[Slots]:
        """The entries that have each name, in increasing order."""
        order, ends = sort_codes(self.codes, self.sizes), self.sizes.cumsum().tolist()
        return [order[start:end] for start, end in pairwise([0, *ends])]

    @contextmanager
    def marking(self, code: int, mask: Mask, among: Mask | None) -> Iterator[None]:
        """Mark one label's entries in a blank mask for a while, so that one mask serves all."""
        members = self.members[code]
        mask[members] = True if among is None else among[members]
        yield
        mask[members] = False


def positions_by_code(codes: Array) -> list[tuple[int, Slots]]:
    """Return each distinct code with the increasing positions that hold it."""
    order = np.argsort(codes, kind="stable")
    distinct, starts = np.unique(codes[order], return_index=True)
    spans = pairwise([*starts.tolist(), len(codes)])
    return list(zip(distinct.tolist(), (order[start:end] for start, end in spans), strict=True))


def read_labels(values: Any, what: str) -> Labels:
    """Read a sequence of labels by position. `what` is the argument's name."""
    if isinstance(values, (str, bytes, Mapping, Set)) or not hasattr(values, "__iter__"):
        raise InputTypeError(f"{what} must be a sequence of labels, got {values!r:.60}")
    if len(shape := getattr(values, "shape", (0,))) != 1:
        raise InputError(f"{what} must hold one label each, but has shape {shape}")
    if hasattr(getattr(values, "dtype", None), "categories"):  # of pandas, where -1 is missing
        names = [None, *values.dtype.categories.tolist()]
        return Labels(names, np.asarray(getattr(values, "cat", values).codes, np.int64) + 1)
    if isinstance(getattr(values, "dtype", None), np.dtype) and not np.ma.isMaskedArray(values):
        array = np.asarray(values)
        if array.dtype.kind in "iu" and len(array) and 0 <= array.min() <= array.max() < 2**16:
            return Labels(list(range(int(array.max()) + 1)), array)
    if not hasattr(values, "tolist") and hasattr(values, "__array__"):
        values = np.asarray(values)
    items = values.tolist() if hasattr(values, "tolist") else list(values)
    try:
        code_of = dict.fromkeys(items, 0)
    except TypeError as error:
        raise InputTypeError(f"{what} must hold labels such as text or numbers: {error}") from None
    numbered: dict[Any, int] = {}
    for label in code_of:
        code_of[label] = numbered.setdefault(_plain(label), len(numbered))
    return Labels(list(numbered), np.fromiter(map(code_of.get, items), np.int64, len(items)))


def _plain(label: Any) -> Any:
    """NaN and NaT differ from themselves, and pandas' NA does not say."""
    label = label.item() if isinstance(label, np.generic) else label
    return label if (label == label) is True else None
