"""Ways to search an index for a stored point as if that point, and its twins, were not in it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from ..._core.oracle import flatten_rows
from ..._core.points.space import Queries
from ..._core.scan.ranking import outsiders
from ..._core.typing import Floats, Mask, Slots
from ...errors import InputError
from ...graph import Graph
from ...graph.labels import positions_by_code
from ..rows import Rows
from ..source import QuerySource

# Near ties rank differently in the library's arithmetic, but another search differs far more.
MOST_REPLAY_DIFFERENCE = 0.1
# Trained codes flatter their points about as much as this many inverted lists do.
CODEBOOK_AS_LISTS = 16
# The study has no index with smaller lists. faiss itself warns below 39.
FEWEST_POINTS_A_LIST = 6

#: Gives the recall of some of a batch's rows, picked by their positions in it.
Recalls = Callable[[Rows, Slots], Floats]


class NeedsQueriesError(InputError):
    """No honest estimate of query recall can be made without new queries."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason

    def __str__(self) -> str:
        return f"query recall needs `queries` (on the command line, --queries) here: {self.reason}"


@dataclass(frozen=True)
class Correction:
    """From stand-ins' recall to new queries'. `make stand-ins` fits each and then tests it.

    The first three are multiples of the method's `slack`, which is the scale of its bias.
    """

    #: What new queries get more, at the least, as a rule, and at the most.
    least: float
    usual: float
    most: float
    #: The share of the misses by which the range is widened further, on each side.
    of_misses: float


class Method:
    name: ClassVar[Literal["replay", "leave-one-out"]]
    correction: ClassVar[Correction]

    def search(
        self, reader: QuerySource, queries: Queries, twins: Slots, recalls: Recalls
    ) -> tuple[Rows, Floats]:
        """Return what each query gets when it and its `twins` are absent, and what bridges gain."""
        raise NotImplementedError

    def slack(self, recall: float, bridged: float, distinct: float, k: int) -> float:
        """`bridged` is the mean gain from bridges, and `distinct` the number of groups of twins."""
        raise NotImplementedError


def method_for(graph: Graph) -> Method:
    if not graph.is_index or graph.searcher is None:
        raise NeedsQueriesError(
            f"this {graph.backend} graph lists its own points' neighbours; see graph_recall"
        )
    return LeaveOut(graph) if graph.searcher.treats_stored_as_new else Replay(graph)


class Replay(Method):
    """Replays an HNSW search on its layers, and bridges the hole that the hidden points leave.

    The slack is what the bridges gain. They miss the reverse links, so new queries get a bit more.
    """

    name = "replay"
    correction = Correction(least=-0.12, usual=0.16, most=0.94, of_misses=0.04)

    def __init__(self, graph: Graph) -> None:
        layers, space = graph.layers, graph.stored_space and graph.stored_space.dense
        replayable = graph.searcher and graph.searcher.replayable
        if not (replayable and layers and layers.beam_setting and space):
            raise NeedsQueriesError(
                f"stored points may flatter this {graph.backend}, and its search cannot be replayed"
            )
        self.space = space

    def check(self, reader: QuerySource, slots: Slots, *, has_ties: bool) -> None:
        """A variant of the library, or settings that it hides, could make the replay wrong."""
        graph, queries = reader.graph, reader.space.as_queries(slots)
        vectors = np.asarray(reader.space.vectors(slots))
        found = graph.search(vectors, reader.k, reader.n_threads, within=graph.partitions_of(slots))
        theirs = reader.rank(queries, *flatten_rows(found))
        ours = self._rows(reader, queries, None, bridges=False)
        better, worse = (
            1 - reader.judge.recalls(one, other.slots, other.distances).mean()
            for one, other in ((theirs, ours), (ours, theirs))
        )
        # Among copies, a tie sends the two walks apart, but helps each as often as the other.
        difference = abs(better - worse) if has_ties else max(better, worse)
        # An index that rounds the query as well ranks near ties differently.
        if difference > MOST_REPLAY_DIFFERENCE * (1 + graph.about.lossy):
            raise NeedsQueriesError(f"a replay does not match this {graph.backend} index's search")

    def search(
        self, reader: QuerySource, queries: Queries, twins: Slots, recalls: Recalls
    ) -> tuple[Rows, Floats]:
        rows, gains = self._rows(reader, queries, twins, bridges=False), np.zeros(len(queries))
        unbridged = recalls(rows, np.arange(len(queries)))
        # Bridging is slow, and cannot better a flawless row.
        if len(flawed := np.flatnonzero(unbridged < 1)):
            bridged = self._rows(reader, queries[flawed], twins[flawed], bridges=True)
            rows.slots[flawed], rows.distances[flawed] = bridged.slots, bridged.distances
            gains[flawed] = recalls(bridged, flawed) - unbridged[flawed]
        return rows, gains

    def slack(self, recall: float, bridged: float, distinct: float, k: int) -> float:
        return max(bridged, 0)

    def _rows(
        self, reader: QuerySource, queries: Queries, twins: Slots | None, bridges: bool
    ) -> Rows:
        """Without `twins`, not even the queries are hidden."""
        graph, layers = reader.graph, reader.graph.layers
        assert layers is not None
        reader.count_searches(len(queries))
        source = self.space if layers.rounds_queries else reader.space
        asked = self.space.query_probes(np.asarray(source.vectors(queries.slots)))
        asked.slots[:] = queries.slots

        def replay(rows: Slots | slice, eligible: Mask | None) -> Slots:
            return layers.replay(
                self.space,
                asked[rows],
                reader.k,
                graph.settings,
                eligible,
                reader.n_threads,
                mask_self=twins is not None,
                twins=None if twins is None else twins[rows],
                bridges=bridges,
            )

        if graph.partition is None:
            return reader.rank(queries, *flatten_rows(replay(slice(None), graph.eligible)))
        found, mask = np.empty((len(queries), reader.k), np.int64), np.zeros(graph.ids.size, bool)
        for code, rows in positions_by_code(graph.partition.codes[queries.slots]):
            with graph.partition.marking(code, mask, graph.eligible):
                found[rows] = replay(rows, mask)
        return reader.rank(queries, *flatten_rows(found))


class LeaveOut(Method):
    """Searches an index without links, and drops the hidden points from what it returns.

    Training drew each point into one list with its neighbours, and no search can undo that. The
    odds of a hit are inflated by about 1 / sqrt(points a centroid), and less for farther
    neighbours, which gives the slack. The power of k is that of the narrowest range in the fit.
    """

    name = "leave-one-out"
    correction = Correction(least=-1.58, usual=-0.41, most=0.14, of_misses=0.01)

    def __init__(self, graph: Graph) -> None:
        n_lists = graph.searcher.n_lists if graph.searcher else 0
        self.centroids = n_lists + CODEBOOK_AS_LISTS * graph.about.lossy
        if n_lists * FEWEST_POINTS_A_LIST > graph.ids.size:
            raise NeedsQueriesError(
                f"lists of under {FEWEST_POINTS_A_LIST} points flatter those that they hold"
            )

    def search(
        self, reader: QuerySource, queries: Queries, twins: Slots, recalls: Recalls
    ) -> tuple[Rows, Floats]:
        graph, k, hidden = reader.graph, reader.k, np.column_stack([queries.slots, twins])
        vectors: Any = reader.space.vectors(queries.slots)
        reader.count_searches(len(queries))
        factors = [n for n, one in graph.tunable.items() if one.times_k and n in graph.settings]
        counts, visible = (hidden >= 0).sum(axis=1), np.full((len(hidden), k), -1)
        if not factors:  # the first results are the same however many are asked for
            counts[:] = counts.max()
        while (extra := int(counts.max())) >= 0:
            # A refiner must get one more candidate for each hidden point among them, and no more.
            scaled = {n: (int(graph.settings[n] * k) + extra + 0.5) / (k + extra) for n in factors}
            view, rows = graph.with_settings(**scaled), np.flatnonzero(counts == extra)
            within = graph.partitions_of(queries.slots[rows])
            found = view.search(vectors[rows], k + extra, reader.n_threads, reader.size, within)
            kept = outsiders(hidden[rows], found, np.zeros(found.shape))[0]
            visible[rows, : kept.shape[1]] = kept[:, :k]
            met = (found >= 0).sum(axis=1) - (kept >= 0).sum(axis=1) if factors else extra
            counts[rows] = np.where(met < extra, met, -1)
        return reader.rank_found(queries, visible), np.zeros(len(queries))

    def slack(self, recall: float, bridged: float, distinct: float, k: int) -> float:
        return recall * (1 - recall) * math.sqrt(self.centroids / distinct / math.sqrt(k))
