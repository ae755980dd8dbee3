"""Raises a k-NN graph's recall: by local witness search, then by scanning what is left."""

import copy
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from .._core.oracle import flatten_rows
from .._core.scan.ranking import outsiders
from .._core.typing import Floats, Slots
from .._core.walk.codes import assign
from .._core.walk.paths import reversed_links
from .._core.walk.refine import Refiner
from .._utils.progress import report
from ..adapter import ArrayOracle, Layer
from ..audit.source import QuerySource
from ..audit.trial import FixedSample
from ..exact.frame import spread
from ..graph import Graph
from ..graph.links import layer_matrix
from ..neighbors.coding import MOST_DOUBT, choose_coding
from ..planning.costs import distance_nanoseconds, scan_nanoseconds

VERTICES_AT_ONCE = 512
# Scores that a walk computes for each vertex that it expands, roughly.
SCORES_AN_EXPANSION = 12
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
        reader: QuerySource,
        target: float,
        sample: Callable[[], FixedSample],
        rng: np.random.Generator,
    ) -> None:
        self.reader, self.target, self._sample, self.rng = copy.copy(reader), target, sample, rng
        self.graph, self.k = self.reader.graph, self.reader.k
        self.space = self.reader.space = reader.space.walkable()
        self.order, self.scan_cost = self.reader.scanner.plan_for_all(self.k)
        if self.space is not reader.space:  # chunks are scanned as fast as what they hold
            self.scan_cost = scan_nanoseconds(self.space, len(self.graph))
        self.slots: Slots = np.full((self.space.size, self.k), -1)
        self.distances: Floats = np.full(self.slots.shape, np.inf)
        self.coded: dict[str, Any] = {}

    @cached_property
    def guide(self) -> FixedSample:
        """The sample that steers the work, and so cannot vouch for it."""
        return self._sample()

    def drafts(self) -> Iterator[Graph]:
        """Improve the rows, and yield them whenever they look good enough. They end exact."""
        # One wide pass costs less than two narrow ones: 4 k for two nines.
        nines = -np.log10(max(1 - self.target, 1e-3))
        beam = max(round(self.k * nines**2), self.k + 8)
        worth_walking = self.target < 1 and self._walk_cost(beam, True) < self.scan_cost / 2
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
        while self._walk_cost(beam, bool(self.coded)) < self.scan_cost / 2:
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

    def _walk_cost(self, beam: int, coded: bool) -> float:
        exact = distance_nanoseconds(self.space)
        if coded and self.space.dense:
            return SCORES_AN_EXPANSION * beam * min(25, exact) + 2 * self.k * exact
        return SCORES_AN_EXPANSION * beam * exact

    def _encode(self) -> None:
        space, n_threads = self.space.dense, self.reader.n_threads
        if space is None or space.metric not in ("euclidean", "cosine"):
            return
        sample = self.reader.slots(self.guide.sample[:200])
        neighbors, _ = self.reader.scanner.nearest(
            space.as_queries(sample), min(24, len(self.order) - 1)
        )
        coder, noise, doubt = choose_coding(
            space, sample, neighbors, self.rng, n_threads, quick=True
        )
        codes, _ = coder.encode_all(space, False, n_threads)
        # Vertices that are mended one after another should share their neighbours in the cache.
        cells = assign(codes, codes[spread(128, len(codes))])
        self.order = self.order[np.argsort(cells[self.order], kind="stable")]
        if doubt <= MOST_DOUBT and space.dim >= 32:
            queries, extras = coder.encode_all(space, True, n_threads)
            offsets = np.nan_to_num(extras[:, 0], posinf=0)
            self.coded = {
                "codes": codes,
                "query_codes": queries,
                "offsets": offsets,
                "band": 2 * noise,
            }

    def _batches(self) -> Iterator[Slots]:
        for start in range(0, len(self.order), VERTICES_AT_ONCE):
            yield self.order[start : start + VERTICES_AT_ONCE]
            report("refining", min(start + VERTICES_AT_ONCE, len(self.order)), len(self.order))

    def _read(self, vertices: Slots) -> None:
        """Start from the rows that the graph has."""
        reader = self.reader
        assert reader.oracle is not None
        stored = reader.oracle.read_neighbors(vertices, reader.meter)
        rows = reader.rank(self.space.as_queries(vertices), *stored)
        self.slots[vertices], self.distances[vertices] = rows.slots, rows.distances

    def _walk(self, links: Layer, beam: int) -> None:
        back = reversed_links(links)
        assert back.counts is not None
        counts = np.minimum(back.counts, IN_LINKS_A_NEIGHBOR * self.k)
        back = Layer(back.size, back.links, back.starts, counts)
        refiner = Refiner(self.space, joined(links, back), self.graph.eligible, **self.coded)
        for batch in self._batches():
            queries = self.space.as_queries(batch)
            found = refiner.nearest(queries, self.k, beam, self.reader.n_threads)
            # A walk's distances are rough, so its news is measured again.
            news = self.reader.rank(queries, *flatten_rows(outsiders(self.slots[batch], *found)[0]))
            self._offer(batch, news.slots, news.distances)

    def _scan(self, vertices: Slots) -> None:
        scanner = self.reader.scanner
        for batch in scanner.batches(len(vertices), self.k + 1):
            rows = vertices[batch]
            slots, distances = scanner.nearest(self.space.as_queries(rows), self.k + 1)
            self.slots[rows], self.distances[rows] = slots[:, :-1], distances[:, :-1]
            if (tied := distances[:, -2] == distances[:, -1]).any():  # the graph's choice stands
                self._read(rows[tied])
                self._offer(rows[tied], slots[tied], distances[tied])

    def _offer(self, rows: Slots, slots: Slots, distances: Floats) -> None:
        slots, distances = outsiders(self.slots[rows], slots, distances)
        gains = distances[:, 0] < self.distances[rows, -1]
        rows = rows[gains]
        slots = np.hstack([self.slots[rows], slots[gains]])
        distances = np.hstack([self.distances[rows], distances[gains]])
        best = np.argsort(distances, kind="stable")[:, : self.k]
        self.slots[rows] = np.take_along_axis(slots, best, 1)
        self.distances[rows] = np.take_along_axis(distances, best, 1)


def joined(one: Layer, other: Layer) -> Layer:
    """Return the links of both."""
    matrix = layer_matrix(one) + layer_matrix(other)
    return Layer.from_csr(matrix.indptr, matrix.indices)
