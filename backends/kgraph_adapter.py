"""KGraph: a saved index, read without the library. The file holds no vectors and no metric."""

import struct
from contextlib import suppress
from pathlib import Path

import numpy as np

from graphprop.adapter import (
    Adapter,
    Array,
    ArrayOracle,
    IdMap,
    InputError,
    Layer,
    Layers,
    Metric,
    first_bytes,
    mapped_bytes,
    require_intact,
)

MAGIC = b"KNNGRAPH"
HEADER = struct.Struct("<8s3I")
ROW_HEAD_WORDS = 2  # how many links a search walks, and how many there are
VERSION = 2
NO_DISTANCES = 1


class KgraphAdapter(Adapter):
    """A vertex's neighbours are its whole stored pool; a search walks only the first few."""

    name = "kgraph"

    @classmethod
    def accepts_file(cls, path: Path) -> bool:
        return first_bytes(path, len(MAGIC)) == MAGIC

    def __init__(self, source: Path, metric: Metric | None) -> None:
        self.source = source
        self._walked, self._offsets, self._entries = _read(source)
        self.ids = IdMap(len(self._walked))
        self.oracle = ArrayOracle(self._entries, self._offsets)

    def layers(self) -> Layers:
        return Layers((Layer(self.ids.size, self._entries, self._offsets[:-1], self._walked),))


def _read(path: Path) -> tuple[Array, Array, Array]:
    """Return how many links of each row a search walks, and the rows as offsets and entries."""
    size = path.stat().st_size
    if size < HEADER.size or not KgraphAdapter.accepts_file(path):
        raise InputError(f"{path} is not a KGraph index, or its header is truncated")
    data = mapped_bytes(path)
    _, version, flags, n = HEADER.unpack_from(data.data)
    if version != VERSION or flags & ~NO_DISTANCES:
        raise InputError(
            f"{path} is a KGraph index of version {version} with flags {flags}; "
            f"only version {VERSION} with flags 0 or {NO_DISTANCES} can be read"
        )
    if n == 0:
        raise InputError(f"{path} holds an empty index")
    misfit = f"{size:,} bytes do not fit its {n:,} points"
    require_intact(HEADER.size + n * 4 * ROW_HEAD_WORDS <= size, path, misfit)

    entry_words = 1 if flags & NO_DISTANCES else 3  # an id, or also a distance and a padded flag
    require_intact(size % 4 == 0, path, misfit)
    words = data[HEADER.size :].view("<u4")
    heads, in_entry = _row_starts(words, n, entry_words), np.ones(len(words), bool)
    require_intact(len(heads) == n + 1 and heads[-1] == len(words), path, misfit)
    heads = heads[:-1]
    in_entry[heads] = in_entry[heads + 1] = False
    walked, counts, entries = words[heads], words[heads + 1], words[in_entry][::entry_words]
    if entries.max(initial=0) >= n:
        raise InputError(f"{path} is corrupt: a link is out of range for {n:,} points")
    return (
        np.minimum(walked, counts),
        np.append(0, counts.cumsum(dtype=np.int64)),
        entries.astype(np.int32),
    )


def _row_starts(words: Array, n: int, entry_words: int) -> Array:
    """Return where each row starts and the last ends; fewer if the words run out."""
    step = ROW_HEAD_WORDS + entry_words * int(words[1])
    if n * step == len(words) and (words[1::step] == words[1]).all():  # pools of one size
        return np.arange(n + 1) * step
    counts, starts = words[1:].astype(np.uint32, copy=False).data, [0]
    with suppress(IndexError):
        for _ in range(n):
            starts.append(starts[-1] + ROW_HEAD_WORDS + entry_words * counts[starts[-1]])
    return np.array(starts)
