"""A space whose points are never all at hand. Each chunk becomes an ordinary space in its turn."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np

from .._core.points.space import Queries, Space
from .._core.scan.ranking import nearest_candidates
from .._core.typing import Array, Floats, Slots
from ..errors import InputError
from .labels import positions_by_code
from .stores import Piece, Store

MOST_GATHERED_VALUES = 2**28  # 1 GiB of float32

Nearest: TypeAlias = tuple[Slots, Floats]
#: Searches one piece, as a space of its own: (space, queries, k, radii, n_threads).
LocalSearch: TypeAlias = Callable[[Space, Queries, int, Floats, int], Nearest]


def merge_nearest(parts: Sequence[Nearest]) -> Nearest:
    """Return the k nearest among results for disjoint points. Ties break by slot."""
    slots, distances = (np.hstack(columns) for columns in zip(*parts, strict=True))
    k, order = parts[0][0].shape[1], np.argsort(distances)
    # Sorting by two keys is several times slower, and few rows need the second.
    first = np.take_along_axis(distances, order[:, : k + 1], 1)
    tied = ((first[:, 1:] == first[:, :-1]) & np.isfinite(first[:, 1:])).any(axis=1)
    order[tied] = np.lexsort((slots[tied], distances[tied]))
    order = order[:, :k]
    return np.take_along_axis(slots, order, 1), np.take_along_axis(distances, order, 1)


def nothing_found(count: int, k: int) -> Nearest:
    return np.full((count, k), -1), np.full((count, k), np.inf)


class ChunkedSpace(Space):
    """`make_local` puts a chunk's vectors under the metric; `rows` gives each slot's row."""

    def __init__(
        self, store: Store, make_local: Callable[[Array], Space], rows: Slots | None
    ) -> None:
        self.store, self.make_local, self.rows = store, make_local, rows
        super().__init__(len(store if rows is None else rows), store.shape[1])
        self._blank: Any = make_local(np.zeros((1, self.dim)))
        self._held = np.empty(0, np.int64), np.empty((0, self.dim))

    @property
    def chunked(self) -> "ChunkedSpace":
        return self

    @property
    def slow_to_read(self) -> bool:
        return self.store.slow_to_read

    def holding(self, slots: Slots) -> "ChunkedSpace":
        """Return this space with some points read once and kept, for an audit that reuses them."""
        other, slots = ChunkedSpace(self.store, self.make_local, self.rows), np.unique(slots)
        other._held = slots, self.vectors(slots)
        return other

    def pieces(self, slots: range | Slots) -> list[Piece]:
        """Split increasing slots by chunk, in the order of the chunks."""
        bounds = self.store.bounds
        if isinstance(slots, range) and self.rows is None:
            edges = bounds.clip(slots.start, slots.stop)
            spans = {int(i): edges[i : i + 2].tolist() for i in np.flatnonzero(np.diff(edges))}
            return [Piece(i, range(*span), slice(*span)) for i, span in spans.items()]
        listed = np.arange(slots.start, slots.stop) if isinstance(slots, range) else slots
        rows = listed if self.rows is None else self.rows[listed]
        homes = np.searchsorted(bounds, rows, "right") - 1
        return [Piece(home, listed[group], rows[group]) for home, group in positions_by_code(homes)]

    def vectors(self, slots: Slots) -> Array:
        held, vectors = self._held
        if np.isin(slots, held).all():
            return vectors[np.searchsorted(held, slots)]
        distinct, order = np.unique(slots, return_inverse=True)
        jobs = [(piece, _gather) for piece in self.pieces(distinct)]
        parts = self.store.reduce(jobs, self.make_local, _chained, 1)
        found, vectors = (np.concatenate(column) for column in zip(*parts, strict=True))
        return vectors[np.argsort(found)[order]]

    def _prepared(self, vectors: Array, slots: Slots) -> Any:
        return self._blank._prepared(vectors, slots)

    def search(
        self,
        jobs: Sequence[tuple[Piece, LocalSearch]],
        queries: Queries,
        k: int,
        radii: Floats,
        n_threads: int,
    ) -> Nearest:
        """Run a search on each piece, where its chunk is, and merge what they find."""
        if not jobs:
            return nothing_found(len(queries), k)
        work = [(piece, partial(_search_piece, search)) for piece, search in jobs]
        shared = self.make_local, queries, k, radii
        return self.store.reduce(work, shared, merge_nearest, n_threads)

    def rank_in_chunks(
        self, queries: Queries, offsets: Slots, candidates: Slots, k: int, n_threads: int
    ) -> Nearest:
        """Do the work of `nearest_candidates`, which calls this."""
        owners = np.repeat(np.arange(len(queries)), np.diff(offsets))
        candidates = candidates[offsets[0] : offsets[-1]]
        rows = candidates if self.rows is None else self.rows[candidates]
        jobs = []
        for home, group in positions_by_code(np.searchsorted(self.store.bounds, rows, "right") - 1):
            slots, first, places = np.unique(candidates[group], True, True)
            piece = Piece(home, slots, rows[group][first])
            jobs.append((piece, partial(_rank, owners[group], places)))
        return self.search(jobs, queries, k, np.empty(0), n_threads)

    def measure(self, queries: Queries, query: int, slots: Slots) -> Floats:
        """For walks, which ask for a few distances at a time."""
        each, offsets = queries[np.full(len(slots), query)], np.arange(len(slots) + 1)
        return nearest_candidates(self.gathered, each, offsets, slots, 1, 1)[1].ravel()

    def walkable(self) -> Space:
        return self.gathered

    @cached_property
    def gathered(self) -> Space:
        """Reading a chunk for each step of a walk would take for ever."""
        if self.size * self.dim > MOST_GATHERED_VALUES:
            raise InputError(
                "this walks the graph, which needs the points in memory or in a mapped file such "
                "as a C-ordered .npy; these are in chunks, and too many to gather"
            )
        return self.make_local(self.vectors(np.arange(self.size)))


def _gather(
    piece: Piece, vectors: Array, make_local: Callable[[Array], Space], n_threads: int
) -> list[tuple[Slots, Any]]:
    places = np.arange(len(vectors))
    with piece.naming_slots():
        return [(piece.outer(places), make_local(vectors).vectors(places))]


def _chained(lists: Sequence[list[tuple[Slots, Any]]]) -> list[tuple[Slots, Any]]:
    return [item for items in lists for item in items]


def _search_piece(
    search: LocalSearch, piece: Piece, vectors: Array, shared: Any, n_threads: int
) -> Nearest:
    make_local, queries, k, radii = shared
    queries = Queries(queries.vectors, piece.inner(queries.slots))
    with piece.naming_slots():
        places, distances = search(make_local(vectors), queries, k, radii, n_threads)
    return piece.outer(places), distances


def _rank(
    owners: Slots, places: Slots, space: Space, queries: Queries, k: int, _: Floats, n_threads: int
) -> Nearest:
    offsets = np.searchsorted(owners, np.arange(len(queries) + 1))
    places = np.require(places, requirements="A")  # it may have come over a network
    return nearest_candidates(space, queries, offsets, places, k, n_threads)
