"""Fits the chosen strategy, or exact search where no graph would repay its building."""

from dataclasses import replace

from .._core.points.space import Space
from ..adapter import Layers
from ..planning.costs import scan_nanoseconds
from ..planning.scan import may_have_tree
from .builder import Builder
from .compile import compile_adaptive
from .exhaustive import TREE_DIMENSIONS
from .layered import LayeredModel
from .model import Model
from .training import Training
from .vertices import narrowed

# Up to this many points, building a graph costs more than it is likely to save.
SMALL_DATA = 4096
SMALL_DATA_IN_PYTHON = 128
# Nor is one built for up to this many, if scanning them takes about as long as a walk.
CHEAP_DATA, WALK_NANOSECONDS = 10_000, 8000
# Nor for any number, if a k-d tree is that fast.
TREE_NANOSECONDS = 5000


def fit_model(strategy: str, training: Training, links: Layers | Builder) -> Model:
    """`links` are over the training points, or are yet to be built."""
    space = training.make_space(training.points[:1])
    adaptive = strategy == "adaptive"
    if strategy == "exact" or (adaptive and _is_small(space, len(training.ballot.labels))):
        return training.exhaustive()
    if adaptive and may_have_tree(space, TREE_DIMENSIONS):
        model = training.exhaustive()
        if model.plan(training.request.k)[1] <= TREE_NANOSECONDS * training.request.k**0.5:
            return model
    if isinstance(links, Builder):
        # Rows sorted by class, or by anything else, make a poorly connected graph.
        order = training.rng.permutation(len(training.points))
        training = replace(training, points=training.points[order], rows=training.rows[order])
    if adaptive:
        return compile_adaptive(training, links)
    points, layers = training.points, training.layers(training.points, links)
    return LayeredModel.of(
        narrowed(points, None) if space.dense else points,
        training.rows,
        layers,
        training.make_space,
        descend=strategy == "hnsw",
        rng=training.rng,
    )


def _is_small(space: Space, n_rows: int) -> bool:
    if n_rows <= (SMALL_DATA if space.threaded else SMALL_DATA_IN_PYTHON):
        return True
    return n_rows <= CHEAP_DATA and scan_nanoseconds(space, n_rows) <= WALK_NANOSECONDS
