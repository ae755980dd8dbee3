"""Points that arrive as a stream of (ids, vectors) blocks.

A stream is read once, into a temporary file that is then mapped. Every later scan, and every read
of a few rows, goes to that file, so the source is never asked twice.
"""

import copy
from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np

from .._core.typing import Array
from .._utils.validation import as_points
from ..adapter import Adapter, IdMap
from ..adapter.ids import id_array
from ..errors import InputError, InputTypeError


def is_stream(points: Any) -> bool:
    if type(points) is np.ndarray:  # the usual case, which small calls must not pay for
        return False
    if isinstance(points, (list, tuple)):
        return bool(points) and _is_block(points[0])
    is_table = hasattr(points, "__getitem__") or hasattr(points, "__array__")
    return not is_table and isinstance(points, Iterable)


def _is_block(item: Any) -> bool:
    return isinstance(item, (list, tuple)) and len(item) == 2 and np.iterable(item[0])


def read_stream(blocks: Iterable[Any]) -> tuple[Array, IdMap]:
    """Return the vectors of all the blocks, mapped, and the id of each row."""
    from tempfile import TemporaryFile

    ids: list[Array] = []
    with TemporaryFile(prefix="graphprop-") as file:
        for block in blocks:
            if not _is_block(block):
                raise InputTypeError(f"a block must be a pair (ids, vectors), got {block!r:.60}")
            names = id_array(block[0]).copy()  # the source may fill the same array again
            if not (len(names) or np.size(block[1])):
                continue
            vectors = as_points(block[1], "the vectors of a block")
            if not ids:
                dtype, dim = vectors.dtype, vectors.shape[1]
            if vectors.shape != (len(names), dim) or not np.can_cast(vectors.dtype, dtype):
                raise InputError(
                    f"a block with {len(names)} ids must hold {len(names)} x {dim} {dtype} values, "
                    f"like the first, but it holds {vectors.dtype} of shape {vectors.shape}"
                )
            file.write(np.ascontiguousarray(vectors, dtype).data)
            ids.append(names)
        if not ids:
            raise InputError(
                "the stream of points holds no rows. An iterator can be read only once: reuse the "
                "Graph that was made from it, or pass a new one"
            )
        file.flush()
        points = np.asarray(np.memmap(file, dtype, "r").reshape(-1, dim))
    alike = len({part.dtype for part in ids}) == 1  # NumPy would join int64 and uint64 as floats
    joined = np.concatenate(ids) if alike else chain.from_iterable(part.tolist() for part in ids)
    return points, IdMap(joined).require_distinct()


def with_blocks_read(adapter: Adapter) -> Adapter:
    """Return an adapter that has its ids and points. One that streams them is copied first."""
    if adapter.points is None and adapter.defines("blocks"):
        adapter = copy.copy(adapter)
        adapter.points, adapter.ids = read_stream(adapter.blocks())
    return adapter
