"""Picks vectors, neighbour ids or labels from a table's columns, and refuses to guess."""

import re
from typing import TypeAlias

import numpy as np

from .._core.typing import Array
from .request import Request, listing

#: Columns in the file's order. One that holds a vector in each row is 2-D.
Table: TypeAlias = dict[str, Array]

ID_NAME = re.compile(r"(.*[ _.])?(id|idx|index|key)|row|node|vertex|unnamed: \d+|__index.*", re.I)
LABEL_NAME = re.compile(r"(.*[ _.])?(label|class|target|category|cluster)s?", re.I)
FEWEST_ROWS_THAT_SHOW_A_PATTERN = 8  # fewer may rise, or all differ, by chance


class NamedColumns(np.ndarray):
    """Keeps the names, so that the order of two files' columns can be compared."""

    columns: list[str]


def pick(table: Table, request: Request) -> Array:
    """Return the columns that the request names, or else the only ones that it can mean."""
    names = _guess(table, request) if request.key is None else named(list(table), request)
    for name in names:
        _refuse_lists(table[name], name, request)
    if request.role == "labels":
        if len(names) != 1 or table[names[0]].ndim != 1:
            raise request.error(f"has {listing(names)}: pick one column with {request.option}")
        _refuse_gaps(table[names[0]], names[0], request)
        return table[names[0]]
    for name in names:
        _refuse_gaps(table[name], name, request)
        if table[name].dtype.kind not in "biuf":
            row = next((i for i, cell in enumerate(table[name]) if not is_number(str(cell))), 0)
            raise request.error(
                f"has {str(table[name][row])!r:.40}, which is not a number, in row {row + 1} of "
                f"column {name!r}: correct it, or pick other columns with {request.option}"
            )
    if len(names) == 1 and table[names[0]].ndim == 2:
        return table[names[0]]
    picked = np.column_stack([table[name] for name in names]).view(NamedColumns)
    picked.columns = names
    return picked


def is_number(text: str) -> bool:
    try:
        float(text.replace(",", "."))
    except ValueError:
        return False
    return True


def named(names: list[str], request: Request) -> list[str]:
    """Read a key: names, or spans "first:last" with either end optional, joined by commas."""
    assert request.key is not None
    picked = []
    for part in [request.key] if request.key in names else request.key.split(","):
        first, colon, last = (part, "", "") if part in names else part.strip().partition(":")
        ends = (first or names[0], last or names[-1]) if colon else (first, first)
        for end in ends:
            if end not in names:
                raise request.error(f"has no column {end!r}; it has {listing(names)}")
        picked += names[names.index(ends[0]) : names.index(ends[1]) + 1]
    if not picked:
        raise request.error(f"has no columns in {request.key!r}; it has {listing(names)}")
    return picked


def _refuse_lists(column: Array, name: str, request: Request) -> None:
    """Lists of numbers have become 2-D columns by now, so any that are left hold something else."""
    if column.dtype != object:
        return
    cell = next((one for one in column if isinstance(one, np.ndarray) and one.size), None)
    if cell is not None:
        advice = {
            "neighbors": "replace each id with the number of its row among the points, from 0",
            "labels": f"pick a column with one label a row with {request.option}",
        }.get(request.role, f"pick a column of numbers with {request.option}")
        kind = "text" if isinstance(cell[0], (str, bytes)) else "values that are not numbers"
        raise request.error(
            f"has lists of {kind}, such as {str(cell[0])!r:.40}, in column {name!r}: {advice}"
        )


def _refuse_gaps(column: Array, name: str, request: Request) -> None:
    if column.dtype.kind in "fO":
        gaps = ((column != column) | (column == None)).reshape(len(column), -1)  # noqa: E711
        if gaps.any():
            advice = "; pad short rows with -1" if request.role == "neighbors" else ""
            row = gaps.any(axis=1).argmax() + 1
            raise request.error(f"has no value in row {row} of column {name!r}{advice}")


def _guess(table: Table, request: Request) -> list[str]:
    names = [name for name in table if not _only_numbers_the_rows(name, table[name])] or list(table)
    if request.role == "labels":
        return names
    vectors = [name for name in names if table[name].ndim == 2]
    if len(vectors) > 1:
        raise request.error(f"has vectors in {listing(vectors)}: pick one with {request.option}")
    if vectors:
        # Rows are matched by position, which other integer ids would contradict.
        suspects = [n for n in names if ID_NAME.fullmatch(n) and table[n].dtype.kind in "iu"]
    else:
        suspects = [name for name in names if _may_be_no_coordinate(name, names, table, request)]
    if not suspects:
        return vectors or names
    rest = vectors or [name for name in names if name not in suspects] or names
    places = [list(table).index(name) for name in rest]
    in_one_span = len(rest) > 2 and places[-1] - places[0] == len(rest) - 1
    key = f"{rest[0]}:{rest[-1]}" if in_one_span else ",".join(rest[:12])
    raise request.error(
        f"has columns that may be ids or labels: {listing(suspects)}. Pick the {request.role} from "
        f"{listing(list(table))} with {request.option}, such as {key!r}"
        + ("" if vectors else ", or ':' for all")
        + ". Rows are taken in the order of the file"
    )


def _only_numbers_the_rows(name: str, column: Array) -> bool:
    """As the index that pandas writes does, from 0, and R's unnamed one, from 1."""
    if column.ndim != 1 or column.dtype.kind not in "iuf" or not ID_NAME.fullmatch(name):
        return False
    first = column[0] == 1 and name.startswith("Unnamed")
    return np.array_equal(column, np.arange(len(column)) + first)


def _is_whole(column: Array) -> bool:
    return column.dtype.kind in "biu" or (
        column.dtype.kind == "f" and (column == column.round()).all()
    )


def _may_be_no_coordinate(name: str, names: list[str], table: Table, request: Request) -> bool:
    column = table[name]
    if column.dtype.kind not in "biuf":
        if request.role == "neighbors":
            _refuse_lists(column, name, request)
        return not any(is_number(str(cell)) for cell in column[:100])  # else it is a bad cell
    if len(names) == 1:
        return False
    if ID_NAME.fullmatch(name) or LABEL_NAME.fullmatch(name):
        return True
    if name not in (names[0], names[-1]) or len(column) < FEWEST_ROWS_THAT_SHOW_A_PATTERN:
        return False
    if request.role == "neighbors":
        # A point's own id, in order, is dropped from its row like any other mention of it.
        in_order = np.array_equal(column, np.arange(len(column)))
        return name == names[0] and not in_order and len(np.unique(column)) == len(column)
    if not _is_whole(column) or (column == column[0]).all():
        return False
    inner = [table[other] for other in names[1:-1] or names if other != name]
    return bool((column[1:] > column[:-1]).all()) or not all(map(_is_whole, inner))
