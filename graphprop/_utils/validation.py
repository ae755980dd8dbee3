"""Checks of arguments, with messages that name the cause."""

import importlib
import re
import sys
from numbers import Integral, Real
from types import ModuleType
from typing import Any

import numpy as np

from .._core.points.space import DTYPES
from .._core.threads import available_threads
from .._core.typing import Array
from ..errors import InputError, InputTypeError, MissingLibraryError

MAX_THREADS = 512  # each has its own buffers, so a mistaken n_jobs must not exhaust memory


def as_count(name: str, value: object, minimum: int = 1) -> int:
    """Return an integer of at least `minimum`, or raise an error that calls it `name`."""
    if type(value) is int and value >= minimum:  # the abstract check takes a microsecond
        return value
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise InputTypeError(f"{name} must be an integer, got {value!r}")
    if int(value) < minimum:
        raise InputError(f"{name} must be at least {minimum}, got {value}")
    return int(value)


def as_number(
    name: str, value: object, low: float = 0, high: float = np.inf, *, ends: str = "()"
) -> float:
    """Return a number in the interval from `low` to `high`, whose brackets are `ends`."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise InputTypeError(f"{name} must be a number, got {value!r}")
    number = float(value)
    at_closed_end = (number == low and ends[0] == "[") or (number == high and ends[1] == "]")
    if not (low < number < high or at_closed_end):
        raise InputError(f"{name} must be in {ends[0]}{low:g}, {high:.12g}{ends[1]}, got {value}")
    return number


def one_of(name: str, value: object, choices: tuple[str, ...]) -> str:
    """Return a value that is among `choices`, or raise an error that calls it `name`."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")
    return value


def thread_count(n_jobs: int | None) -> int:
    """Read `n_jobs`: None is every core, and -1, -2... count back from there."""
    if n_jobs is None:
        return available_threads()
    if type(n_jobs) is int and 0 < n_jobs <= MAX_THREADS:
        return n_jobs
    if as_count("n_jobs", n_jobs, -MAX_THREADS) == 0:
        raise InputError("n_jobs must not be 0; None uses every core")
    return min(n_jobs, MAX_THREADS) if n_jobs > 0 else max(available_threads() + 1 + n_jobs, 1)


def is_sparse(value: object) -> bool:
    if type(value) is np.ndarray:
        return False
    # Whoever holds a sparse matrix has paid for the import.
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(value))


def is_dask(value: object) -> bool:
    arrays = sys.modules.get("dask.array")
    return arrays is not None and isinstance(value, arrays.Array)


def is_readable_in_place(points: Array) -> bool:
    contiguous_rows = points.shape[1] == 1 or points.strides[1] == points.itemsize
    return contiguous_rows and points.dtype in DTYPES and points.flags.aligned


def as_points(value: Any, name: str = "points") -> Array:
    """Return a 2-D array that the core can read, copying only if it must."""
    if type(value) is np.ndarray and value.ndim == 2 and value.size and is_readable_in_place(value):
        return value
    if is_sparse(value):
        raise InputTypeError(f"{name} must be a dense array, not a sparse matrix")
    try:
        points = np.asarray(value)
        if points.dtype == object:
            points = points.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be rows of numbers, all of one length: {error}") from None
    if points.dtype.kind not in "biuf":
        raise InputTypeError(f"{name} must be real numbers, got {points.dtype}")
    if points.size == 0:
        raise InputError(f"{name} must not be empty, got shape {points.shape}")
    if points.ndim != 2:
        raise InputError(f"{name} must be 2-D, one vector a row; got shape {points.shape}")
    if points.dtype not in DTYPES:
        exact_in_single = np.can_cast(points.dtype, np.float32)
        return points.astype(np.float32 if exact_in_single else np.float64, order="C")
    return points if is_readable_in_place(points) else points.copy(order="C")


def require_finite(vectors: Array, name: str) -> Array:
    if hasattr(vectors, "first_not_finite"):
        if (row := vectors.first_not_finite()) is not None:
            raise InputError(f"row {row} of the {name} holds NaN or infinity")
        return vectors
    for start in range(0, len(vectors), 4096):
        finite = np.isfinite(vectors[start : start + 4096])
        if np.count_nonzero(finite) < finite.size:  # `all` takes longer on a single query
            row = start + finite.all(axis=1).argmin()
            raise InputError(f"row {row} of the {name} holds NaN or infinity")
    return vectors


def require(module: str, package: str | None = None, *, at_least: str | None = None) -> ModuleType:
    """Import an optional library, or say how to install it or a version that is recent enough."""
    package = package or module
    try:
        imported = importlib.import_module(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise
        quoted = f"'{package}'" if re.search(r"[\[>]", package) else package
        raise MissingLibraryError(f"this needs {package}: run `pip install {quoted}`") from None
    version = at_least and vars(sys.modules[module.partition(".")[0]]).get("__version__")
    if at_least and version and _release(version) < _release(at_least):
        raise MissingLibraryError(
            f"this needs {package} {at_least} or later, but {version} is installed: "
            f"run `pip install --upgrade {package}`"
        )
    return imported


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]


def column_names(table: Any) -> list[str] | None:
    """Return the names of a DataFrame's columns, or of those read from a file's header."""
    names = [str(name) for name in getattr(table, "columns", ())]
    return None if all(name.isdigit() for name in names) else names


def require_same_order(expected: list[str] | None, queries: Any) -> None:
    """Columns are matched by position, so the same names in another order are a mistake."""
    if expected is None or (names := column_names(queries)) is None:
        return
    if names != expected and sorted(names) == sorted(expected):
        raise InputError(
            "the queries have the points' columns in another order: put them in the order "
            f"{','.join(expected):.200}"
        )
