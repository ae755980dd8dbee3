"""Fits the chosen strategy, or exact search where no graph would repay its building."""

from typing import NamedTuple

import numpy as np

from .._core.typing import Array, Slots
from .._core.vote import Ballot
from ..adapter import Layers
from ..neighbors.build import build_index
from ..neighbors.builder import Builder
from ..neighbors.stored import state_of
from ..neighbors.vertices import SpaceMaker, Vertices, narrowed
from ..planning import search as plan
from .adaptive import AdaptiveModel
from .calibration import Calibration
from .exhaustive import ExhaustiveModel
from .layered import LayeredModel
from .model import Model, Request
from .validation import ValidationSampler


class Training(NamedTuple):
    """`rows` gives each point's training row, or -1 for a deleted one."""

    points: Array
    rows: Slots
    ballot: Ballot
    make_space: SpaceMaker
    request: Request
    rng: np.random.Generator


def fit_model(strategy: str, training: Training, links: Layers | Builder) -> Model:
    """`links` are over the training points, or are yet to be built."""
    points, rows, ballot, make_space, request, rng = training
    space, adaptive = make_space(points[:1]), strategy == "adaptive"
    if strategy == "exact" or (adaptive and plan.is_small(space, len(ballot.labels))):
        return _exhaustive(training)
    if adaptive and plan.plans_tree(space):
        model = _exhaustive(training)
        if plan.tree_suffices(model.scanner.plan_for_all(request.k)[1], request.k):
            return model
    if isinstance(links, Builder):
        # Rows sorted by class, or by anything else, make a poorly connected graph.
        order = rng.permutation(len(points))
        points, rows = points[order], rows[order]
    if adaptive:
        return _adaptive(training._replace(points=points, rows=rows), links) or _exhaustive(
            training
        )
    if isinstance(links, Builder):
        links = links.layers(points, make_space(points), rng, request.n_threads)
    points = narrowed(points, None) if space.dense else points
    return LayeredModel.of(points, rows, links, make_space, descend=strategy == "hnsw", rng=rng)


def _exhaustive(training: Training) -> ExhaustiveModel:
    points, rows = training.points, training.rows
    if not np.array_equal(rows, np.arange(len(points))):
        points = points[np.argsort(rows)[np.count_nonzero(rows < 0) :]]
    return ExhaustiveModel({"points": points, "k": training.request.k}, training.make_space)


def _adaptive(training: Training, links: Layers | Builder) -> AdaptiveModel | None:
    """Return None if exact search costs less than a walk that is good enough."""
    points, rows, ballot, make_space, request, rng = training
    vertices = Vertices.merging(points, rows, make_space)
    if not np.ptp(vertices.of_rows):
        return None
    sampler = ValidationSampler(vertices, ballot, request, rng)
    index, points, numbers = build_index(vertices, sampler.uniform, links, rng, request.n_threads)
    # A vertex's tag is the label that its rows share, or else -1.
    of_rows, tags = numbers[vertices.of_rows], np.full(len(points), -1, np.int32)
    tags[of_rows] = ballot.labels
    tags[of_rows[tags[of_rows] != ballot.labels]] = -1
    calibration = Calibration(index, tags, ballot, request)
    effort = calibration.cheapest_effort([one.renumbered(numbers) for one in sampler.sets()])
    if effort is None:
        return None
    state = state_of(index, points) | effort._asdict()
    state.update(tags=tags, watched=calibration.watched)
    return AdaptiveModel(state, make_space)
