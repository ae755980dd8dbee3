"""The scan of points that lie in partitions. Each query meets only the points of its own."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from .._core.points.space import Queries, Space
from .._core.typing import Array, Floats, Slots
from ..graph.chunked_space import Nearest, nothing_found
from ..graph.labels import Labels, positions_by_code
from .scanner import Scanner

# Choosing a frame takes about as long as sieving 4 million terms. A partition with much more work
# than that chooses its own frame and route, and the rest share one frame.
TERMS_FOR_OWN_PLAN = 40_000_000

Jobs = list[tuple[Scanner, Slots]]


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
        slots, distances = nothing_found(len(queries), k)

        def scan(jobs: Jobs) -> None:
            for scanner, rows in jobs:
                for batch in scanner.batches(len(rows), k):
                    part = rows[batch]
                    reach = None if radii is None else radii[part]
                    slots[part], distances[part] = scanner.nearest(queries[part], k, reach)

        small, large = self._jobs(within)
        scan(large)
        # Threads split a large partition's points, but take small partitions whole.
        n_threads = min(self.n_threads, len(small)) if self.space.threaded else 1
        if n_threads <= 1:
            scan(small)
        else:
            with ThreadPoolExecutor(n_threads) as pool:
                list(pool.map(scan, (small[first::n_threads] for first in range(n_threads))))
        return slots, distances

    def _jobs(self, within: Array) -> tuple[Jobs, Jobs]:
        """Return a scanner and its queries for each small partition, and for each large one."""
        targets, small, large = self._whole.targets, Jobs(), Jobs()
        for code, rows in positions_by_code(within):
            members = self.labels.members[code]
            members = members if targets is None else targets[members]
            if not len(members):
                continue
            # Reading a point, and setting up a pair, each cost about 8 more.
            if len(members) * (len(rows) + 8) * (self.space.dim + 8) >= TERMS_FOR_OWN_PLAN:
                scanner = Scanner(self.space, members, self.n_threads)
                large.append((self._own_plans.setdefault(code, scanner), rows))
            else:
                small.append((self._whole.among(members), rows))
        return small, large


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
