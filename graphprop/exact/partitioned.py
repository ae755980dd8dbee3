"""The scan of points that lie in partitions. Each query meets only the points of its own."""

from functools import partial

import numpy as np

from .._core.points.space import Queries, Space
from .._core.typing import Array, Floats, Slots
from .._utils.progress import report
from ..graph.chunked_space import Nearest, nothing_found
from ..graph.labels import Labels, positions_by_code
from .scanner import Scanner

# Choosing a frame takes about as long as sieving 4 million terms. A partition with much more work
# than that chooses its own frame and route, and the rest share one frame.
TERMS_FOR_OWN_PLAN = 40_000_000


class PartitionScanner:
    """Finds queries' nearest points among `targets`, which are sorted slots or None for all."""

    def __init__(
        self, space: Space, targets: Slots | None, partition: Labels, n_threads: int
    ) -> None:
        self.space, self.n_threads, self._partition = space, n_threads, partition
        self._whole, self._own_plans = Scanner(space, targets, n_threads), dict[int, Scanner]()
        #: The partition of each target.
        self.labels = partition.take(targets)

    def nearest(
        self, queries: Queries, within: Array, k: int, radii: Floats | None = None
    ) -> Nearest:
        """Like `Scanner.nearest`, where `within` holds the code of each query's partition."""
        targets = self._whole.targets
        if (chunked := self.space.chunked) is not None:  # one pass serves all partitions
            pieces = chunked.pieces(range(self.space.size) if targets is None else targets)
            labels = (self._partition.take(np.asarray(piece.slots)) for piece in pieces)
            scans = [partial(_scan_chunk, one, within) for one in labels]
            radii = np.full(len(queries), np.inf) if radii is None else radii
            jobs = list(zip(pieces, scans, strict=True))
            found: Nearest = chunked.search(jobs, queries, k, radii, self.n_threads)
            return found
        (slots, distances), done = nothing_found(len(queries), k), 0
        for code, rows in positions_by_code(within):
            if len(members := self.labels.members[code]):
                members = members if targets is None else targets[members]
                scanner = self._scanner(code, members, len(rows))
                for batch in scanner.batches(len(rows), k):
                    part = rows[batch]
                    reach = None if radii is None else radii[part]
                    slots[part], distances[part] = scanner.nearest(queries[part], k, reach)
            report("scanning", done := done + len(rows), len(queries))
        return slots, distances

    def _scanner(self, code: int, members: Slots, n_queries: int) -> Scanner:
        if len(members) * n_queries * self.space.dim < TERMS_FOR_OWN_PLAN:
            return self._whole.among(members)
        return self._own_plans.setdefault(code, Scanner(self.space, members, self.n_threads))


def _scan_chunk(
    partition: Labels,
    within: Array,
    space: Space,
    queries: Queries,
    k: int,
    radii: Floats,
    n_threads: int,
) -> Nearest:
    return PartitionScanner(space, None, partition, n_threads).nearest(queries, within, k, radii)
