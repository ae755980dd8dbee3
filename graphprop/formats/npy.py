"""NumPy's .npy and .npz, and SciPy's sparse .npz. Nothing is ever unpickled."""

import math
import struct
import zipfile
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from .._core.typing import Array
from .request import Request

# Smaller members are read, so that their checksum is verified.
SMALLEST_MAPPED_BYTES = 64 * 2**20
HIGHEST_DEFLATE_RATIO = 1032  # the format's own limit
LOCAL_HEADER = struct.Struct("<26xHH")


def read_npy(request: Request) -> Array:
    request.refuse_key()
    try:
        return np.asarray(np.lib.format.open_memmap(request.path, mode="r"))
    except ValueError as error:
        raise request.error(f"is not a whole .npy file of numbers: {error}") from None


@dataclass(frozen=True)
class Member:
    entry: zipfile.ZipInfo
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    order: Literal["C", "F"]
    header_bytes: int


def read_npz(request: Request) -> Any:
    with zipfile.ZipFile(request.path) as archive:
        members = {
            entry.filename.removesuffix(".npy"): _describe(request, archive, entry)
            for entry in archive.infolist()
            if entry.filename.endswith(".npy")
        }
        if {"format", "shape", "data"} <= members.keys():
            return _read_sparse(request)
        name = request.choose(members)
        member, entry = members[name], members[name].entry
        if member.dtype.hasobject:
            raise request.error(
                f"holds {name!r} as pickled objects: save numbers or fixed-width text"
            )
        if entry.compress_type != zipfile.ZIP_STORED or entry.file_size < SMALLEST_MAPPED_BYTES:
            with archive.open(entry) as file:
                return np.lib.format.read_array(file, allow_pickle=False)
    with request.path.open("rb") as raw:
        raw.seek(entry.header_offset)
        name_and_extra = sum(LOCAL_HEADER.unpack(raw.read(LOCAL_HEADER.size)))
        offset = raw.tell() + name_and_extra + member.header_bytes
    return np.asarray(
        np.memmap(request.path, member.dtype, "r", offset, member.shape, member.order)
    )


def _describe(request: Request, archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Member:
    """Read a member's header, which NumPy would trust with an allocation."""
    with archive.open(entry) as file:
        if np.lib.format.read_magic(file) == (1, 0):
            shape, by_column, dtype = np.lib.format.read_array_header_1_0(file)
        else:
            shape, by_column, dtype = np.lib.format.read_array_header_2_0(file)
        header_bytes = file.tell()
    ratio = 1 if entry.compress_type == zipfile.ZIP_STORED else HIGHEST_DEFLATE_RATIO
    held = min(entry.file_size, ratio * request.path.stat().st_size)
    if not dtype.hasobject and header_bytes + math.prod(shape) * dtype.itemsize > held:
        raise request.error(f"is damaged: {entry.filename} claims a shape {shape} that it lacks")
    return Member(entry, shape, dtype, "F" if by_column else "C", header_bytes)


def _read_sparse(request: Request) -> Any:
    import scipy.sparse

    request.refuse_key()
    matrix: Any = scipy.sparse.load_npz(request.path)
    # Empty rows take no room in most layouts, but each takes some once the matrix is converted.
    if matrix.shape[0] > HIGHEST_DEFLATE_RATIO * request.path.stat().st_size // 4:
        raise request.error(f"is damaged: it claims {matrix.shape[0]:,} rows that it lacks")
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)  # SciPy's conversions trust the indices
    return matrix
