"""usearch's saved form, read from a file or a live index's copy of it, and checked for damage."""

import struct
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from graphprop.adapter import Array, InputError, Layer, checked_layer, require_intact

MATRIX = struct.Struct("<II")
HEAD = struct.Struct("<7s3H4B3Q?")
HEAD_BYTES = 64
GRAPH = struct.Struct("<5Q")
NODE_HEAD_BYTES = 10  # a key and a level
METRICS = {ord("e"): "euclidean", ord("c"): "cosine", ord("i"): "inner_product"}
BFLOAT16 = 4
INT8_SCALE = 127  # the code that usearch gives to 1.0
SCALARS = {10: "<f8", 11: "<f4", 12: "<f2", BFLOAT16: "<u2", 23: "i1"}


@dataclass(frozen=True)
class Layout:
    vectors: Array
    scalar: int
    metric: str | None
    keys: Array
    layers: tuple[Layer, ...]
    entry: int

    def points(self) -> Array:
        if self.scalar == BFLOAT16:
            return (self.vectors.astype(np.uint32) << 16).view(np.float32)
        if self.is_normalised and self.metric != "cosine":
            return self.vectors / np.float32(INT8_SCALE)
        return self.vectors

    @cached_property
    def is_normalised(self) -> bool:
        """Tell whether i8 codes were made from floats, each scaled to one length and truncated.

        Vectors that were added as int8 are stored as they are.
        """
        if self.vectors.dtype != np.int8:
            return False
        lengths, slack = np.linalg.norm(self._sample, axis=1), np.sqrt(self.vectors.shape[1])
        return bool((np.abs(lengths[lengths > 0] - INT8_SCALE) <= slack).all())

    @cached_property
    def is_from_int8(self) -> bool:
        """Tell whether stored floats were added as int8, which usearch divides by 127."""
        if self.scalar == BFLOAT16 or self.vectors.dtype == np.int8:
            return False
        steps = self._sample * INT8_SCALE
        whole = np.allclose(steps, steps.round(), rtol=2 * np.finfo(self.vectors.dtype).eps, atol=0)
        return bool(whole and np.abs(steps).max() < 129 and (self._sample % 1).any())

    @property
    def _sample(self) -> Array:
        return np.nan_to_num(self.vectors[:: len(self.vectors) // 256 + 1].astype(np.float64))


def head_offset(data: Array) -> int | None:
    """Return where the header starts, after the vectors; None if this is not a usearch index."""
    if len(data) < MATRIX.size:
        return None
    rows, row_bytes = MATRIX.unpack(bytes(data[: MATRIX.size]))
    at: int = MATRIX.size + rows * row_bytes
    return at if bytes(data[min(at, len(data)) :][:7]) == b"usearch" else None


def parse(data: Array, name: str) -> Layout:
    def require(condition: object, what: str) -> None:
        require_intact(condition, name, what)

    def at_offsets(offsets: Array, dtype: str, count: int) -> Array:
        return sliding_window_view(data, count * np.dtype(dtype).itemsize)[offsets].view(dtype)

    head = head_offset(data) or 0
    require(head and len(data) >= head + HEAD_BYTES + GRAPH.size, "it has no usearch header")
    *_, metric, scalar, _, _, n_live, n_deleted, dim, _ = HEAD.unpack(
        bytes(data[head:][: HEAD.size])
    )
    n, upper_width, width, top, entry = GRAPH.unpack(bytes(data[head + HEAD_BYTES :][: GRAPH.size]))
    if n == n_live == 0:
        raise InputError(f"{name} is empty")
    if scalar not in SCALARS:
        raise InputError(f"{name} stores a scalar type ({scalar}) that is not supported")
    shape = (n, dim * np.dtype(SCALARS[scalar]).itemsize)
    require(dim and MATRIX.unpack(bytes(data[: MATRIX.size])) == shape, "its vectors do not fit")
    require(n == n_live + n_deleted and entry < n, "its counts disagree")
    require(1 < upper_width <= width < 2**16, "its numbers of links are impossible")

    start = head + HEAD_BYTES + GRAPH.size
    require(len(data) >= start + 2 * n, "its levels do not fit")
    levels = data[start : start + 2 * n].view("<i2").astype(np.int64)
    require(levels.min() >= 0 and levels[entry] == top == levels.max() < 64, "its levels disagree")
    sizes = NODE_HEAD_BYTES + 4 * (1 + width) + 4 * (1 + upper_width) * levels
    require(start + 2 * n + sizes.sum() == len(data), "its links do not fit the file")
    nodes = start + 2 * n + sizes.cumsum() - sizes
    require((at_offsets(nodes + 8, "<i2", 1)[:, 0] == levels).all(), "its levels disagree")

    layers = []
    for level in range(top + 1):
        is_member, room = levels >= level, upper_width if level else width
        skipped = 4 * (1 + width) + 4 * (1 + upper_width) * (level - 1) if level else 0
        rows = at_offsets(nodes[is_member] + NODE_HEAD_BYTES + skipped, "<u4", 1 + room)
        layers.append(checked_layer(rows[:, 1:], rows[:, 0], is_member, name))
    vectors = data[MATRIX.size : head].view(SCALARS[scalar]).reshape(n, dim)
    keys = at_offsets(nodes, "<u8", 1)[:, 0]
    return Layout(vectors, scalar, METRICS.get(metric), keys, tuple(layers), entry)
