"""Reads a library's saved index."""

from pathlib import Path

from ..errors import InputError


def first_bytes(path: Path, count: int) -> bytes:
    """Return the start of a file, which is shorter than `count` if the file is."""
    with path.open("rb") as file:
        return file.read(count)


def require_intact(holds: object, name: object, fault: str) -> None:
    """Refuse a damaged index, before its library can crash on it."""
    if not holds:
        raise InputError(f"{name} is truncated or corrupt: {fault}")
