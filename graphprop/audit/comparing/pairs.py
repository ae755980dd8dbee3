"""Pairs the queries of two runs, and scores both sides of each pair in rounds."""

import numpy as np

from ..._core.typing import Floats, Slots
from ...errors import InputError
from ...graph.labels import Labels
from ..groups import SMALL_GROUP, Strata
from ..truth import Truth
from .baseline import Baseline
from .result import Comparison
from .run import MovedTruth, Run, places_among, same_points
from .verdicts import ADDED, COLUMNS, PAIRED, SET_ASIDE, Verdicts

# At the default tolerance, the first round can show that nothing changed. The last can tell two
# builds apart whose difference is 0.003 from the tolerance.
FIRST_ROUND, MOST_SAMPLES = 1000, 32_000


class Pairs:
    """Pair i is query `ours[i]` of the run before, and query `theirs[i]` of the run after."""

    def __init__(self, before: Run | Baseline, after: Run) -> None:
        self.before, self.after = before, after
        self.notes: list[str] = []
        self.ours, self.theirs, kept = before.available, after.available, None
        #: The points that only `after` holds.
        self.added: Slots = np.empty(0, np.int64)
        self.population = None
        if before.ids is not None and after.ids is not None:
            places = places_among(before.ids, after.ids)
            if not len(kept := np.flatnonzero(places[self.ours] >= 0)):
                raise InputError("the two have no id in common, so give `queries` (--queries)")
            self.ours, self.theirs = self.ours[kept], places[self.ours[kept]]
            if not before.stored_queries:  # otherwise the user chose the points
                self.added = np.setdiff1d(after.available, places, assume_unique=True)
            if after.source.population and not len(self.added):
                self.population = after.source.population
        self.groups = before.groups and before.groups.take(kept)
        if after.groups is not None:
            self.groups = after.groups.take(self.theirs)
        #: Translates the slots of one ground truth, if it serves both.
        self.shared = None
        if isinstance(before, Run):
            self.shared = same_points(before.source.graph, after.source.graph)

    def measure(
        self, samples: int | None, tolerance: float, confidence: float, rng: np.random.Generator
    ) -> Comparison:
        labels = self.groups or Labels([None], np.zeros(len(self.ours), np.uint8))
        strata, size = Strata(labels, rng), samples or FIRST_ROUND
        limit, table = min(samples or MOST_SAMPLES, len(self.ours)), np.empty((0, COLUMNS))
        whole = len(self.ours) == self.population
        judge = Verdicts(self.before, self.after, tolerance, self.notes)
        while True:
            # Groups cost a round at most MOST_SAMPLES more, unless they are too many for that.
            each = max(min(size, MOST_SAMPLES // len(labels.names)), SMALL_GROUP)
            fresh, order = strata.draw(*(strata.sharing(samples) if samples else (size, each)))
            if len(fresh):
                table = np.concatenate([table, self._score(fresh, rng)])[order]
            groups = None
            if self.groups:
                members = labels.take(strata.sample).members
                sizes = (labels.sizes * whole).tolist()
                groups = dict(zip(labels.names, zip(members, sizes, strict=True), strict=True))
            result, settled = judge.overall(
                table, strata.n_uniform, self.population, groups, confidence
            )
            if settled or size >= limit:
                return result
            size = min(2 * size, limit)

    def _score(self, pairs: Slots, rng: np.random.Generator) -> Floats:
        """Return each pair's scores before and after, and then what kind of pair it is."""
        before, after, ours, theirs = self.before, self.after, self.ours[pairs], self.theirs[pairs]
        kinds = np.full(len(pairs), PAIRED)
        if self.shared is not None and isinstance(before, Run):
            truth = Truth(before.source, ours)
            moved = MovedTruth(truth, ours, theirs, self.shared)
            return np.column_stack([before.scores(ours, truth), after.scores(theirs, moved), kinds])
        if len(self.added):
            # New points count for their share of the whole, each against a random old one.
            is_new = rng.random(len(pairs)) < len(self.added) / after.source.size
            theirs[is_new], kinds[is_new] = rng.choice(self.added, is_new.sum()), ADDED
        elif after.ids is None:  # a query that only one side holds as a row would flatter that side
            kinds[before.stored(ours) != after.stored(theirs)] = SET_ASIDE
        return np.column_stack([before.scores(ours), after.scores(theirs), kinds])
