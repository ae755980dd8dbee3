"""The scan of points that lie in partitions. Each query meets only the points of its own."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from operator import call

import numpy as np

from .._core.points.space import Queries, Space
from .._core.typing import Array, Floats, Slots
from ..graph.chunked_space import Nearest, nothing_found
from ..graph.labels import Labels, positions_by_code
from ..planning.scan import plan_scan
from .direct import MOST_IN_A_BATCH, Parts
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
        slots, distances = nothing_found(len(queries), k)
        large, small = self._jobs(within)
        for scanner, rows in large:
            for batch in scanner.batches(len(rows), k):
                part = rows[batch]
                reach = None if radii is None else radii[part]
                slots[part], distances[part] = scanner.nearest(queries[part], k, reach)

        def scan(sieve: bool, parts: Parts) -> None:
            rows = np.concatenate([rows for _, rows in parts])
            reach = None if radii is None else radii[rows]
            found = self._whole.nearest_in_parts(queries[rows], k, reach, parts, sieve=sieve)
            slots[rows], distances[rows] = found

        # Threads split a large partition's points, but take small partitions whole, many to a scan.
        n_threads = self.n_threads if self.space.threaded else 1
        n_scans = max(n_threads, len(list(self._whole.batches(len(queries), k))))
        if not self.space.dense:  # a sparse point is multiplied by all of a scan's queries
            n_scans = len(queries)
        shares = [
            partial(scan, sieve, parts[first::n_scans])
            for sieve, parts in small.items()
            for first in range(min(n_scans, len(parts)))
        ]
        if min(n_threads, len(shares)) <= 1:
            list(map(call, shares))
        else:
            with ThreadPoolExecutor(n_threads) as pool:
                list(pool.map(call, shares))
        return slots, distances

    def _jobs(self, within: Array) -> tuple[list[tuple[Scanner, Slots]], dict[bool, Parts]]:
        """Return each large partition's scanner and queries, and the rest by whether to sieve."""
        targets, large, small = self._whole.targets, [], {False: Parts(), True: Parts()}
        for code, rows in positions_by_code(within):
            members = self.labels.members[code]
            members = members if targets is None else targets[members]
            if not len(members):
                continue
            # Reading a point, and setting up a pair, each cost about 8 more.
            terms = len(members) * (len(rows) + 8) * (self.space.dim + 8)
            if terms >= TERMS_FOR_OWN_PLAN or len(rows) > MOST_IN_A_BATCH:
                scanner = Scanner(self.space, members, self.n_threads)
                large.append((self._own_plans.setdefault(code, scanner), rows))
            else:
                route = plan_scan(self.space, len(rows), len(members), has_frame=True)
                small[route != "plain"].append((members, rows))
        return large, small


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
