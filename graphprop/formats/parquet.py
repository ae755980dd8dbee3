"""Parquet: a column of vectors, or a column for each coordinate."""

from typing import Any

import numpy as np

from .._core.typing import Array
from .._utils.validation import require
from . import columns
from .request import Request

PARQUET_SUFFIXES = (".parquet", ".pq")


def read_parquet(request: Request) -> Array:
    with require("pyarrow.parquet", "pyarrow").ParquetFile(request.path) as file:
        names = None if request.key is None else columns.named(file.schema_arrow.names, request)
        table = file.read(names)
    if not table.num_rows:
        raise request.error("has no rows")
    read = {name: _column(table[name], name, request) for name in table.column_names}
    return columns.pick(read, request)


def _column(column: Any, name: str, request: Request) -> Array:
    types, compute = require("pyarrow").types, require("pyarrow.compute", "pyarrow")
    kind = column.type
    is_list = types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)
    if not (is_list and (types.is_floating(kind.value_type) or types.is_integer(kind.value_type))):
        plain = column.cast(kind.value_type) if types.is_dictionary(kind) else column
        return np.asarray(plain.to_numpy())
    lengths = compute.list_value_length(column).fill_null(0).to_numpy()
    values = np.asarray(compute.list_flatten(column).to_numpy())
    width = lengths.max()
    if width and (lengths == width).all():
        return values.reshape(len(lengths), width)
    if request.role == "neighbors" and values.dtype.kind in "iu":
        padded = np.full((len(lengths), width), -1)
        padded[np.arange(width) < lengths[:, None]] = values
        return padded
    raise request.error(
        f"has {lengths.min()} values in row {lengths.argmin() + 1} of column {name!r}, "
        f"where others have {width}: correct it, or pick another column with {request.option}"
    )
