"""nmslib's three saved forms, read and checked for damage: nmslib trusts most of what it loads."""

import re
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from graphprop.adapter import (
    Array,
    InputError,
    Layer,
    Layers,
    checked_layer,
    first_bytes,
    mapped_bytes,
    require_intact,
)

from . import hnswlib_layout

OPTIMISED_HEADER = struct.Struct("<II3QiI2QiQ")
PLAIN_HEADER = struct.Struct("<IIiI3Q")
SMALL_WORLD_MARK = b"MethodDesc:sw-graph"
SMALL_WORLD = re.compile(SMALL_WORLD_MARK + rb"\nNN:(\d{1,9})\n(.*)\n\nLineQty:(\d{1,18})\n", re.S)
SMALL_WORLD_ROW = re.compile(rb"(\d{1,10}):(-?\d{1,10}):((?: \d{1,10})*)")
POINT_HEAD_BYTES = 16  # an id, a label and the vector's length in bytes
SPACE_CODES = {1: "l2", 2: "l2", 3: "cosinesimil", 4: "negdotprod", 5: "l1", 6: "linf"}
L2_IN_SIXTEENS = 1  # the code of a kernel that reads 16 floats at a time
OPTIMISED_SEARCHES = (3, 4)
MAX_LINKS = 2**15  # a search allocates room for as many as the header allows
MAX_LEVEL = 64  # each layer holds a fraction of the one below, so no real index has more
HNSW_EF = 20  # nmslib's default


@dataclass(frozen=True)
class Layout:
    method: str
    #: One for each slot, with its "id" and its "vector".
    records: Array
    layers: Layers
    #: The beam of a fresh load.
    ef: int
    #: Only an optimised index records its space. The others keep their points in a second file.
    space: str | None = None


def form_of(path: Path) -> str | None:
    """Tell from the header whether a file is "optimised", "plain" or "sw-graph"."""
    start = first_bytes(path, OPTIMISED_HEADER.size)
    if start.startswith(SMALL_WORLD_MARK):
        return "sw-graph"
    if len(start) == OPTIMISED_HEADER.size:
        flag, _, size, links_at, data_at, _, _, upper, bottom, _, _ = OPTIMISED_HEADER.unpack(start)
        if (flag, data_at, size) == (1, 0, links_at + 4 + 4 * bottom) and _are_caps(upper, bottom):
            return "optimised"
    if len(start) >= PLAIN_HEADER.size:
        flag, n, top, entry, *caps = PLAIN_HEADER.unpack_from(start)
        if flag == 0 and entry < n and 0 <= top <= MAX_LEVEL and _are_caps(*caps):
            return "plain"
    return None


def from_file(path: Path, name: str) -> Layout:
    """Map a saved index. Errors call it `name`."""
    form = form_of(path)
    if form is None:
        raise InputError(f"{name} is not an nmslib index, or its header is corrupt or truncated")
    read = {"optimised": _optimised, "plain": _plain, "sw-graph": _small_world}[form]
    return read(path, name)


def _are_caps(*caps: int) -> bool:
    return all(0 < cap < MAX_LINKS for cap in caps)


def _point_fields(vector_bytes: int, name: str) -> list[Any]:
    require_intact(
        0 < vector_bytes < 2**30 and vector_bytes % 4 == 0, name, "it holds no float32 vectors"
    )
    vector = ("vector", "<f4", (vector_bytes // 4,))
    return [("id", "<i4"), ("label", "<i4"), ("length", "<u8"), vector]


def _optimised(path: Path, name: str) -> Layout:
    data = mapped_bytes(path)
    header = OPTIMISED_HEADER.unpack_from(data.data)
    _, n, record_size, links_at, _, top, entry, upper, bottom, code, search = header
    if n == 0:
        raise InputError(
            f"{name} holds no points. nmslib cannot save an optimised index that it has loaded, "
            "so pass the file that it was loaded from"
        )
    end, vector_bytes = OPTIMISED_HEADER.size + n * record_size, links_at - POINT_HEAD_BYTES
    fits = len(data) >= end + 4 * n and len(data) % 4 == 0
    require_intact(fits, name, f"{len(data):,} bytes do not fit its {n:,} points")
    known = code in SPACE_CODES and search in OPTIMISED_SEARCHES
    require_intact(
        known and (code != L2_IN_SIXTEENS or vector_bytes % 64 == 0), name, "unknown distance"
    )
    fields = [*_point_fields(vector_bytes, name), ("count", "<u4"), ("links", "<u4", (bottom,))]
    records = data[OPTIMISED_HEADER.size : end].view(fields)
    require_intact((records["length"] == vector_bytes).all(), name, "its vectors differ in length")

    # hnswlib grew out of this index, and kept the form of its upper layers.
    levels, blocks = hnswlib_layout.split_upper_layers(data[end:].view("<u4"), n, upper, path)
    require_intact(levels.max() <= MAX_LEVEL, name, "it has too many layers")
    links = [checked_layer(records["links"], records["count"], levels >= 0, name)]
    links += hnswlib_layout.upper_layers(levels, blocks[:, 1:], blocks[:, 0], name)
    layers = _hierarchy(links, levels, top, entry, name)
    return Layout("hnsw", records, layers, HNSW_EF, SPACE_CODES[code])


def _plain(path: Path, name: str) -> Layout:
    data = path.read_bytes()
    _, n, top, entry, _, upper, bottom = PLAIN_HEADER.unpack_from(data)
    fits = len(data) >= PLAIN_HEADER.size + 8 * n and len(data) % 4 == 0
    misfit = f"{len(data):,} bytes do not fit its {n:,} points"
    require_intact(fits, name, misfit)
    records = _saved_points(path, n, name)
    words, at = np.frombuffer(data, "<u4", offset=PLAIN_HEADER.size), 0
    levels = np.empty(n, np.int32)
    rows_by_level: list[list[Array]] = [[] for _ in range(MAX_LEVEL + 1)]
    for slot in range(n):
        require_intact(at < len(words) and words[at] <= MAX_LEVEL, name, misfit)
        levels[slot], at = words[at], at + 1
        for rows in rows_by_level[: levels[slot] + 1]:
            require_intact(at < len(words) and words[at] <= max(upper, bottom), name, misfit)
            start, at = at + 1, at + 1 + int(words[at])
            rows.append(words[start:at])
    require_intact(at == len(words), name, misfit)
    links = [_layer(rows, levels >= at, name) for at, rows in enumerate(rows_by_level) if rows]
    return Layout("hnsw", records, _hierarchy(links, levels, top, entry, name), HNSW_EF)


def _small_world(path: Path, name: str) -> Layout:
    parts = SMALL_WORLD.fullmatch(path.read_bytes().replace(b"\r\n", b"\n"))
    if parts is None or not _are_caps(int(parts[1])):
        raise InputError(f"{name} is truncated or corrupt: its first or last lines are wrong")
    lines = parts[2].split(b"\n")
    n = len(lines)
    require_intact(int(parts[3]) == n + 4, name, "it does not have the lines that it counts")
    records, rows = _saved_points(path, n, name), {}
    ids = records["id"].tolist()
    for line in lines:
        row = SMALL_WORLD_ROW.fullmatch(line)
        if row is None or (slot := int(row[1])) >= n or ids[slot] != int(row[2]):
            raise InputError(f"{name} is corrupt: the line {line[:40]!r} fits none of its points")
        rows[slot] = np.fromiter(map(int, row[3].split()), np.int64)
    require_intact(len(rows) == n, name, "a point has two lines")
    layer = _layer([rows[slot] for slot in range(n)], np.ones(n, bool), name)
    return Layout("sw-graph", records, Layers((layer,)), int(parts[1]))


def _saved_points(index: Path, n: int, name: str) -> Array:
    path = Path(f"{index}.dat")
    if not path.is_file():
        raise InputError(f"{name} needs its points in {path.name}: save it with save_data=True")
    name, size = f"the .dat file of {name}", path.stat().st_size
    record_size, spare = divmod(size - 8, n)  # after the count, each point follows its own size
    require_intact(record_size > 0 and not spare, name, f"{size:,} bytes do not fit {n:,} points")
    data, vector_bytes = mapped_bytes(path), record_size - 8 - POINT_HEAD_BYTES
    records = data[8:].view([("size", "<u8"), *_point_fields(vector_bytes, name)])
    uniform = (records["size"] == record_size - 8) & (records["length"] == vector_bytes)
    require_intact(
        data[:8].view("<u8")[0] == n and uniform.all(), name, f"it does not hold {n:,} points"
    )
    return records


def _hierarchy(layers: list[Layer], levels: Array, top: int, entry: int, name: str) -> Layers:
    # A threaded build can leave a point above the entry, where no search goes.
    in_top = entry < len(levels) and 0 <= top <= levels[entry]
    require_intact(in_top, name, "its entry point is not in its top layer")
    return Layers(tuple(layers[: levels[entry] + 1]), entry)


def _layer(rows: list[Array], is_member: Array, name: str) -> Layer:
    n, counts, entries = len(is_member), np.array(list(map(len, rows))), np.concatenate(rows)
    require_intact(entries.max(initial=0) < n, name, f"a link is out of range for {n:,} points")
    require_intact(is_member[entries].all(), name, "a link leads out of its layer")
    members = None if is_member.all() else np.flatnonzero(is_member)
    return Layer(n, entries.astype(np.int32), counts.cumsum() - counts, counts, members)
