"""Calls into faiss, whose threads and limits belong to the whole process."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from graphprop.adapter import InputError, first_bytes, require

OLDEST_FOR_OBJECTS = "1.12"
OLDEST_FOR_FILES = "1.16"  # earlier readers do not check what they load
# A file starts with a tag for its class, then the dimension, whose highest byte is zero.
FILE_START = re.compile(rb"I\w{3}...\0", re.DOTALL)
BINARY_TAG = b"IB"

LOCK = threading.RLock()  # held while a setting of an index or of the process is changed


@cache
def library() -> Any:
    return require("faiss", "faiss-cpu", at_least=OLDEST_FOR_OBJECTS)


def is_a(thing: object, *class_names: str) -> bool:
    """Test by name, since each release of faiss adds classes."""
    return any(base.__name__ in class_names for base in type(thing).__mro__)


@contextmanager
def calling(n_threads: int) -> Iterator[Any]:
    faiss = library()
    with LOCK:
        threads = faiss.omp_get_max_threads()
        faiss.omp_set_num_threads(n_threads)
        try:
            yield faiss
        except RuntimeError as error:
            raise InputError(f"faiss refused: {_reason(error)}") from error
        finally:
            faiss.omp_set_num_threads(threads)


def is_index_file(path: Path) -> bool:
    return FILE_START.match(first_bytes(path, 8)) is not None


def read(path: Path) -> Any:
    if first_bytes(path, len(BINARY_TAG)) == BINARY_TAG:
        raise InputError("binary faiss indexes are not supported")
    require("faiss", "faiss-cpu", at_least=OLDEST_FOR_FILES)
    with calling(1) as faiss:
        limit = faiss.get_deserialization_vector_byte_limit()
        # A corrupt length must not take all memory; but IVF-PQ adds tables of up to 2 GiB.
        faiss.set_deserialization_vector_byte_limit(max(path.stat().st_size, 2**31) + 1)
        try:
            # Lists on disk are where the file says, or else were moved together with it.
            for flag in (0, faiss.IO_FLAG_ONDISK_SAME_DIR):
                try:
                    return faiss.read_index(str(path), flag | faiss.IO_FLAG_READ_ONLY)
                except (RuntimeError, MemoryError) as error:
                    reason = _reason(error)
                if "could not open" not in reason:
                    break
        finally:
            faiss.set_deserialization_vector_byte_limit(limit)
    if "could not open" in reason:
        raise InputError(f"{path} needs a file that faiss cannot find or read: {reason}")
    if "not recognized" in reason:
        raise InputError(f"faiss {faiss.__version__} does not know the format of {path}: {reason}")
    raise InputError(f"{path} is truncated or corrupt: {reason}")


def _reason(error: Exception) -> str:
    """Leave out the C++ signature, line and condition that faiss puts first."""
    return re.sub(r"(?s)^Error in .*?:\d+: (Error: '.*?' failed: )?", "", str(error)).strip()
