"""Maps files, and writes them so that a failure leaves what was there."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ._typing import Array
from .errors import InputError


def mapped_bytes(path: Path) -> Array:
    """Return a whole file as read-only bytes, which stay on disk until they are used."""
    return np.asarray(np.memmap(path, mode="r"))


@contextmanager
def atomic_path(target: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write, which replaces the target only if the block succeeds."""
    final = Path(target).resolve()
    refuse_to_overwrite(Path(target))
    draft = final.with_name(f".{secrets.token_hex(4)}.{final.name}")
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(final)
    finally:
        draft.unlink(missing_ok=True)


def refuse_to_overwrite(target: Path, *inputs: Path | None) -> None:
    """Check, before long work, that its output can be written and is none of its inputs."""
    if not target.resolve().parent.is_dir() or (target.exists() and not target.is_file()):
        raise InputError(f"cannot write {target}: it must be a file in an existing folder")
    if target.exists() and any(path and path.exists() and target.samefile(path) for path in inputs):
        raise InputError(f"{target} is an input; choose another name for the output")
