"""What the estimator asks of a fitted strategy."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

from .._core.typing import Array, Floats, Slots
from ..errors import InputError
from ..neighbors.stored import State
from ..neighbors.vertices import SpaceMaker

STRATEGIES = ("adaptive", "exact", "nsw", "hnsw")

#: The estimator's parameters, for those who do without the estimator.
DEFAULTS: dict[str, Any] = {
    "n_neighbors": 1,
    "strategy": "adaptive",
    "effort": 1.0,
    "weights": "uniform",
    "metric": "euclidean",
    "backend": "auto",
    "n_walks": 1,
    "stop_layer": 0,
    **dict.fromkeys(["n_jobs", "random_state", "build_options", "categorical_features"]),
}


class Request(NamedTuple):
    """The estimator's checked parameters that take effect when it predicts."""

    k: int
    weighted: bool
    effort: float
    n_walks: int
    stop_layer: int
    n_threads: int


class Links(NamedTuple):
    """The bottom layer, as a CSR matrix over vertices."""

    offsets: Slots
    entries: Array
    #: Each vertex's first training row; -1 for a deleted one.
    rows: Slots
    points: Array


class Model(ABC):
    """Finds the training rows that vote. It is made from `state`, which files and pickles hold."""

    kind: ClassVar[str]  # its name in a file
    algorithm: str  # what the estimator shows

    def __init__(self, state: State, make_space: SpaceMaker) -> None:
        self.state, self.make_space = state, make_space

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.state, self.make_space)

    @abstractmethod
    def neighbors(self, queries: Array, request: Request) -> tuple[Slots, Floats]:
        """Return, for each query, the rows that vote and their distances."""

    def links(self) -> Links:
        raise InputError(f'with metric="{self.kind}" the classifier keeps no graph')

    def trail(self, query: Array, request: Request) -> list[int]:
        """Return the vertices that one query's walk stands on, in order."""
        raise NotImplementedError
