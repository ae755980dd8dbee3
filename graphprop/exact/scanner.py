"""The scan of any space. Points in chunks are scanned one chunk at a time, for many queries."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from .._core.points.space import Queries, Space
from .._core.typing import Floats
from ..graph.chunked_space import Nearest, merge_nearest, nothing_found
from .direct import DirectScanner

# Each batch reads every chunk, so it is worth more memory than a batch of points at hand.
PASS_BYTES = 256 * 2**20


class Scanner(DirectScanner):
    """Finds queries' nearest points among `targets`: sorted slots, or None for all."""

    def _most_in_a_batch(self, k: int) -> int:
        if not self.space.slow_to_read:
            return super()._most_in_a_batch(k)
        return PASS_BYTES // (12 * self.space.dim + 128 * k)  # merging copies the results

    def _scan(
        self, queries: Queries, k: int, radii: Floats | None, stops: list[int]
    ) -> Iterator[Nearest]:
        if (space := self.space.chunked) is None:
            yield from super()._scan(queries, k, radii, stops)
            return
        found = nothing_found(len(queries), k)
        radii = found[1][:, 0] if radii is None else radii
        for start, stop in pairwise([0, *stops]):
            slots = range(start, stop) if self.targets is None else self.targets[start:stop]
            jobs = [(piece, _scan_chunk) for piece in space.pieces(slots)]
            found = merge_nearest([found, space.search(jobs, queries, k, radii, self.n_threads)])
            yield found


def _scan_chunk(space: Space, queries: Queries, k: int, radii: Floats, n_threads: int) -> Nearest:
    scanner = DirectScanner(space, None, n_threads)
    slots, distances = nothing_found(len(queries), k)
    for batch in scanner.batches(len(queries), k):
        known = radii[batch] if np.isfinite(radii[batch]).any() else None
        slots[batch], distances[batch] = scanner.nearest(queries[batch], k, known, total=len(radii))
    return slots, distances
