"""The links that an index's search walks, and that search replayed on them."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from .._core.oracle import ArrayOracle, Meter, Oracle
from .._core.points.space import Queries, Space
from .._core.typing import Array, Mask, Settings, Slots
from .._core.walk.hiding import HidingWalker
from .._core.walk.layer import Layer
from .._core.walk.search import Searcher
from .files import require_intact


@dataclass(frozen=True)
class Layers:
    """A bare graph is one layer with no entry point."""

    #: The bottom layer first.
    layers: tuple[Layer, ...]
    #: The slot where every search starts, if there is one.
    entry: int | None = None
    #: If the library's search is HNSW's, the setting that is its beam. graphprop can then
    #: replay that search.
    beam_setting: str | None = None
    #: False if the beam is at least k and counts only vertices that may be returned (hnswlib);
    #: True if it counts every vertex, whatever k is (faiss).
    beam_counts_all: bool = False
    #: True if the library rounds a query just as it rounds the vectors that it stores.
    rounds_queries: bool = False
    #: True if higher slots were inserted later.
    in_insertion_order: bool = False

    def replay(
        self,
        space: Space,
        queries: Queries,
        k: int,
        settings: Settings,
        live: Mask | None,
        n_threads: int,
        *,
        mask_self: bool = False,
        twins: Slots | None = None,
        bridges: bool = False,
    ) -> Slots:
        """Search as the library does. With `mask_self`, as if each stored query were absent.

        Only slots in `live` are returned, so leave out of it what a filter forbids as well.
        A query's row of `twins`, padded with -1, is then absent too. With `bridges`, the search
        follows the links that would have been made in their place.
        """
        hidden = np.column_stack([queries.slots] if twins is None else [queries.slots, twins])
        assert self.entry is not None
        assert self.beam_setting is not None
        found, _ = Searcher(space, self.layers, self.entry, live).search(
            queries,
            k,
            int(settings[self.beam_setting]),
            beam_counts_all=self.beam_counts_all,
            make_walker=partial(HidingWalker, space, hidden, bridges) if mask_self else None,
            n_threads=n_threads,
        )
        return found[:, 0]


def layer_of(oracle: Oracle) -> Layer:
    """Return a copy of stored rows as links, which the user can then no longer change."""
    if isinstance(oracle, ArrayOracle) and oracle.entries.min(initial=0) >= 0:
        links = oracle.entries.astype(np.int32)
        if oracle.offsets is None:
            return Layer(oracle.size, links)
        return Layer.from_csr(oracle.offsets.copy(), links)
    offsets, entries = oracle.read_neighbors(np.arange(oracle.size), Meter())
    used = entries >= 0
    return Layer.from_csr(np.append(0, np.cumsum(used))[offsets], entries[used])


def checked_layer(table: Array, counts: Array, is_member: Mask, name: object) -> Layer:
    """Return a saved layer whose members each have a row of `table`, used up to its count."""
    n, width = len(is_member), table.shape[1]
    require_intact(counts.max() <= width, name, "a point has more links than fit its record")
    members = None if is_member.all() else np.flatnonzero(is_member)
    # Entries past the count are stale, but nearly always in range too.
    if members is not None or table.max() >= n:
        used = table[np.arange(width) < counts[:, None]]
        require_intact(used.max(initial=0) < n, name, f"a link is out of range for {n:,} points")
        require_intact(is_member[used].all(), name, "a link leads out of its layer")
    return Layer(n, table, counts=counts, members=members)
