"""Maps files, and writes them so that a failure leaves what was there."""

import errno
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from .._core.typing import Array
from ..errors import InputError, hide_passwords

#: The extended attribute in which Linux keeps a file's access control list.
ACCESS_LIST = "system.posix_acl_access"


def mapped_bytes(path: Path) -> Array:
    """Return a whole file as read-only bytes, which stay on disk until they are used."""
    return np.asarray(np.memmap(path, mode="r"))


def write_npy(path: Path, array: Array) -> None:
    """Write an array without pickle; one of Python objects becomes numbers or text."""
    typed = np.array(array.tolist()) if array.dtype == object else array
    with path.open("wb") as file:
        # Given the file itself, NumPy writes through C, and ignores a failure of the last flush.
        np.save(SimpleNamespace(write=file.write), typed, allow_pickle=False)


@contextmanager
def atomic_path(target: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write, which replaces the target only if the block succeeds."""
    with _draft_of(target) as (draft, final):
        yield draft
        with draft.open("rb+", buffering=0) as file:
            # Some libraries ignore a failed write. What stopped them stops one more byte too.
            size = file.seek(0, os.SEEK_END)
            file.write(b"\0")
            file.truncate(size)
            os.fsync(file.fileno())
        if final.exists():
            _copy_permissions(final, draft)
        draft.replace(final)


def require_writable(target: Path) -> None:
    """Find out, before long work, whether its output can be written."""
    with _draft_of(target):
        pass


@contextmanager
def _draft_of(target: str | os.PathLike[str]) -> Iterator[tuple[Path, Path]]:
    """Yield a new, empty file and the one that it may replace. Errors name the target."""
    final = Path(os.path.realpath(target))
    exists = os.path.lexists(final)
    if not os.path.isdir(final.parent) or (os.path.exists(target) and not os.path.isfile(final)):
        raise InputError(f"cannot write {target}: it must be a file in an existing folder")
    # Some writers go by the suffix. But Prometheus would collect any .prom file, even a draft.
    draft = final.with_name(f".{secrets.token_hex(8)}{final.suffix.removesuffix('.prom')}")
    try:
        with suppress(FileNotFoundError):
            final.stat()  # fails if the name is too long, or is a link to itself
        # Whoever opens the draft now could read it later, so it starts out private.
        draft.touch(0o600 if exists else 0o666, exist_ok=False)
        try:
            if exists and not os.access(final, os.W_OK):
                raise OSError(errno.EACCES, "The file is write-protected")
            yield draft, final
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        message = hide_passwords(f"cannot write {target}: {error.strerror or error}")
        raise (OSError(error.errno, message) if error.errno else OSError(message)) from None


def _copy_permissions(old: Path, new: Path) -> None:
    before = old.stat()
    mode = stat.S_IMODE(before.st_mode)
    if hasattr(os, "setxattr"):
        with suppress(OSError):
            os.removexattr(new, ACCESS_LIST)  # one that the folder passed on
    with suppress(OSError):
        os.chown(new, -1, before.st_gid)
        os.chown(new, before.st_uid, -1)  # only root may
    if new.stat().st_gid != before.st_gid:
        mode &= ~stat.S_IRWXG  # those rights were another group's
    elif hasattr(os, "setxattr"):
        with suppress(OSError):  # most files have no such list
            os.setxattr(new, ACCESS_LIST, os.getxattr(old, ACCESS_LIST))
    if stat.S_IMODE(new.stat().st_mode) != mode:  # a disk without modes may refuse any chmod
        new.chmod(mode)
