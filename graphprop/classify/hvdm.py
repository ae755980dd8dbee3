"""Encodes mixed columns for the heterogeneous value difference metric."""

from typing import Any

import numpy as np

from .._core.points.hvdm import HvdmSpace
from .._core.typing import Array, Floats, Mask
from ..errors import InputError
from ..neighbors.stored import State

UNSEEN = 0  # the profile, all zeros, of a category that training did not show


class Hvdm:
    """Numeric columns differ by |x - y| / 4 sigma, categories by the Euclidean distance between
    their class probabilities, and a missing value by 1."""

    def __init__(self, state: State) -> None:
        self.state = state
        self.categories: list[list[Any] | None] = state["categories"]
        self.is_categorical = np.array([values is not None for values in self.categories])
        sizes = np.array([len(values or ()) for values in self.categories])
        self._profile_rows = [
            {value: first + i for i, value in enumerate(values or ())}
            for first, values in zip(1 + sizes.cumsum() - sizes, self.categories, strict=True)
        ]

    @classmethod
    def fit(cls, table: Array, categorical: Mask, labels: Array) -> "Hvdm":
        categories: list[list[Any] | None] = []
        spreads, profiles = np.ones(table.shape[1]), [np.zeros((1, labels.max() + 1))]
        for number, column in enumerate(table.T):
            known = ~_is_missing(column)
            if not categorical[number]:
                values = _numbers(column, number)[known]
                spreads[number] = (4 * values.std() if len(values) else 0) or 1
                categories.append(None)
                continue
            seen: dict[Any, int] = {}
            codes = [seen.setdefault(value, len(seen)) for value in column[known].tolist()]
            counts = np.zeros((len(seen), labels.max() + 1))
            np.add.at(counts, (np.array(codes, int), labels[known]), 1)
            categories.append(list(seen))
            profiles.append(counts / counts.sum(axis=1, keepdims=True))
        return cls({"categories": categories, "spreads": spreads, "profiles": np.vstack(profiles)})

    def encode(self, table: Array) -> Floats:
        encoded = np.empty(table.shape)
        for number, column in enumerate(table.T):
            if self.is_categorical[number]:
                rows = [self._profile_rows[number].get(value, UNSEEN) for value in column.tolist()]
                encoded[:, number] = np.where(_is_missing(column), np.nan, rows)
            else:
                encoded[:, number] = _numbers(column, number) / self.state["spreads"][number]
        return encoded

    def space(self, points: Array) -> HvdmSpace:
        return HvdmSpace(points, self.is_categorical, self.state["profiles"])


def categorical_mask(chosen: Any, X: Any, table: Array) -> Mask:
    """Read `categorical_features`: None, a mask, or the columns' numbers or names."""
    width = table.shape[1]
    if chosen is None and hasattr(X, "dtypes"):
        return np.array([getattr(dtype, "kind", "O") not in "iuf" for dtype in X.dtypes])
    if chosen is None:
        return np.array([any(isinstance(one, str) for one in column) for column in table.T])
    chosen = np.asarray(chosen)
    if chosen.dtype == bool and chosen.shape == (width,):
        return np.asarray(chosen, bool)
    names = list(getattr(X, "columns", ())) if chosen.dtype.kind in "UO" else list(range(width))
    if chosen.dtype == bool or chosen.ndim != 1 or not set(chosen.tolist()) <= set(names):
        raise InputError(
            f"categorical_features must be a mask of {width} columns, or their numbers or names; "
            f"got {chosen.tolist()!r}"
        )
    return np.isin(np.arange(width), [names.index(one) for one in chosen.tolist()])


def _is_missing(column: Array) -> Mask:
    if column.dtype != object:
        return np.asarray(column != column)
    # A set compares by hash first, so pandas.NA, which has no truth value, is not asked for one.
    return np.array([one is None or (one == one) not in {True} for one in column], bool)


def _numbers(column: Array, number: int) -> Floats:
    try:
        values = np.where(_is_missing(column), np.nan, column.astype(object)).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"column {number} is not numeric, so list it in categorical_features ({error})"
        ) from None
    if np.isinf(values).any():
        raise InputError(f"column {number} holds infinity")
    return values
