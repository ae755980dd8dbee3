"""The model file: a JSON header, then raw arrays that can be memory-mapped. Nothing is pickled.

Little-endian: the magic, a u32 version, the header's u32 CRC-32 and u64 length, the header, and
then each array at a multiple of 128 bytes from the start of the file.
"""

import json
import math
import os
import struct
import zlib
from typing import Any

import numpy as np

from .._core.walk.codes import aligned_zeros
from .._utils.files import atomic_path, mapped_bytes
from ..errors import InputError
from ..formats.paths import existing_file
from ..neighbors.stored import State

MAGIC = b"\x89GRAPHPROP-CUT\r\n"
# Version 2 adds fields that change the answers, which a reader of version 1 would ignore.
VERSION = 2
PREFIX = struct.Struct("<16sIIQ")
ALIGNMENT = 128
# Mapping exists to leave these on disk, so only a full load checks them.
COLD_ARRAYS = ("model/points",)


def _aligned(offset: int) -> int:
    return -(-offset // ALIGNMENT) * ALIGNMENT


def _json_value(value: Any) -> Any:
    if isinstance(value, (np.ndarray, np.generic)):
        return value.tolist()
    raise InputError(f"cannot save a {type(value).__name__} without pickle: use numbers or text")


def write(path: str | os.PathLike[str], sections: dict[str, State]) -> None:
    values: dict[str, Any] = {}
    layout, contents, offset = {}, [], 0
    for section, state in sections.items():
        for field, value in state.items():
            name = f"{section}/{field}"
            if not isinstance(value, np.ndarray) or value.dtype == object:
                values[name] = value
                continue
            content = np.ascontiguousarray(value).reshape(-1).view(np.uint8)
            layout[name] = [value.dtype.str, value.shape, offset, zlib.crc32(content.data)]
            contents.append(content)
            offset = _aligned(offset + len(content))
    header = json.dumps({"values": values, "arrays": layout, "size": offset}, default=_json_value)
    encoded = header.encode()
    with atomic_path(path) as draft, draft.open("wb") as file:
        start = PREFIX.pack(MAGIC, VERSION, zlib.crc32(encoded), len(encoded)) + encoded
        for part in (memoryview(start), *(content.data for content in contents)):
            file.write(part)
            file.write(bytes(-len(part) % ALIGNMENT))


def read(name: str | os.PathLike[str], mmap: bool) -> dict[str, State]:
    """Return the sections. The caller reports any ValueError, TypeError or KeyError as damage."""
    path = existing_file(name)
    data = mapped_bytes(path)
    if len(data) < PREFIX.size or bytes(data[: len(MAGIC)]) != MAGIC:
        raise InputError(f"{path} is not a graphprop model")
    _, version, checksum, length = PREFIX.unpack(bytes(data[: PREFIX.size]))
    if not 1 <= version <= VERSION:
        raise InputError(
            f"{path} has format version {version}; this graphprop reads 1 to {VERSION}"
        )
    encoded = data[PREFIX.size : PREFIX.size + min(length, len(data))]
    if zlib.crc32(encoded.data) != checksum:
        raise InputError(f"{path} is damaged or truncated: its header fails its checksum")
    header, start = json.loads(bytes(encoded)), _aligned(PREFIX.size + length)
    if start + header["size"] != len(data):
        raise InputError(f"{path} is damaged or truncated: its size is not what its header says")
    fields = header["values"]
    for field, (dtype, shape, offset, checksum) in header["arrays"].items():
        content = data[start + offset :][: math.prod(shape) * np.dtype(dtype).itemsize]
        if not mmap:
            content, mapped = aligned_zeros(content.shape, np.uint8), content
            content[:] = mapped
        if not (mmap and field in COLD_ARRAYS) and zlib.crc32(content.data) != checksum:
            raise InputError(f"{path} is damaged: {field} fails its checksum")
        fields[field] = content.view(dtype).reshape(shape)
    sections: dict[str, State] = {}
    for field, value in fields.items():
        section, _, key = field.partition("/")
        sections.setdefault(section, {})[key] = value
    return sections
