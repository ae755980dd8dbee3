"""Prediction over a Dask array."""

from typing import Any

import numpy as np

from .._core.typing import Array
from ..errors import InputError
from ..graph.cluster import Parcel, send_once, whole_rows
from .fitted import Fitted
from .model import Request


def map_over_chunks(fitted: Fitted, X: Any, request: Request, shares: bool) -> Any:
    """Return a lazy array of classes or of shares. The model travels once to each worker."""
    if X.ndim != 2:
        raise InputError(f"X must be 2-D, one vector a row; got shape {X.shape}")
    X = whole_rows(X)
    fitted.require_width(X.shape[1])
    work = fitted, request._replace(n_threads=1), shares  # Dask runs a task on each core
    empty = _predict_chunk(np.empty((0, 0)), Parcel(work))
    layout = {"chunks": (X.chunks[0], empty.shape[1:])} if shares else {"drop_axis": 1}
    return X.map_blocks(_predict_chunk, send_once(work), meta=empty, dtype=empty.dtype, **layout)


def _predict_chunk(chunk: Array, work: Parcel) -> Any:
    fitted, request, shares = work.value
    if len(chunk):
        return fitted.vote(fitted.queries(chunk), request, shares)
    return np.empty((0, len(fitted.classes))) if shares else fitted.classes[:0]
