"""Raises a k-NN graph's recall: by local witness search, then by scanning what is left."""

import copy
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from .._core.oracle import flatten_rows
from .._core.scan.ranking import outsiders
from .._core.typing import Floats, Slots
from .._core.walk.codes import assign
from .._core.walk.paths import reversed_links
from .._utils.progress import report
from ..adapter import ArrayOracle, Layer
from ..audit.source import QuerySource
from ..audit.trial import FixedSample
from ..exact.frame import spread
from ..graph import Graph
from ..graph.links import layer_matrix
from ..neighbors.coding import Codes, Sample, encode
from ..neighbors.index import NeighborIndex
from ..neighbors.vertices import Members
from ..planning.search import exact_nanoseconds, refines_by_walking

VERTICES_AT_ONCE = 512  # queries are copied to float64, and the copy should stay in the cache
# Codes are a multiple of this many bytes, so in fewer dimensions they save little.
FEWEST_CODED_DIMENSIONS = 32
# Under inner product nearly every row lists the same few points, and a walk that followed all of
# their links backwards would score the whole graph. Ordinary hubs stay below this.
IN_LINKS_A_NEIGHBOR = 16
# A pass that leaves this share of the misses is not worth repeating at twice the cost.
STALLED = 0.7


class RowMender:
    """Holds every slot's k best neighbours so far. Deleted slots' rows stay empty.

    An entry gives way only to a strictly closer point, so no row loses a true neighbour.
    """

    def __init__(
        self,
        source: QuerySource,
        target: float,
        new_sample: Callable[[], FixedSample],
        rng: np.random.Generator,
    ) -> None:
        self.source, self.target, self.rng = copy.copy(source), target, rng
        self._new_sample = new_sample
        self.graph, self.k = self.source.graph, self.source.k
        self.space = self.source.space = source.space.walkable()
        self.order, tried = self.source.scanner.plan_for_all(self.k)
        # Chunks are scanned as fast as what they hold.
        in_place = self.space is source.space
        self.exact_cost = exact_nanoseconds(
            self.space, len(self.graph), tried if in_place else None
        )
        self.slots: Slots = np.full((self.space.size, self.k), -1)
        self.distances: Floats = np.full(self.slots.shape, np.inf)
        self.codes: Codes | None = None

    @cached_property
    def guide(self) -> FixedSample:
        """The sample that steers the work, and so cannot vouch for it."""
        return self._new_sample()

    def drafts(self) -> Iterator[Graph]:
        """Improve the rows, and yield them whenever they look good enough. They end exact."""
        # One wide pass costs less than two narrow ones: 4 k for two nines.
        nines = -np.log10(max(1 - self.target, 1e-3))
        beam = max(round(self.k * nines**2), self.k + 8)
        worth_walking = self.target < 1 and self._walk_pays(beam, coded=True)
        if worth_walking and self.graph.layers is not None:
            self._encode()
            for batch in self._batches():
                self._read(batch)
            yield from self._walk_until_stalled(self.graph.layers.layers[0], beam)
            yield from self._scan_suspects()
        else:
            self._scan(self.order)

    def _draft(self) -> Graph:
        return self.graph.with_neighbors(self.slots, ArrayOracle(self.slots), self.k)

    def _walk_until_stalled(self, links: Layer, beam: int) -> Iterator[Graph]:
        missing = 1.0
        while self._walk_pays(beam, coded=self.codes is not None):
            self._walk(links, beam)
            self._scan(self.order[self.slots[self.order, -1] < 0])
            recall = self.guide.measure(draft := self._draft()).result
            if recall.passed:
                yield draft
            earlier, missing = missing, 1 - recall.value
            if missing >= STALLED * earlier:  # what is left is hidden from local search
                return
            links, beam = Layer(self.space.size, self.slots), 2 * beam

    def _scan_suspects(self) -> Iterator[Graph]:
        """Rows that reach farthest are the likeliest to be wrong, so they go first."""
        suspects = self.order[np.argsort(-self.distances[self.order, -1], kind="stable")]
        count = len(suspects) // 50 + 1
        while len(suspects):
            self._scan(suspects[:count])
            suspects, count = suspects[count:], count * 3 // 2 + 1
            all_full = len(suspects) and self.slots[suspects[0], -1] >= 0  # short rows come first
            if all_full and self.guide.measure(draft := self._draft()).result.passed:
                yield draft

    def _walk_pays(self, beam: int, *, coded: bool) -> bool:
        return refines_by_walking(self.space, self.k, beam, self.exact_cost, coded=coded)

    def _encode(self) -> None:
        space, n_threads = self.space.dense, self.source.n_threads
        if space is None or space.metric not in ("euclidean", "cosine"):
            return
        sample = Sample.of(self.source.scanner, self.source.slots(self.guide.sample[:200]))
        codes = encode(space, sample, self.rng, n_threads, quick=True)
        # Vertices that are mended one after another should share their neighbours in the cache.
        cells = assign(codes.table, codes.table[spread(128, space.size)])[0]
        self.order = self.order[np.argsort(cells[self.order], kind="stable")]
        if codes.useful and space.dim >= FEWEST_CODED_DIMENSIONS:
            self.codes = codes

    def _batches(self) -> Iterator[Slots]:
        for start in range(0, len(self.order), VERTICES_AT_ONCE):
            yield self.order[start : start + VERTICES_AT_ONCE]
            report("refining", min(start + VERTICES_AT_ONCE, len(self.order)), len(self.order))

    def _read(self, vertices: Slots) -> None:
        """Start from the rows that the graph has."""
        source = self.source
        assert source.oracle is not None
        stored = source.oracle.read_neighbors(vertices, source.meter)
        rows = source.rank(self.space.as_queries(vertices), *stored)
        self.slots[vertices], self.distances[vertices] = rows.slots, rows.distances

    def _walk(self, links: Layer, beam: int) -> None:
        back = reversed_links(links)
        assert back.counts is not None
        counts = np.minimum(back.counts, IN_LINKS_A_NEIGHBOR * self.k)
        back = Layer(back.size, back.links, back.starts, counts)
        live = self.graph.slots_at(np.arange(len(self.graph)))
        members, slot_of_row = Members.of(live, self.space.size), np.append(live, -1)
        index = NeighborIndex(self.space, joined(links, back), members, self.codes)
        for batch in self._batches():
            queries = self.space.as_queries(batch)
            rows = index.nearest_to_vertices(queries, self.k, beam - self.k, self.source.n_threads)
            found = outsiders(self.slots[batch], slot_of_row[rows], np.zeros(rows.shape))[0]
            news = self.source.rank(queries, *flatten_rows(found))
            self._offer(batch, news.slots, news.distances)

    def _scan(self, vertices: Slots) -> None:
        scanner = self.source.scanner
        for batch in scanner.batches(len(vertices), self.k + 1):
            mended = vertices[batch]
            slots, distances = scanner.nearest(self.space.as_queries(mended), self.k + 1)
            self.slots[mended], self.distances[mended] = slots[:, :-1], distances[:, :-1]
            if (tied := distances[:, -2] == distances[:, -1]).any():  # the graph's choice stands
                self._read(mended[tied])
                self._offer(mended[tied], slots[tied], distances[tied])

    def _offer(self, mended: Slots, slots: Slots, distances: Floats) -> None:
        slots, distances = outsiders(self.slots[mended], slots, distances)
        gains = distances[:, 0] < self.distances[mended, -1]
        mended = mended[gains]
        slots = np.hstack([self.slots[mended], slots[gains]])
        distances = np.hstack([self.distances[mended], distances[gains]])
        best = np.argsort(distances, kind="stable")[:, : self.k]
        self.slots[mended] = np.take_along_axis(slots, best, 1)
        self.distances[mended] = np.take_along_axis(distances, best, 1)


def joined(one: Layer, other: Layer) -> Layer:
    """Return the links of both."""
    matrix = layer_matrix(one) + layer_matrix(other)
    return Layer.from_csr(matrix.indptr, matrix.indices)
