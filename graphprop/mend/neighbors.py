"""Raises a k-NN graph's recall: by local witness search, then by scanning what is left."""

from typing import Any

import numpy as np

from .._coding import MOST_DOUBT, choose_coding
from .._core.codes import assign
from .._core.oracle import flatten_rows
from .._core.refine import Refiner
from .._core.space import DenseSpace
from .._progress import report
from .._typing import Floats, Slots
from ..adapter import Layer
from ..audit.trial import Trial
from ..exact.costs import distance_nanoseconds, scan_nanoseconds
from ..exact.frame import spread
from ..graph.links import both_ways, layer_matrix
from ..graph.spaces import walkable

VERTICES_AT_ONCE = 512
# Scores that a walk computes for each vertex that it expands, roughly.
SCORES_AN_EXPANSION = 12


class RowMender:
    """Holds every slot's k best neighbours so far. Deleted slots' rows stay empty."""

    def __init__(self, trial: Trial, target: float, rng: np.random.Generator) -> None:
        self.trial, self.reader, self.target, self.rng = trial, trial.reader, target, rng
        self.graph, self.space, self.k = (
            self.reader.graph,
            walkable(self.reader.space),
            self.reader.k,
        )
        self.order, self.scan_cost = self.reader.scanner.plan_for_all(self.k)
        if self.space is not self.reader.space:  # chunks are scanned as fast as what they hold
            self.scan_cost = scan_nanoseconds(self.space, len(self.graph))
        self.slots: Slots = np.full((self.space.size, self.k), -1)
        self.distances: Floats = np.full(self.slots.shape, np.inf)
        self.coded: dict[str, Any] = {}

    def mend(self) -> tuple[Slots, Floats]:
        scan_cost, recall = self.scan_cost, 0.0
        # One wide pass costs less than two narrow ones: 4 k for two nines.
        nines = -np.log10(max(1 - self.target, 1e-3))
        beam = max(round(self.k * nines**2), self.k + 8)
        worth_walking = self.target < 1 and self._walk_cost(beam, True) < scan_cost / 2
        if worth_walking and (layers := self.graph.layers) is not None:
            self._encode()
            links = layers.layers[0]
            while self._walk_cost(beam, bool(self.coded)) < scan_cost / 2:
                self._walk(links, beam)
                earlier, (recall, reached) = recall, self._recall()
                if reached:
                    return self._completed()
                if 1 - recall > 0.7 * (1 - earlier):  # what is left is hidden from local search
                    break
                links, beam = Layer(self.space.size, self.slots), 2 * beam
        return self._scan_enough(recall)

    def _walk_cost(self, beam: int, coded: bool) -> float:
        exact = distance_nanoseconds(self.space)
        if coded and isinstance(self.space, DenseSpace):
            return SCORES_AN_EXPANSION * beam * min(25, exact) + 2 * self.k * exact
        return SCORES_AN_EXPANSION * beam * exact

    def _encode(self) -> None:
        space, n_threads = self.space, self.reader.n_threads
        if not isinstance(space, DenseSpace) or space.metric not in ("euclidean", "cosine"):
            return
        subjects = self.reader.slots(self.trial.subjects[:200])
        neighbors, _ = self.reader.scanner.nearest(
            space.probes(subjects), min(24, len(self.order) - 1)
        )
        coder, noise, doubt = choose_coding(
            space, subjects, neighbors, self.rng, n_threads, quick=True
        )
        codes, _ = coder.encode_all(space, False, n_threads)
        # Vertices that are mended one after another should share their neighbours in the cache.
        cells = assign(codes, codes[spread(128, len(codes))])
        self.order = self.order[np.argsort(cells[self.order], kind="stable")]
        if doubt <= MOST_DOUBT and space.dim >= 32:
            queries, extras = coder.encode_all(space, True, n_threads)
            offsets = np.nan_to_num(extras[:, 0], posinf=0)
            self.coded = {"codes": codes, "queries": queries, "offsets": offsets, "band": 2 * noise}

    def _walk(self, links: Layer, beam: int) -> None:
        layer = both_ways(layer_matrix(links))
        refiner = Refiner(self.space, layer, self.graph.live, **self.coded)
        for start in range(0, len(self.order), VERTICES_AT_ONCE):
            batch = self.order[start : start + VERTICES_AT_ONCE]
            found = refiner.nearest(self.space.probes(batch), self.k, beam, self.reader.n_threads)
            self.slots[batch], self.distances[batch] = found
            report("refining", start + len(batch), len(self.order))

    def _recall(self) -> tuple[float, bool]:
        trial, reader = self.trial, self.reader
        recalls = []
        for batch in reader.scanner.batches(len(trial.subjects), self.k):
            probes = reader.probes(trial.subjects[batch])
            rows = reader.rank(probes, *flatten_rows(self.slots[probes.slots]))
            recalls.append(trial.truth.recalls(trial.subjects[batch], rows))
        estimate = trial.rule.estimate(np.concatenate(recalls), reader.size)
        return estimate.value, estimate.low >= self.target

    def _scan(self, vertices: Slots) -> None:
        scanner = self.reader.scanner
        for batch in scanner.batches(len(vertices), self.k):
            rows = vertices[batch]
            self.slots[rows], self.distances[rows] = scanner.nearest(
                self.space.probes(rows), self.k
            )

    def _completed(self) -> tuple[Slots, Floats]:
        self._scan(self.order[self.slots[self.order, -1] < 0])
        return self.slots, self.distances

    def _scan_enough(self, recall: float) -> tuple[Slots, Floats]:
        """Rows that reach farthest are the likeliest to be wrong, so they go first."""
        if not recall:
            known = self.reader.slots(self.trial.subjects)
            self.slots[known], self.distances[known] = self.trial.truth.of(self.trial.subjects)
            return self._completed()
        suspects = self.order[np.argsort(-self.distances[self.order, -1], kind="stable")]
        count = len(suspects) // 50 + 1
        while len(suspects):
            self._scan(suspects[:count])
            suspects, count = suspects[count:], count * 3 // 2 + 1
            if len(suspects) and self._recall()[1]:
                break
        return self._completed()
