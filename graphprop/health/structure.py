"""Exact facts about a graph's links and points. Nothing here is sampled."""

from functools import cached_property

import numpy as np

from .._core.typing import Floats, Mask, Slots
from .._core.walk import paths
from ..exact.duplicates import duplicate_groups, row_blocks
from ..graph import Graph
from ..graph.links import layers_of
from ..graph.metrics import row_norms


class Structure:
    """Arrays are indexed by slot. A filter is ignored: it hides no link from a search."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.size = graph, graph.ids.size
        live = graph.live
        self.live: Mask = np.ones(self.size, bool) if live is None else live
        self.has_links = graph.layers is not None

    @property
    def repairable(self) -> bool:
        """Whether `repair` takes this source."""
        graph, layers = self.graph, self.graph.layers
        if not graph.is_index:
            return True
        return layers is not None and layers.beam_setting is not None and graph.rewriter.can_relink

    @cached_property
    def unreachable(self) -> Slots:
        """Live slots to which no path leads from the entry point, in any layer."""
        layers = self.graph.layers
        if layers is None or layers.entry is None:
            return np.empty(0, np.int64)
        return np.flatnonzero(self.live & (paths.spanning_tree(layers.layers, layers.entry) < 0))

    @cached_property
    def component_of(self) -> Slots:
        return paths.components(layers_of(self.graph))[0]

    @cached_property
    def component_sizes(self) -> Slots:
        """The live points of each component that has any, largest first."""
        if not self.has_links:
            return np.empty(0, np.int64)
        sizes = np.bincount(self.component_of[self.live])
        return np.sort(sizes[sizes > 0])[::-1]

    @cached_property
    def _degrees(self) -> tuple[Slots, Slots]:
        return paths.degrees(layers_of(self.graph)[0])

    @property
    def out_degrees(self) -> Slots:
        """In the bottom layer, less self-loops and repeats."""
        return self._degrees[0]

    @property
    def in_degrees(self) -> Slots:
        return self._degrees[1]

    @property
    def _has_vectors(self) -> bool:
        return self.graph.has_distances and self.graph.space.dim > 0

    @cached_property
    def norms(self) -> Floats | None:
        if not self._has_vectors:
            return None
        norms, space = np.zeros(self.size), self.graph.space
        if dense := space.dense:  # read in place
            norms = np.concatenate([row_norms(block) for block in row_blocks(dense.points)])
            return norms if dense.rows is None else norms[dense.rows]
        for slots in row_blocks(np.flatnonzero(self.live)):
            norms[slots] = row_norms(space.vectors(slots))
        return norms

    @cached_property
    def group_of(self) -> Slots:
        """A number that identical live points share, and that no other slot has."""
        if not self._has_vectors:
            return np.arange(self.size)
        groups = duplicate_groups(self.graph.space)
        return np.where(self.live, groups, groups.max() + 1 + np.arange(self.size))

    @cached_property
    def copies(self) -> Slots:
        """The size of each slot's group of identical points."""
        return np.bincount(self.group_of)[self.group_of]

    def duplicate_groups(self, at_least: int = 2) -> list[Slots]:
        """Return the slots of each group, the largest first."""
        slots = np.flatnonzero(self.copies >= at_least)
        slots = slots[np.lexsort((self.group_of[slots], -self.copies[slots]))]
        starts = np.flatnonzero(np.diff(self.group_of[slots])) + 1
        return np.split(slots, starts) if len(slots) else []

    @cached_property
    def zero_vectors(self) -> Slots:
        if self.norms is None:
            return np.empty(0, np.int64)
        return np.flatnonzero(self.live & (self.norms == 0))
