"""Writes predictions in the format that a file's suffix names."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .._core.typing import Array
from .._utils.files import atomic_path, write_npy
from .._utils.validation import require
from ..errors import InputError
from .labels import to_cell
from .parquet import PARQUET_SUFFIXES

TEXT_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": ","}
SUFFIXES = (".npy", *TEXT_SEPARATORS, *PARQUET_SUFFIXES)


@dataclass(frozen=True)
class Predictions:
    classes: Array
    #: A label for each query, or else a row that holds each class's share of its vote.
    values: Array

    def text(self, separator: str = ",") -> str:
        """Return a label a line, or the shares under a header that names the classes."""
        cells = {label: to_cell(label) for label in self.classes.tolist()}
        if self.values.ndim == 1:
            return "".join(f"{cells[label]}\n" for label in self.values.tolist())
        rows = [cells.values(), *self.values.tolist()]
        return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def _write_parquet(path: Path, predictions: Predictions) -> None:
    if predictions.values.ndim == 1:
        columns = {"label": predictions.values}
    else:
        names = map(str, predictions.classes.tolist())
        columns = dict(zip(names, np.ascontiguousarray(predictions.values.T), strict=True))
    require("pyarrow.parquet", "pyarrow").write_table(require("pyarrow").table(columns), path)


def require_format(path: Path, classes: Array) -> None:
    """Check, before predicting, that a file of this name can hold labels of these classes."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"cannot write {path}: its name must end in one of {' '.join(SUFFIXES)}")
    if suffix in PARQUET_SUFFIXES:
        require("pyarrow.parquet", "pyarrow")
    if suffix in TEXT_SEPARATORS and not all(str(label).strip() for label in classes.tolist()):
        raise InputError(
            f"cannot write {path}: one class has a blank name, which would read back as a "
            "missing label. Write .npy or .parquet"
        )


def write_predictions(path: Path, predictions: Predictions) -> None:
    with atomic_path(path) as draft:
        if separator := TEXT_SEPARATORS.get(path.suffix.lower()):
            draft.write_text(predictions.text(separator), encoding="utf-8", newline="")
        elif path.suffix.lower() in PARQUET_SUFFIXES:
            _write_parquet(draft, predictions)
        else:
            write_npy(draft, predictions.values)
