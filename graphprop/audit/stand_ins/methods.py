"""Ways to search an index for a stored point as if that point, and its twins, were not in it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np

from ..._core.oracle import flatten_rows
from ..._core.ranking import outsiders
from ..._core.space import DenseSpace, Probes
from ..._typing import Floats, Slots
from ...errors import InputError
from ...graph import Graph
from ..rows import Reader, Rows

# Near ties rank differently in the library's arithmetic, but another search differs far more.
MOST_REPLAY_DIFFERENCE = 0.1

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

    The first three are multiples of the slack: the difference between a method's two searches.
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
        self, reader: Reader, probes: Probes, twins: Slots, recalls: Recalls
    ) -> tuple[Rows, Floats]:
        """Return what each probe gets when it and its `twins` are absent, and the slack."""
        raise NotImplementedError


def method_for(graph: Graph) -> Method:
    if not graph.is_index:
        raise NeedsQueriesError(
            f"this {graph.backend} graph lists its own points' neighbours; see graph_recall"
        )
    return LeaveOut() if graph.adapter.treats_stored_as_new else Replay(graph)


class Replay(Method):
    """Replays an HNSW search on its layers, and bridges the hole that the hidden points leave.

    The slack is what the bridges gain. They miss the reverse links, so new queries get a bit more.
    """

    name = "replay"
    correction = Correction(least=-0.1, usual=0.25, most=0.7, of_misses=0.02)

    def __init__(self, graph: Graph) -> None:
        layers, space = graph.layers, graph.stored_space
        replayable = layers is not None and layers.beam_setting and graph.adapter.replayable
        if not replayable or not isinstance(space, DenseSpace):
            raise NeedsQueriesError(
                f"stored points may flatter this {graph.backend}, and its search cannot be replayed"
            )
        self.space = space

    def check(self, reader: Reader, slots: Slots, *, has_ties: bool) -> None:
        """A variant of the library, or settings that it hides, could make the replay wrong."""
        graph, probes = reader.graph, reader.space.probes(slots)
        found = graph.search(np.asarray(reader.space.vectors(slots)), reader.k, reader.n_threads)
        theirs = reader.rank(probes, *flatten_rows(found))
        ours = self._rows(reader, probes, None, bridges=False)
        better, worse = (
            1 - reader.recalls(one, other.slots, other.distances).mean()
            for one, other in ((theirs, ours), (ours, theirs))
        )
        # Among copies, a tie sends the two walks apart, but helps each as often as the other.
        difference = abs(better - worse) if has_ties else max(better, worse)
        # An index that rounds the query as well ranks near ties differently.
        if difference > MOST_REPLAY_DIFFERENCE * (1 + graph.adapter.lossy):
            raise NeedsQueriesError(f"a replay does not match this {graph.backend} index's search")

    def search(
        self, reader: Reader, probes: Probes, twins: Slots, recalls: Recalls
    ) -> tuple[Rows, Floats]:
        rows, slack = self._rows(reader, probes, twins, bridges=False), np.zeros(len(probes))
        unbridged = recalls(rows, np.arange(len(probes)))
        # Bridging is slow, and cannot better a flawless row.
        if len(flawed := np.flatnonzero(unbridged < 1)):
            bridged = self._rows(reader, probes[flawed], twins[flawed], bridges=True)
            rows.slots[flawed], rows.distances[flawed] = bridged.slots, bridged.distances
            slack[flawed] = recalls(bridged, flawed) - unbridged[flawed]
        return rows, slack

    def _rows(self, reader: Reader, probes: Probes, twins: Slots | None, bridges: bool) -> Rows:
        """Without `twins`, not even the probes are hidden."""
        graph, layers = reader.graph, reader.graph.layers
        assert layers is not None
        reader.count_searches(len(probes))
        source = self.space if layers.rounds_queries else reader.space
        queries = self.space.query_probes(np.asarray(source.vectors(probes.slots)))
        queries.slots[:] = probes.slots
        found = layers.replay(
            self.space,
            queries,
            reader.k,
            graph.settings,
            graph.live,
            reader.n_threads,
            mask_self=twins is not None,
            twins=twins,
            bridges=bridges,
        )
        return reader.rank(probes, *flatten_rows(found))


class LeaveOut(Method):
    """Searches an index without links, and drops the hidden points from what it returns.

    In inverted lists, a point has drawn its list's centroid towards itself. If the list would not
    be probed without that pull, its members are lost. The slack is that loss, which new queries
    are spared if the centroids were trained on other points.
    """

    name = "leave-one-out"
    correction = Correction(least=-0.3, usual=0.0, most=1.0, of_misses=0.05)

    def search(
        self, reader: Reader, probes: Probes, twins: Slots, recalls: Recalls
    ) -> tuple[Rows, Floats]:
        graph, slack = reader.graph, np.zeros(len(probes))
        vectors, hidden = reader.space.vectors(probes.slots), np.column_stack([probes.slots, twins])
        rows = reader.rank_found(probes, self._visible(reader, graph, vectors, hidden))
        if (lists := graph.adapter.lists()) is None:
            return rows, slack
        own, probed = lists.list_of[probes.slots], int(graph.settings[lists.setting])
        leaving = ((hidden >= 0) & (lists.list_of[hidden] == own[:, None])).sum(axis=1)
        vectors = np.asarray(vectors)
        if not len(lost := np.flatnonzero(lists.drops_out(vectors, own, leaving, probed))):
            return rows, slack
        wider = graph.with_settings(**{lists.setting: probed + 1})
        found = self._visible(reader, wider, vectors[lost], hidden[lost])
        found[lists.list_of[found] == own[lost, None]] = -1
        without = reader.rank(probes[lost], *flatten_rows(found))
        slack[lost] = recalls(rows, np.arange(len(probes)))[lost] - recalls(without, lost)
        returned = rows.slots.copy()
        rows.slots[lost], rows.distances[lost] = without.slots, without.distances
        return replace(rows, returned=returned), slack

    def _visible(self, reader: Reader, graph: Graph, vectors: Any, hidden: Slots) -> Slots:
        reader.count_searches(len(hidden))
        k, counts = reader.k, (hidden >= 0).sum(axis=1)
        factors = [name for name in graph.settings if graph.adapter.tunable[name].times_k]
        counts, visible = (
            counts if factors else 0 * counts + counts.max(),
            np.full((len(hidden), k), -1),
        )
        for extra in np.unique(counts).tolist():
            # Asking for more results must add one candidate for each hidden point, and no more.
            scaled = {n: (int(graph.settings[n] * k) + extra + 0.5) / (k + extra) for n in factors}
            rows = np.flatnonzero(counts == extra)
            found = graph.with_settings(**scaled).search(
                vectors[rows], k + extra, reader.n_threads, batch=reader.size
            )
            kept = outsiders(hidden[rows], found, np.zeros(found.shape))[0][:, :k]
            visible[rows, : kept.shape[1]] = kept
        return visible
