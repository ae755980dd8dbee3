"""Notices when what a `Graph` was made from has changed, before any of it is read.

Reading a mapped file that has shrunk would end the process, so files are checked first.
"""

import mmap
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._utils.validation import is_sparse
from ..errors import InputError

Stamp = tuple[tuple[int, int, int], ...]


def stamps(names: Iterable[Any]) -> dict[Path, Stamp]:
    """Record the state of those that are paths. Take it before they are read."""
    paths = (Path(name).absolute() for name in names if isinstance(name, (str, os.PathLike)))
    return {path: _stamp(path) for path in paths}


def _stamp(path: Path) -> Stamp:
    try:
        files = sorted(path.rglob("*")) if path.suffix.lower() == ".zarr" else [path]
        return tuple((s.st_ino, s.st_size, s.st_mtime_ns) for s in map(os.stat, files))
    except (OSError, ValueError):
        return ()


def require_whole_mappings(*values: Any) -> None:
    """Refuse a `numpy.memmap`, or a view of one, whose file has become shorter than it."""
    for value in values:
        if is_sparse(value):
            require_whole_mappings(*vars(value).values())
        while isinstance(value, np.ndarray) and not isinstance(value.base, mmap.mmap):
            value = value.base
        if isinstance(value, np.memmap):
            mapping: Any = value.base
            if mapping.size() < value.offset + value.nbytes:
                raise InputError(f"{value.filename} has been cut short since it was mapped")


def _never() -> bool:
    return False


class Origin(NamedTuple):
    """What a graph was made from."""

    files: dict[Path, Stamp]
    #: The user's own arrays, which may be mapped.
    arrays: tuple[Any, ...] = ()
    #: Tells whether the points had to be copied, and the user's own differ from that copy by now.
    points_changed: Callable[[], bool] = _never
    #: Repeats the call of `as_graph`, if the graph came from one.
    wrap_again: Callable[[], Any] | None = None

    def has_changed(self) -> bool:
        require_whole_mappings(*self.arrays)
        return stamps(self.files) != self.files or self.points_changed()
