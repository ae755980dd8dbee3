"""All that a fitted classifier knows. It needs no scikit-learn, which takes a second to import."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from operator import itemgetter
from typing import Any

import numpy as np

from .._core.typing import Array, Metric
from .._core.vote import Ballot
from .._utils.validation import as_count, as_number, as_points, one_of, thread_count
from ..errors import InputError
from .hvdm import Hvdm
from .model import Model, Request

QUERY_TYPES = (np.dtype(np.float32), np.dtype(np.float64))
_requested = itemgetter("n_neighbors", "weights", "effort", "n_walks", "stop_layer")


def request_of(params: Mapping[str, Any], metric: Metric) -> Request:
    """Check those of the estimator's parameters that take effect when it predicts."""
    request = _checked_request(*_requested(params), thread_count(params["n_jobs"]))
    if request.weighted and metric == "inner_product":
        raise InputError('weights="distance" needs distances that cannot be negative')
    return request


@lru_cache(maxsize=256, typed=True)  # checking takes as long as classifying one query
def _checked_request(
    k: int, weights: str, effort: float, n_walks: int, stop_layer: int, n_threads: int
) -> Request:
    return Request(
        as_count("n_neighbors", k),
        one_of("weights", weights, ("uniform", "distance")) == "distance",
        as_number("effort", effort, 0, 1e6, ends="(]"),
        as_count("n_walks", n_walks),
        as_count("stop_layer", stop_layer, 0),
        n_threads,
    )


@dataclass(frozen=True)
class Fitted:
    model: Model
    metric: Metric
    classes: Array
    ballot: Ballot
    n_features: int
    #: The training rows' ids, unless those are 0 to n - 1.
    ids: Array | None
    #: The columns' names, from a DataFrame or a file's header.
    columns: list[str] | None
    #: The same, as scikit-learn records them.
    feature_names: Array | None
    hvdm: Hvdm | None

    def row_ids(self) -> Array:
        return np.arange(len(self.ballot.labels)) if self.ids is None else self.ids

    def queries(self, table: Any) -> Array:
        """Return float rows. The core finds NaN as it reads them."""
        self.require_width(table.shape[1])
        queries = as_points(table if self.hvdm is None else self.hvdm.encode(table), "X")
        return queries if queries.dtype in QUERY_TYPES else queries.astype(np.float32)

    def require_width(self, width: int) -> None:
        if width != self.n_features:
            raise InputError(f"X has {width} columns, but the classifier has {self.n_features}")

    def vote(self, queries: Array, request: Request, shares: bool) -> Array:
        """Return each query's class, or else every class's share of its vote."""
        if request.k > len(self.ballot.labels):
            raise InputError(
                f"n_neighbors={request.k} is more than the {len(self.ballot.labels)} training rows"
            )
        rows, distances = self.model.neighbors(queries, request)
        votes = self.ballot.count(rows, distances, request.weighted, shares)
        return votes if shares else self.classes[votes]
