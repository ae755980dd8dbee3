"""The raw formats of the TEXMEX and big-ann-benchmarks sets, memory-mapped. All little-endian."""

import numpy as np

from .._core.points.paging import fetch_rows
from .._core.typing import Array
from .._utils.files import mapped_bytes
from .request import Request

VECS_TYPES = {".fvecs": "<f4", ".ivecs": "<i4", ".bvecs": "u1"}
BIN_TYPES = {".fbin": "<f4", ".ibin": "<i4", ".u8bin": "u1", ".i8bin": "i1"}
# Checking every row of a larger file would be a pass over all of it.
FULLY_CHECKED_BYTES = 64 * 2**20
ROWS_CHECKED = 1024


def _mapped(request: Request, header_bytes: int) -> tuple[Array, list[int]]:
    request.refuse_key()
    data = mapped_bytes(request.path)
    if len(data) <= header_bytes:
        raise request.error("is truncated: it holds no vector")
    return data, data[:header_bytes].view("<u4").tolist()


def read_vecs(request: Request) -> Array:
    """Each row is its length, as an int32, and then its values."""
    dtype = np.dtype(VECS_TYPES[request.path.suffix.lower()])
    data, (dim,) = _mapped(request, 4)
    row_bytes = 4 + dim * dtype.itemsize
    if dim == 0 or len(data) % row_bytes:
        raise request.error(
            f"is truncated, or in another format: its {len(data):,} bytes "
            f"are not whole rows of {dim:,} {dtype.name} values"
        )
    records = data.reshape(-1, row_bytes)
    count = len(records) if len(data) <= FULLY_CHECKED_BYTES else min(ROWS_CHECKED, len(records))
    checked = np.linspace(0, len(records) - 1, count).round().astype(np.int64)
    fetch_rows(records[:, :4], checked)
    lengths = records[checked, :4].view("<u4").ravel()
    if (wrong := np.flatnonzero(lengths != dim)).size:
        raise request.error(
            f"has rows of different lengths: row {checked[wrong[0]]} claims "
            f"{lengths[wrong[0]]:,} values, and row 0 has {dim:,}"
        )
    return records[:, 4:].view(dtype)


def read_bin(request: Request) -> Array:
    """The numbers of rows and of columns, as uint32, and then the values."""
    dtype = np.dtype(BIN_TYPES[request.path.suffix.lower()])
    data, (count, dim) = _mapped(request, 8)
    claimed, held = count * dim * dtype.itemsize, len(data) - 8
    # A ground-truth file follows its ids with as many float32 distances.
    if held != claimed and not (dtype == np.int32 and held == 2 * claimed):
        raise request.error(
            f"is truncated, or in another format: its header claims {count:,} rows of {dim:,} "
            f"{dtype.name} values, which is {claimed:,} bytes, but {held:,} follow"
        )
    return data[8 : 8 + claimed].view(dtype).reshape(count, dim)
