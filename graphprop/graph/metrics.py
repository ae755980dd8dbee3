"""The metrics: for each, its name, what measures it, and when one point is strictly closer."""

import math
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from .._core.points.space import Queries, Space
from .._core.typing import Floats, Metric, Slots
from .._utils.validation import is_sparse, one_of

NORMS_AT_ONCE = 1024  # so that few vectors are held at a time


def row_norms(vectors: Any) -> Floats:
    """Return the length of each of a space's vectors, dense or sparse."""
    norms: Floats = (
        vectors.norms()
        if is_sparse(vectors)
        else np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))
    )
    return norms


def float32_rounding(space: Space) -> float:
    """Return the room that a library needs if it sums a distance in float32."""
    return 4 * math.sqrt(max(space.terms, 1)) * 2.0**-24


class Distance:
    """A metric whose rounding is in proportion to the distance."""

    #: False if the ratio of two distances means nothing, even where both are positive.
    has_ratios: ClassVar[bool] = True
    #: A method, if `to_beat` cannot allow for rounding because that depends on the points.
    rounding_of_pairs: ClassVar[Callable[..., Floats] | None] = None

    def __init__(self, name: str, kernel: Metric) -> None:
        """`kernel` names one of the core's, which also prepares queries, or is a function."""
        self.name, self.kernel = name, kernel

    def to_beat(self, distances: Floats, rounding: float) -> Floats:
        """Return what a point must be below, if it is to be strictly closer than these."""
        return distances * np.where(distances < 0, 1 + rounding, 1 - rounding)


class Cosine(Distance):
    """It is a difference from 1, so its rounding does not shrink with it."""

    def to_beat(self, distances: Floats, rounding: float) -> Floats:
        return distances - rounding


class InnerProduct(Distance):
    """Its rounding follows the lengths of the vectors, so it is known only for a given pair."""

    has_ratios = False

    def to_beat(self, distances: Floats, rounding: float) -> Floats:
        return distances

    def rounding_of_pairs(
        self, space: Space, queries: Queries, rows: Slots, pairs: Slots
    ) -> Floats:
        """Return how far rounding may part two points' distances from the query in each row."""
        slots, places = np.unique(pairs, return_inverse=True)
        pieces = np.array_split(slots, len(slots) // NORMS_AT_ONCE + 1)
        norms = np.concatenate([row_norms(space.vectors(piece)) for piece in pieces])
        longer: Floats = norms[places.reshape(pairs.shape)].max(axis=0)
        return float32_rounding(space) * row_norms(queries.vectors)[rows] * longer


DISTANCES = {
    distance.name: distance
    for distance in (
        Distance("euclidean", "euclidean"),
        Cosine("cosine", "cosine"),
        InnerProduct("inner_product", "inner_product"),
        Distance("manhattan", "manhattan"),
        Distance("precomputed", "precomputed"),
    )
}


def check_metric(metric: Metric) -> Metric:
    distance_of(metric)
    return metric


def metric_name(metric: Metric) -> str:
    return metric if isinstance(metric, str) else getattr(metric, "__name__", "custom")


def distance_of(metric: Metric) -> Distance:
    if type(metric) is str and metric in DISTANCES:
        return DISTANCES[metric]
    if callable(metric):
        return Distance(metric_name(metric), metric)
    return DISTANCES[one_of("metric", metric, tuple(DISTANCES))]
