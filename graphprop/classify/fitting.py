"""Fits a classifier to points or to a graph, for the estimator and the command line alike."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from .._core.typing import Array, Metric, Slots
from .._core.vote import Ballot
from .._utils.validation import as_points, is_sparse, one_of
from ..adapter import Layers
from ..errors import InputError
from ..graph import Graph
from ..graph.metrics import check_metric
from ..graph.rows import read_row_ids
from ..graph.spaces import make_space
from ..neighbors.build import build_index
from ..neighbors.builder import Builder
from ..neighbors.stored import state_of
from ..neighbors.vertices import narrowed
from ..planning.search import builds_graph
from .adaptive import AdaptiveModel
from .calibration import Calibration
from .exhaustive import ExhaustiveModel, PrecomputedModel
from .fitted import Fitted, request_of
from .hvdm import Hvdm, categorical_mask
from .layered import LayeredModel
from .model import STRATEGIES, Model
from .validation import ValidationSampler


@dataclass(frozen=True)
class Fitter:
    """`params` are the estimator's. `check_labels` refuses those that are not classes."""

    params: Mapping[str, Any]
    rng: np.random.Generator
    check_labels: Callable[[Array], None]

    def __post_init__(self) -> None:
        one_of("strategy", self.params["strategy"], STRATEGIES)
        if self.metric != "hvdm":
            check_metric(self.metric)
        request_of(self.params, self.metric)

    @property
    def metric(self) -> Metric:
        metric: Metric = self.params["metric"]
        return metric

    def to_points(
        self, X: Any, table: Array, y: Array, columns: list[str] | None, names: Array | None
    ) -> Fitted:
        """`table` is the checked array of `X`, and `y` has a label for each of its rows."""
        params, hvdm = self.params, None
        rough = params["strategy"] == "adaptive"
        builder = Builder(params["backend"], params["build_options"], self.metric, rough=rough)
        classes, ballot = self._ballot(y)
        if self.metric == "hvdm":
            categorical = categorical_mask(params["categorical_features"], X, table)
            hvdm = Hvdm.fit(table, categorical, ballot.labels)
        points = as_points(table if hvdm is None else hvdm.encode(table), "X")
        if self.metric == "precomputed":
            model = _by_columns(np.arange(make_space(points, "precomputed").size))
        else:
            model = self._fit(points, np.arange(len(points)), builder, ballot, hvdm)
        width = table.shape[1]
        return Fitted(model, self.metric, classes, ballot, width, None, columns, names, hvdm)

    def to_graph(
        self, graph: Graph, y: Array, ids: Iterable[Any] | Mapping[Any, int] | None
    ) -> Fitted:
        row_ids = graph.row_ids if ids is None else read_row_ids(ids)
        rows = graph.rows_of_slots(row_ids, len(y), "labels")
        rows = np.arange(graph.space.size) if rows is None else rows
        slots = graph.slots_at(np.arange(len(graph)))
        slots = slots[np.argsort(rows[slots])]  # ties go to the earlier label, as with points
        (classes, ballot), names = self._ballot(y[rows[slots]]), graph.ids.of(slots)
        if graph.metric == "precomputed":
            model, width = _by_columns(rows[slots]), len(y)
        else:
            model, width = self._on_links(graph, slots, ballot), graph.space.dim
        kept = None if np.array_equal(names, np.arange(len(slots))) else names
        return Fitted(model, self.metric, classes, ballot, width, kept, graph.columns, None, None)

    def _on_links(self, graph: Graph, slots: Slots, ballot: Ballot) -> Model:
        with graph.naming_points():
            points = graph.space.vectors(np.arange(graph.space.size))
        if is_sparse(points):
            raise InputError("the classifier needs dense points, and this graph's are sparse")
        if points is None or graph.layers is None:
            lacking = "coordinates" if points is None else "links to walk"
            raise InputError(f"this {graph.backend} graph has no {lacking}; use fit instead")
        return self._fit(points, slots, graph.layers, ballot, None)

    def _ballot(self, y: Array) -> tuple[Array, Ballot]:
        self.check_labels(y)
        classes, labels = np.unique(y, return_inverse=True)
        return classes, Ballot(labels.astype(np.int32), len(classes))

    def _fit(
        self,
        points: Array,
        found: Slots,
        links: Layers | Builder,
        ballot: Ballot,
        hvdm: Hvdm | None,
    ) -> Model:
        """`found` gives each training row's point. `links` may be yet to be built."""
        maker = hvdm.space if hvdm else partial(make_space, metric=self.metric)
        request, rng = request_of(self.params, self.metric), self.rng
        strategy, space, k = self.params["strategy"], maker(points[:1]), request.k
        exact = cache(partial(ExhaustiveModel.of, points, found, maker, k))
        walks = strategy != "adaptive" or builds_graph(space, len(found), k, lambda: exact().cost())
        if strategy == "exact" or not walks:
            return exact()
        if isinstance(links, Builder):
            # Rows sorted by class, or by anything else, make a poorly connected graph.
            order = rng.permutation(len(points))
            points, found = points[order], np.argsort(order)
        if strategy != "adaptive":
            if isinstance(links, Builder):
                links = links.layers(points, maker(points), rng, request.n_threads)
            points = narrowed(points, None) if space.dense else points
            return LayeredModel.of(points, found, links, maker, descend=strategy == "hnsw", rng=rng)
        if (index := build_index(points, found, links, maker, rng, request.n_threads)) is None:
            return exact()
        calibration = Calibration(index, ValidationSampler(index, ballot, request, rng), request)
        if (effort := calibration.cheapest_effort()) is None:
            return exact()
        labelled = {"tags": calibration.tags, "watched": calibration.watched}
        return AdaptiveModel(state_of(index) | effort._asdict() | labelled, maker)


def _by_columns(columns: Slots) -> Model:
    return PrecomputedModel({"columns": columns}, partial(make_space, metric=""))
