"""Stored points standing in for new queries.

A stored point flatters an HNSW index: its search lands on itself and reads off its own links.
Hiding it errs the other way, because points inserted later relied on it. New queries fall in
between, and the nearer to the hidden figure the later the point was inserted.
"""

from typing import Any

import numpy as np

from .._core.oracle import flatten_rows
from .._core.ranking import outsiders
from .._typing import Mask, Slots
from ..errors import InputError
from ..graph import Graph
from .rows import Reader, Rows, without_self

NEWEST_POINTS = 3000
NEWEST_SHARE = (0.05, 0.5)
PILOT_POINTS = 200
# New queries get about lift * gap / (gap + HALF_GAP) more recall than hidden points, where gap is
# what stored points get more. The lift is for the newest twentieth of the points, and for all of
# them. All three are fitted to held-out queries: see docs/recall.md.
LIFT_OF_NEWEST, LIFT_OF_ALL, HALF_GAP = 0.022, 0.062, 0.055
# Neighbours are this much nearer in the order of insertion than chance has them.
DRIFT_RATIO = 0.85
LEAST_REPLAY_AGREEMENT = 0.9


class NeedsQueriesError(InputError):
    """No honest estimate of query recall can be made without queries."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            f"query recall needs `queries` (on the command line, --queries) here: {reason}"
        )


def query_reader(
    graph: Graph, k: int | None, queries: Any, rng: np.random.Generator, n_jobs: int | None
) -> Reader:
    if queries is not None:
        return Reader(graph, k, queries, n_jobs)
    return StandIns(graph, k, rng, n_jobs)


def best_reader(
    graph: Graph, k: int | None, queries: Any, rng: np.random.Generator, n_jobs: int | None
) -> Reader:
    """Read queries if they are given or can be imitated, and otherwise the graph's own rows."""
    try:
        return query_reader(graph, k, queries, rng, n_jobs)
    except NeedsQueriesError:
        return Reader(graph, k, None, n_jobs)


class StandIns(Reader):
    """Its subjects are stored points, whether or not a filter admits them."""

    def __init__(
        self, graph: Graph, k: int | None, rng: np.random.Generator, n_jobs: int | None
    ) -> None:
        adapter = graph.adapter
        if not graph.is_index:
            raise NeedsQueriesError(
                f"this {graph.backend} graph lists its own points' neighbours; see graph_recall"
            )
        super().__init__(graph, k, None, n_jobs)
        self.pool = np.arange(graph.ids.size) if adapter.live is None else adapter.live.nonzero()[0]
        self.replays, self.drift = not adapter.treats_stored_as_new, False
        if self.replays:
            self._plan_replay(rng)
        self.size = len(self.pool)

    def _plan_replay(self, rng: np.random.Generator) -> None:
        graph, everyone = self.graph, self.pool
        layers, space = graph.layers, graph.stored_space
        if (
            layers is None
            or not (layers.beam_setting and graph.adapter.replayable)
            or space is None
        ):
            raise NeedsQueriesError(
                f"stored points may flatter this {graph.backend}, and its search cannot be replayed"
            )
        self._stored_space, share = space, 1.0
        if layers.in_insertion_order:
            share = float(np.clip(NEWEST_POINTS / len(everyone), *NEWEST_SHARE))
        self.pool = self._newest(everyone, share)
        pilot = rng.choice(self.pool, min(PILOT_POINTS, len(self.pool)), replace=False)
        found = self._replay(pilot, self.k, graph.adapter.live, hidden=True)
        self.drift = _drifts(pilot, found, everyone)
        if self.drift:  # the newest are not like the rest
            share, self.pool = 1.0, self._newest(everyone, 1.0)
        age = (share - NEWEST_SHARE[0]) / (1 - NEWEST_SHARE[0])
        self.lift = float(LIFT_OF_NEWEST + age * (LIFT_OF_ALL - LIFT_OF_NEWEST))
        self._check_replay(pilot[:32])

    def _newest(self, slots: Slots, share: float) -> Slots:
        """Vertices of the upper layers are left out: too many searches depend on them."""
        layers = self.graph.layers
        assert layers is not None
        upper = layers.layers[1].members if len(layers.layers) > 1 else None
        newest = slots[-int(np.ceil(share * len(slots))) :]
        ordinary = newest[~np.isin(newest, np.array([layers.entry]) if upper is None else upper)]
        return ordinary if len(ordinary) else slots[slots != layers.entry]

    def _check_replay(self, slots: Slots) -> None:
        """A variant of the library, or settings that it hides, could make the replay wrong."""
        graph, probes = self.graph, self.space.probes(slots)
        vectors: Any = self.space.vectors(slots)
        theirs = self.rank(probes, *flatten_rows(graph.search(vectors, self.k, self.n_threads)))
        ours = self.rank(probes, *flatten_rows(self._replay(slots, self.k, graph.live, False)))
        untied = np.where(ours.distances == theirs.distances, -1, ours.slots)
        same = outsiders(theirs.slots, untied, ours.distances)[0] < 0
        # An index that rounds the query as well ranks near ties differently.
        if same.mean() < LEAST_REPLAY_AGREEMENT - 0.1 * graph.adapter.lossy:
            raise NeedsQueriesError(f"a replay does not match this {graph.backend} index's search")

    def slots(self, subjects: Slots) -> Slots:
        return self.pool[subjects]

    def rows(self, subjects: Slots, *, hidden: bool = True) -> Rows:
        if not self.replays:
            return super().rows(subjects)
        probes = self.probes(subjects)
        self.meter.points += len(subjects)
        found = self._replay(probes.slots, self.k + (not hidden), self.graph.live, hidden)
        return self.rank(probes, *flatten_rows(without_self(found, probes.slots, self.k)))

    def _replay(self, slots: Slots, k: int, live: Mask | None, hidden: bool) -> Slots:
        layers, space = self.graph.layers, self._stored_space
        assert layers is not None
        self.meter.searches += len(slots)
        self.meter.neighbors += len(slots) * self.k
        source = space if layers.rounds_queries else self.space
        probes = space.query_probes(np.asarray(source.vectors(slots)))
        probes.slots[:] = slots
        settings = self.graph.settings
        return layers.replay(space, probes, k, settings, live, self.n_threads, mask_self=hidden)

    def correction(self, hidden: float, gap: float) -> tuple[float, float, float]:
        """Return what to add to the recall with points hidden, and the doubt below and above."""
        if not self.replays:  # a trained quantiser has seen the point, but among many others
            return 0.0, 0.05 * (1 - hidden), 0.0
        gap, missing = max(gap, 0.0), 1 - hidden
        shift = self.lift * gap / (gap + HALF_GAP)
        if self.drift:  # queries may come from any part of the data, old or new
            return shift, shift + 0.5 * missing, gap + 0.25 * missing
        doubt = 0.4 * shift + 0.04 * gap + 0.02 * missing
        return shift, doubt, doubt


def _drifts(slots: Slots, found: Slots, everyone: Slots) -> bool:
    own = np.broadcast_to(np.searchsorted(everyone, slots)[:, None] / len(everyone), found.shape)
    own, theirs = own[found >= 0], np.searchsorted(everyone, found[found >= 0]) / len(everyone)
    by_chance = (own**2 + (1 - own) ** 2) / 2
    return bool(np.abs(own - theirs).sum() < DRIFT_RATIO * by_chance.sum())
