"""What every strategy is fitted to."""

from dataclasses import dataclass

import numpy as np

from .._core.typing import Array, Slots
from .._core.vote import Ballot
from ..adapter import Layers
from .builder import Builder
from .exhaustive import ExhaustiveModel
from .model import Request, SpaceMaker


@dataclass(frozen=True)
class Training:
    """`rows` gives each point's training row, or -1 for a deleted one."""

    points: Array
    rows: Slots
    ballot: Ballot
    make_space: SpaceMaker
    request: Request
    rng: np.random.Generator

    def layers(self, points: Array, links: Layers | Builder) -> Layers:
        if isinstance(links, Layers):
            return links
        return links.layers(points, self.make_space(points), self.rng, self.request.n_threads)

    def exhaustive(self) -> ExhaustiveModel:
        points = self.points
        if not np.array_equal(self.rows, np.arange(len(points))):
            points = points[np.argsort(self.rows)[np.count_nonzero(self.rows < 0) :]]
        return ExhaustiveModel({"points": points}, self.make_space)
