"""Reads a saved AnnData. Its large matrix X is read only if the neighbours were found in it."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from graphprop.adapter import InputError, require

SMALL_PARTS = ("obs", "var", "obsm", "obsp", "uns")


def read(path: Path) -> Any:
    """Return all but X, and leave the file closed so that its owner can save it again."""
    anndata = require("anndata")
    with _opened(path) as root:
        if path.is_dir():
            parts = {name: anndata.io.read_elem(root[name]) for name in SMALL_PARTS if name in root}
            return anndata.AnnData(**parts)
        data = anndata.read_h5ad(path, backed="r")  # which also converts old layouts
        data.file.close()
        return data


def has_x(source: Any) -> bool:
    if not isinstance(source, Path):
        return source.X is not None
    with _opened(source) as root:
        return "X" in root


def read_x(source: Any) -> Any:
    if not isinstance(source, Path):
        return source.X.to_memory() if hasattr(source.X, "to_memory") else source.X
    with _opened(source) as root:
        return require("anndata").io.read_elem(root["X"])


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    require("anndata.io", "anndata>=0.12")
    library = require("zarr" if path.is_dir() else "h5py")
    try:
        with warnings.catch_warnings(action="ignore"):  # about old layouts
            if path.is_dir():
                yield library.open(path, mode="r")
            else:
                with library.File(path, "r") as file:
                    yield file
    except Exception as error:
        raise InputError(f"{path} cannot be read as {path.suffix}: {error}") from error
