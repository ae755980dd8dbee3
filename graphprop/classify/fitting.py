"""Fits a classifier to points or to a graph, for the estimator and the command line alike."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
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
from ..neighbors.builder import Builder
from .exhaustive import PrecomputedModel
from .fitted import Fitted, request_of
from .hvdm import Hvdm, categorical_mask
from .model import STRATEGIES, Model
from .strategy import Training, fit_model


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
        training_rows = np.full(graph.space.size, -1)
        training_rows[slots] = np.arange(len(slots))
        return self._fit(points, training_rows, graph.layers, ballot, None)

    def _ballot(self, y: Array) -> tuple[Array, Ballot]:
        self.check_labels(y)
        classes, labels = np.unique(y, return_inverse=True)
        return classes, Ballot(labels.astype(np.int32), len(classes))

    def _fit(
        self, points: Array, rows: Slots, links: Layers | Builder, ballot: Ballot, hvdm: Hvdm | None
    ) -> Model:
        maker = hvdm.space if hvdm else partial(make_space, metric=self.metric)
        request = request_of(self.params, self.metric)
        training = Training(points, rows, ballot, maker, request, self.rng)
        return fit_model(self.params["strategy"], training, links)


def _by_columns(columns: Slots) -> Model:
    return PrecomputedModel({"columns": columns}, partial(make_space, metric=""))
