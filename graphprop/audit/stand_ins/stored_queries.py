"""Notices given queries that are rows of the index, which it finds more easily than new ones."""

from typing import Any

import numpy as np

from ..._core.oracle import flatten_rows
from ..._core.points.space import Queries, Space
from ..._core.scan.ranking import nearest_candidates
from ..._core.typing import Array, Floats, Mask, Slots
from ...exact import PartitionScanner, Scanner
from ...graph.metrics import row_norms
from ..source import QuerySource
from .twins import as_lengths, space_of_likeness

# Enough to meet two stored rows, 19 times in 20, if they are 8% of the queries. Fewer than that
# move recall by about a point at most.
PILOT_QUERIES, PILOT_POINTS = 64, 256
# A group is suspect if most of so many of its queries are stored rows. One with fewer queries has
# an interval too wide to be flattered.
PILOT_OF_A_GROUP = 8
# Enough for the default margin at any recall.
MOST_QUERIES = 15_000
NEIGHBORS_READ = 10
# A stored row may have been rounded, at worst to bfloat16. It is then still far nearer to the
# query than the other neighbours are.
ROUNDING, SHARE_OF_REACH = 2.0**-7, 0.05


def stored_rows_among(reader: QuerySource) -> tuple[Slots, Slots] | None:
    """Return rows of the queries, and the slot that each is a copy of or -1; None if all look new.

    New queries repeat stored rows about as often as those rows repeat one another.
    """
    assert reader.queries is not None
    queries, rng = reader.queries, np.random.default_rng(0)
    most = len(queries) if reader.groups else MOST_QUERIES  # a small group needs all of its own
    rows = rng.choice(len(queries), min(most, len(queries)), replace=False)
    if not (_many_are_stored(reader, rows, rng) or _a_group_is_stored(reader, rows)):
        return None
    # The rows that the index fails to find must count too, so this takes a scan.
    rows = np.sort(rows)
    return rows, scanned_copies(reader, queries[rows], reader.within(rows))


def _are_stored(reader: QuerySource, rows: Slots) -> Mask:
    assert reader.queries is not None
    return _found_copies(reader, reader.queries[rows], reader.within(rows)) >= 0


def _many_are_stored(reader: QuerySource, shuffled: Slots, rng: np.random.Generator) -> bool:
    graph, stored = reader.graph, _are_stored(reader, np.sort(shuffled[:PILOT_QUERIES]))
    if stored.sum() < min(2, len(stored)):
        return False
    if stored.mean() > 0.5:
        return True
    slots = graph.slots_at(rng.integers(len(graph), size=PILOT_POINTS))
    vectors, within = reader.space.vectors(slots), graph.partitions_of(slots)
    repeats = np.mean(_found_copies(reader, vectors, within, slots) >= 0)
    error = np.sqrt(repeats * (1 - repeats) * (1 / len(stored) + 1 / PILOT_POINTS))
    return bool(stored.mean() > repeats + 3 * error)


def _a_group_is_stored(reader: QuerySource, shuffled: Slots) -> bool:
    """Too few stored rows to move the mean may still be all that one group is judged by."""
    if reader.groups is None:
        return False
    members = reader.groups.take(shuffled).members
    firsts = [one[:PILOT_OF_A_GROUP] for one in members if len(one) >= PILOT_OF_A_GROUP]
    if not firsts:
        return False
    stored = _are_stored(reader, shuffled[np.concatenate(firsts)])
    return bool(stored.reshape(len(firsts), -1).mean(axis=1).max() > 0.5)


def scanned_copies(
    reader: QuerySource, vectors: Any, within: Array | None, own: Slots | None = None
) -> Slots:
    space, live, copied = space_of_likeness(reader.graph), reader.graph.live, []
    scanner = Scanner(space, None if live is None else np.flatnonzero(live), reader.n_threads)
    partition = reader.graph.partition
    apart = partition and PartitionScanner(space, scanner.targets, partition, reader.n_threads)
    for batch in scanner.batches(len(vectors), NEIGHBORS_READ):
        queries = (
            space.query_probes(vectors[batch]) if own is None else space.as_queries(own[batch])
        )
        if apart and within is not None:  # a copy in another partition cannot flatter
            nearest = apart.nearest(queries, within[batch], NEIGHBORS_READ)
        else:
            nearest = scanner.nearest(queries, NEIGHBORS_READ)
        copied.append(_copies(reader, space, queries, *nearest))
    return np.concatenate(copied)


def _found_copies(
    reader: QuerySource, vectors: Any, within: Array | None, own: Slots | None = None
) -> Slots:
    """Look for copies with the index's own search, which costs far less than a scan."""
    graph, space = reader.graph, space_of_likeness(reader.graph)
    if space is not graph.space:  # by inner product, a point's search need not return the point
        return scanned_copies(reader, vectors, within, own)
    found = graph.search(
        vectors, max(reader.k, NEIGHBORS_READ), reader.n_threads, reader.size, within
    )
    if own is not None:
        found[found == own[:, None]] = -1
    offsets, entries = flatten_rows(found)
    offsets, entries = np.append(0, np.cumsum(entries >= 0))[offsets], entries[entries >= 0]
    queries = space.query_probes(vectors)
    nearest = nearest_candidates(space, queries, offsets, entries, NEIGHBORS_READ, reader.n_threads)
    return _copies(reader, space, queries, *nearest)


def _copies(
    reader: QuerySource, space: Space, queries: Queries, slots: Slots, distances: Floats
) -> Slots:
    lengths = as_lengths(space, distances)
    reach = SHARE_OF_REACH * np.where(slots >= 0, lengths, 0).max(axis=1)
    if not reader.graph.lossy:
        reach = np.minimum(reach, ROUNDING * row_norms(queries.vectors))
    return np.where(lengths[:, 0] <= reach, slots[:, 0], -1)
