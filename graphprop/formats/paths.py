"""Checks of the paths that users give."""

import os
from contextlib import suppress
from pathlib import Path

from ..errors import InputError, hide_passwords


def existing_file(name: str | os.PathLike[str]) -> Path:
    path = Path(name)
    if not os.path.exists(path):
        shown = hide_passwords(os.fspath(name))
        if shown != os.fspath(name):
            raise InputError(f"a file is needed, and one of this name does not exist: {shown}")
        with suppress(FileNotFoundError, NotADirectoryError):
            path.stat()  # tells of any other cause, such as a folder that may not be entered
        raise InputError(f"{path} does not exist")
    if not path.is_file():
        raise InputError(f"{path} is not a file")
    if path.stat().st_size == 0:
        raise InputError(f"{path} is empty")
    return path
