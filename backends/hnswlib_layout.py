"""hnswlib's memory layout, read from a live index or a saved file and checked for damage.

hnswlib trusts what it loads: one bad link crashes the process on the next search.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from graphprop.adapter import (
    Array,
    InputError,
    Layer,
    checked_layer,
    first_bytes,
    mapped_bytes,
    require_intact,
)

HEADER = struct.Struct("<6QiI3QdQ")
CHECK_ROWS = 2**11  # few enough to stay in the cache while each field is read


class Header(NamedTuple):
    """The file's first 96 bytes, under the names that a live index's state gives them."""

    offset_level0: int
    max_elements: int
    cur_element_count: int
    size_data_per_element: int
    label_offset: int
    offset_data: int
    max_level: int
    enterpoint_node: int
    max_M: int
    max_M0: int
    M: int
    mult: float
    ef_construction: int

    @property
    def dim(self) -> int:
        return (self.label_offset - self.offset_data) // 4

    def is_consistent(self) -> bool:
        return (
            self.offset_level0 == 0
            and 0 < self.max_M == self.M < 2**15
            and self.max_M0 == 2 * self.M
            and self.offset_data == 4 + 4 * self.max_M0
            and 0 < self.dim < 2**28
            and self.label_offset == self.offset_data + 4 * self.dim
            and self.size_data_per_element == self.label_offset + 8
        )

    def record_type(self) -> np.dtype[np.void]:
        rest = [("vector", "<f4", (self.dim,)), ("label", "<u8")]
        return np.dtype([*_link_fields(self.max_M0), *rest])

    def block_type(self) -> np.dtype[np.void]:
        return np.dtype(_link_fields(self.max_M))


def _link_fields(width: int) -> list[Any]:
    return [("count", "<u2"), ("flags", "u1"), ("spare", "u1"), ("links", "<u4", (width,))]


@dataclass(frozen=True)
class Layout:
    header: Header
    #: One for each slot: its bottom-layer links, vector and label.
    records: Array
    #: The layers above the bottom one, lowest first.
    upper: list[Layer]
    #: Copies of the records' small fields, so that using them reads no vectors from disk.
    counts: Array
    deleted: Array
    labels: Array
    #: True for a file of chroma-hnswlib, which keeps each vector's length after the records.
    has_lengths: bool = False


def read_header(path: Path) -> Header | None:
    start = first_bytes(path, HEADER.size)
    header = Header(*HEADER.unpack(start)) if len(start) == HEADER.size else None
    return header if header is not None and header.is_consistent() else None


def from_index(index: Any) -> Layout:
    """Copy a live index's state: hnswlib offers no view of it."""
    if index.element_count == 0:
        raise InputError("the hnswlib index is empty")
    (state,) = index.__getstate__()
    header = Header(*(state[name] for name in Header._fields))
    levels = state["element_levels"][: header.cur_element_count]
    records = np.frombuffer(state["data_level0"], header.record_type(), len(levels))
    blocks = np.frombuffer(state["link_lists"], header.block_type(), int(levels.sum()))
    return _checked(header, records, levels, blocks, "the hnswlib index")


def from_file(path: Path) -> Layout:
    """Map a saved index."""
    header = read_header(path)
    if header is None:
        raise InputError(f"{path} is not an hnswlib index, or its header is corrupt or truncated")
    n = header.cur_element_count
    if n == 0:
        raise InputError(f"{path} holds an empty index")
    end = HEADER.size + n * header.size_data_per_element
    size = path.stat().st_size
    fits = size >= end + 4 * n and size % 4 == 0
    require_intact(fits, path, f"{size:,} bytes do not fit its {n:,} points")
    data = mapped_bytes(path)
    rest, has_lengths = data[end:].view("<u4"), False
    try:
        levels, words = split_upper_layers(rest, n, header.max_M, path)
    except InputError:
        (levels, words), has_lengths = split_upper_layers(rest[n:], n, header.max_M, path), True
    blocks = words.ravel().view(header.block_type())
    records = data[HEADER.size : end].view(header.record_type())
    return replace(_checked(header, records, levels, blocks, str(path)), has_lengths=has_lengths)


def split_upper_layers(words: Array, n: int, width: int, path: Path) -> tuple[Array, Array]:
    """Return each slot's level, and the blocks as rows of a count and `width` links.

    Each slot has a byte count, then that many bytes of blocks. Most counts are zero.
    """
    block_words = 1 + width
    find, byte_counts = (words != 0).tobytes().find, words.astype(np.uint32, copy=False).data
    heads, at = [], 0
    while (head := find(1, at)) >= 0:
        heads.append(head)
        at = head + 1 + byte_counts[head] // 4
    places = np.array(heads, np.int64)
    counts, spare = np.divmod(words[places].astype(np.int64), 4 * block_words)
    sizes = counts * block_words
    fits = not spare.any() and at <= len(words) and len(words) - sizes.sum() == n
    require_intact(fits, path, "its upper layers do not fit the file")
    slots, levels = places - (sizes.cumsum() - sizes), np.zeros(n, np.int32)
    levels[slots] = counts
    in_block = np.ones(len(words), bool)
    in_block[np.arange(n) + block_words * (levels.cumsum() - levels)] = False
    return levels, words[in_block].reshape(-1, block_words)


def upper_layers(levels: Array, links: Array, counts: Array, name: str) -> Iterator[Layer]:
    """Yield them checked, given blocks that run slot by slot, with each slot's lowest first."""
    first_blocks = levels.cumsum() - levels
    for level in range(1, levels.max() + 1):
        rows = first_blocks[levels >= level] + level - 1
        yield checked_layer(links[rows], counts[rows], levels >= level, name)


def _checked(header: Header, records: Array, levels: Array, blocks: Array, name: str) -> Layout:
    n = len(records)
    entry = header.enterpoint_node
    if entry >= n or not levels[entry] == header.max_level == levels.max():
        raise InputError(f"{name} is corrupt: its entry point is not in its top layer")
    if n > header.max_elements:
        raise InputError(f"{name} is corrupt: it holds more points than its capacity")
    upper = list(upper_layers(levels, blocks["links"], blocks["count"], name))
    counts, flags, labels = np.empty(n, np.int32), np.empty(n, np.uint8), np.empty(n, np.uint64)
    for start in range(0, n, CHECK_ROWS):
        part = slice(start, start + CHECK_ROWS)
        rows = records[part]
        counts[part], flags[part], labels[part] = rows["count"], rows["flags"], rows["label"]
        # Entries past the count are stale, but nearly always in range too.
        if counts[part].max() > header.max_M0 or rows["links"].max() >= n:
            _check_links(rows, n, name)
    return Layout(header, records, upper, counts, flags & 1 == 1, labels)


def _check_links(rows: Array, n: int, name: str) -> None:
    width = rows["links"].shape[1]
    if (rows["count"] > width).any():
        raise InputError(f"{name} is corrupt: a point has more links than fit its record")
    if (rows["links"][np.arange(width) < rows["count"][:, None]] >= n).any():
        raise InputError(f"{name} is corrupt: a link is out of range for {n:,} points")
