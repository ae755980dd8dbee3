"""Relinks an HNSW index's bottom layer: out of duplicate groups, and into every live point."""

from itertools import groupby

import numpy as np

from .._core.points.space import DenseSpace, Space
from .._core.typing import Array, Mask, Slots
from .._core.walk.paths import reversed_links, spanning_tree
from .._core.walk.search import Searcher
from ..adapter import Layer
from ..exact import Scanner
from ..graph import Graph
from ..health.structure import Structure
from ..neighbors.remoteness import closed_parts
from ..planning.search import relinks_by_walking

# Fewer copies than this leave room in the narrowest usual beam, which is 10.
SMALLEST_CROWD = 8
# Points near an unreached one, among which some should have room for a link to it.
CANDIDATES = 32
# A search that passes near a point may miss any one link to it.
IN_LINKS = 3
# No search is wide enough to use more ways out of one group.
MOST_AROUND = 4096


class Relinker:
    """Edits a copy of the bottom layer. Wherever it can, it only fills empty places."""

    def __init__(self, graph: Graph, structure: Structure, n_threads: int) -> None:
        assert graph.layers is not None
        assert graph.layers.entry is not None
        self.layers, self.entry = graph.layers.layers, graph.layers.entry
        self.space, self.structure, self.n_threads = graph.space, structure, n_threads
        self.size, self.live, width = graph.ids.size, structure.live, self.layers[0].width
        offsets, entries = self.layers[0].to_csr()
        self.counts = np.diff(offsets)
        self.links = np.full((self.size, width), -1, np.int32)
        self.links[np.arange(width) < self.counts[:, None]] = entries
        self.crowded = structure.copies >= SMALLEST_CROWD

    def thoroughly(self) -> Array:
        """Lead searches out of copies and dead ends, and into every point by several links."""
        if self.crowded.any():
            self._open_crowds()
        self._open_dead_ends()
        self._reach_everything(IN_LINKS)
        return self.links

    def sparingly(self) -> Array:
        """Add one link to each part that no search reaches, from a point near it."""
        if len(self.structure.unreachable):
            self._reach_everything(1)
        return self.links

    def by_one_link(self, rank: int) -> Array:
        """Join those parts to one another, and to the rest by one link that few searches see.

        It leaves the point that is `rank` places from the least linked to.
        """
        if len(self.structure.unreachable):
            self._reach_everything(1, rank)
        return self.links

    def _nearest(self, slots: Slots, k: int, among: Mask, space: Space | None = None) -> Slots:
        """Return near vertices from `among`, by a scan or a walk, whichever costs less."""
        space, targets = space or self.space, np.flatnonzero(among)
        found = np.full((len(slots), k), -1)
        if not len(targets):
            return found
        scanner = Scanner(space, targets, self.n_threads)
        pending = np.arange(len(slots))
        if relinks_by_walking(space, k, len(slots), len(targets)):
            searcher = Searcher(space, self.layers, self.entry, among)
            for batch in scanner.batches(len(slots), k):
                queries = space.as_queries(slots[batch])
                found[batch] = searcher.search(queries, k, 2 * k, n_threads=self.n_threads)[0][:, 0]
            pending = np.flatnonzero(found[:, -1] < 0)  # these walks were trapped
        for batch in scanner.batches(len(pending), k):
            found[pending[batch]] = scanner.nearest(space.as_queries(slots[pending[batch]]), k)[0]
        return found

    def _fill(self, vertex: int, wanted: list[int]) -> None:
        """Add links to a row for as long as it has room."""
        held = self.links[vertex, : self.counts[vertex]].tolist()
        row = list(dict.fromkeys(held + [one for one in wanted if one not in (-1, vertex)]))
        row = row[: self.links.shape[1]]
        self.links[vertex, : len(row)], self.counts[vertex] = row, len(row)

    def _open_crowds(self) -> None:
        """Copies fill a search's beam, so each must lead somewhere new.

        A copy also hides other links from the points around it, which therefore get theirs back.
        """
        width, ordinary = self.links.shape[1], self.live & ~self.crowded
        groups, distinct = self.structure.duplicate_groups(SMALLEST_CROWD), ordinary.copy()
        distinct[[group[0] for group in groups]] = True
        if distinct.sum() < 2:
            return
        beside = ordinary & (self.crowded[self.links] & (self.links >= 0)).any(axis=1)
        most = min(int(distinct.sum()) - 1, MOST_AROUND)
        for size, alike in groupby(groups, len):
            same_size = list(alike)
            firsts = np.array([group[0] for group in same_size])
            arounds = self._nearest(firsts, min(size * width, most), distinct)
            for group, around in zip(same_size, arounds, strict=True):
                self._lead_outwards(group, around[(around >= 0) & (around != group[0])])
            beside[arounds[:, :IN_LINKS]] = True
        vertices = np.flatnonzero(beside & ordinary)
        near = self._nearest(vertices, max(width * 3 // 4, 1), ordinary).tolist()
        for vertex, row in zip(vertices.tolist(), near, strict=True):
            self._fill(vertex, row)
        for vertex, row in zip(vertices.tolist(), near, strict=True):
            for other in row:
                if other >= 0 and self.counts[other] < width - 1:
                    self._fill(other, [vertex])

    def _lead_outwards(self, group: Slots, around: Slots) -> None:
        """Each copy keeps its links out of the group, two within it, and a share of `around`."""
        group_of, size, steps = self.structure.group_of, len(group), np.arange(self.links.shape[1])
        for place, copy in enumerate(group.tolist()):
            held = self.links[copy, : self.counts[copy]]
            held = held[group_of[held] != group_of[copy]].tolist()
            self.links[copy], self.counts[copy] = -1, 0
            ring = group[[(place + 1) % size, (2 * place + 2) % size]].tolist()
            outwards = around[(place + size * steps) % len(around)].tolist()
            self._fill(copy, held + ring + outwards)

    def _open_dead_ends(self) -> None:
        """Give a way out to every part of the layer in which a descent could be stranded."""
        layer = Layer(self.size, self.links)
        returns = spanning_tree([reversed_links(layer)], self.entry) >= 0
        if returns.all():
            return
        part_of, is_closed = closed_parts(layer)
        stranded = np.flatnonzero(~returns & is_closed[part_of])
        stranded = stranded[np.argsort(self.counts[stranded], kind="stable")]
        exits = stranded[np.unique(part_of[stranded], return_index=True)[1]]
        for vertex, (target,) in zip(exits.tolist(), self._nearest(exits, 1, returns), strict=True):
            self.counts[vertex] = min(self.counts[vertex], self.links.shape[1] - 1)
            self._fill(vertex, [int(target) if target >= 0 else self.entry])

    def _reach_everything(self, in_links: int, only_from: int | None = None) -> None:
        """Link each unreached point from reached ones near it, keeping a spanning tree intact."""
        parents = spanning_tree([Layer(self.size, self.links)], self.entry)
        reached, parents[self.entry] = parents >= 0, -1
        lost, space = np.flatnonzero(self.live & ~reached), self.space
        if not len(lost):
            return
        if (dense := space.dense) and dense.metric == "inner_product":
            # Everything is nearest to the same few long vectors, whose rows are full.
            space = DenseSpace(dense.points, "euclidean", dense.rows)
        if only_from is not None:
            near = self._nearest(lost, CANDIDATES, self.live & ~reached, space)
        else:
            near = self._nearest(lost, CANDIDATES, self.live, space)
            apart = ~(reached[near] & (near >= 0)).any(axis=1)
            near[apart, -IN_LINKS:] = self._nearest(lost[apart], IN_LINKS, reached, space)
        # A leaf of the tree has no children, so any of its links may be given up.
        is_full = self.counts == self.links.shape[1]
        free = np.flatnonzero(reached & ~(is_full & np.isin(np.arange(self.size), parents)))
        free = free[np.lexsort((self.structure.in_degrees[free], is_full[free]))]
        fallback = int(free[(only_from or 0) % len(free)])
        for vertex, row in zip(lost.tolist(), near, strict=True):
            if reached[vertex] and in_links == 1:
                continue
            donors = row[(row >= 0) & reached[row]]
            roomy = donors[self.counts[donors] < self.links.shape[1]][:in_links].tolist()
            for donor in roomy:
                self._fill(donor, [vertex])
            if reached[vertex]:
                continue
            parents[vertex] = (
                roomy[0] if roomy else self._make_room(vertex, donors, fallback, parents)
            )
            fallback = self._spread_from(vertex, reached, parents)

    def _make_room(self, vertex: int, donors: Slots, fallback: int, parents: Array) -> int:
        """Replace a link that the spanning tree does not use; return whose it was."""
        for donor in [*donors.tolist(), fallback]:
            row = self.links[donor]
            spare = np.flatnonzero((row < 0) | (parents[row] != donor))
            if len(spare):
                place = min(spare[-1], self.counts[donor])
                row[place], self.counts[donor] = vertex, max(self.counts[donor], place + 1)
                return int(donor)
        raise AssertionError("a leaf of the spanning tree always has a spare link")

    def _spread_from(self, vertex: int, reached: Mask, parents: Array) -> int:
        """Extend the tree with all that a newly reached vertex leads to; return its last leaf."""
        reached[vertex], queue = True, [vertex]
        for one in queue:
            row = self.links[one, : self.counts[one]]
            new = row[~reached[row]]
            reached[new], parents[new] = True, one
            queue += new.tolist()
        return queue[-1]
